#include "grammar/token_trie.h"

#include <algorithm>

#include "text/definition.h"

namespace weft::grammar {

TokenTrie::TokenTrie(const Tokenizer& tokenizer, std::int64_t classes) : classes(classes) {
  std::vector<std::pair<std::string_view, std::int32_t>> sorted;
  for (std::int32_t id = 0; id < classes; ++id) {
    const std::string_view bytes = tokenizer.token(id);
    const text::AddedToken* added = tokenizer.definition().added_token(id);
    if (added && added->special) {
      special_tokens.emplace_back(bytes, id);
    } else if (!bytes.empty() && bytes.size() <= kLongestToken) {
      sorted.emplace_back(bytes, id);
    }
  }
  std::ranges::sort(sorted);

  std::vector<std::size_t> path;  // The nodes of the token before.
  const auto leave_to = [&](std::size_t depth) {
    for (; path.size() > depth; path.pop_back()) {
      nodes[path.back()].end = static_cast<std::uint32_t>(nodes.size());
    }
  };
  std::string_view before;
  for (const auto& [bytes, id] : sorted) {
    // A second token with the same bytes gets a last node of its own.
    const std::size_t shared = std::ranges::mismatch(bytes, before).in1 - bytes.begin();
    leave_to(std::min(shared, bytes.size() - 1));
    while (path.size() < bytes.size()) {
      nodes.push_back({.depth = static_cast<std::uint16_t>(path.size()),
                       .byte = static_cast<std::uint8_t>(bytes[path.size()])});
      path.push_back(nodes.size() - 1);
    }
    nodes.back().token = id;
    before = bytes;
  }
  leave_to(0);
}

}  // namespace weft::grammar
