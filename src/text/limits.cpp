#include "text/limits.h"

#include <algorithm>

#include "formats/diagnose.h"
#include "text/definition.h"

namespace weft::text {

void check_limits(const Definition& definition) {
  constexpr std::string_view kSource = "The tokenizer";
  require_at_most(kMostTokens, definition.size(), kSource, "tokens");
  for (const std::string& spelling : definition.spellings) {
    require_at_most(kLongestToken, spelling.size(), kSource, "bytes in a token");
  }
  for (const AddedToken& token : definition.added) {
    require_at_most(kLongestAddedToken, token.text.size(), kSource, "bytes in an added token");
  }
  for (const Normalizer& step : definition.normalizers) {
    require_at_most(kLongestReplacement, std::max(step.from.size(), step.to.size()), kSource,
                    "bytes in a text of its normalizer");
  }
  for (const std::string& pattern : definition.split_patterns) {
    require_at_most(kLongestPattern, pattern.size(), kSource, "bytes in a split pattern");
  }
  require_at_most(kMostNames, definition.named_templates.size(), kSource, "chat templates");
  for (const auto& [name, source] : definition.named_templates) {
    require_at_most(kLongestName, name.size(), kSource, "bytes in the name of a chat template");
  }
}

}  // namespace weft::text
