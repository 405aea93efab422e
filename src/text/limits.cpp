#include "text/limits.h"

#include <algorithm>

#include "base/fail.h"
#include "text/definition.h"

namespace weft::text {

void check_limit(std::uint64_t amount, std::uint64_t limit, std::string_view what) {
  if (amount <= limit) return;
  fail(ErrorKind::InvalidFile, "The tokenizer has ", amount, " ", what, ", and the limit is ",
       limit, "; check that its files are the right ones.");
}

void check_limits(const Definition& definition) {
  check_limit(definition.size(), kMostTokens, "tokens");
  for (const std::string& spelling : definition.spellings) {
    check_limit(spelling.size(), kLongestToken, "bytes in a token");
  }
  for (const AddedToken& token : definition.added) {
    check_limit(token.text.size(), kLongestAddedToken, "bytes in an added token");
  }
  for (const Normalizer& step : definition.normalizers) {
    check_limit(std::max(step.from.size(), step.to.size()), kLongestReplacement,
                "bytes in a text of its normalizer");
  }
  for (const std::string& pattern : definition.split_patterns) {
    check_limit(pattern.size(), kLongestPattern, "bytes in a split pattern");
  }
}

}  // namespace weft::text
