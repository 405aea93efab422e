#include "text/typed_tokens.h"

#include <algorithm>
#include <unordered_set>

#include "text/hash.h"

namespace weft::text {

void read_typed_tokens(std::span<const std::string_view> tokens,
                       std::span<const std::int64_t> types, Definition& definition) {
  auto& spellings = definition.spellings;
  spellings.resize(tokens.size());
  std::unordered_set<std::string_view, KeyedHash> seen(tokens.size());
  // Of two ids with one text, llama.cpp and transformers use the last.
  for (auto id = static_cast<std::int32_t>(tokens.size()); id-- > 0;) {
    if (types[id] == Unused || tokens[id].empty() || !seen.insert(tokens[id]).second) continue;
    spellings[id] = tokens[id];
    if (types[id] == Control || types[id] == Unknown || types[id] == UserDefined) {
      definition.added.push_back({id, spellings[id], types[id] != UserDefined});
    }
  }
  std::ranges::reverse(definition.added);
  while (!spellings.empty() && spellings.back().empty()) spellings.pop_back();
}

}  // namespace weft::text
