#include "grammar/token_trie.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "text/definition.h"

namespace weft::grammar {
namespace {

using Tokens = std::vector<std::pair<std::string_view, std::int32_t>>;

TokenTrie::Nodes tree_of(Tokens tokens) {
  std::ranges::sort(tokens);

  TokenTrie::Nodes nodes;
  std::vector<std::size_t> path;  // The nodes of the token before.
  const auto leave_to = [&](std::size_t depth) {
    for (; path.size() > depth; path.pop_back()) {
      nodes[path.back()].end = static_cast<std::uint32_t>(nodes.size());
    }
  };
  std::string_view before;
  for (const auto& [bytes, id] : tokens) {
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
  return nodes;
}

}  // namespace

TokenTrie::TokenTrie(const Tokenizer& tokenizer, std::int64_t classes)
    : classes(classes),
      plain_up_to(kLongestPlain + 1, TokenMask(ceil_div<std::int64_t>(classes, 32))) {
  Tokens plain_tokens;
  Tokens other_tokens;
  for (std::int32_t id = 0; id < classes; ++id) {
    const std::string_view bytes = tokenizer.token(id);
    const text::AddedToken* added = tokenizer.definition().added_token(id);
    if (added && added->special) {
      special_tokens.emplace_back(bytes, id);
      continue;
    }
    if (bytes.empty() || bytes.size() > kLongestToken) continue;
    if (bytes.size() > kLongestPlain || !std::ranges::all_of(bytes, is_plain)) {
      other_tokens.emplace_back(bytes, id);
      continue;
    }
    plain_tokens.emplace_back(bytes, id);
    for (TokenMask& mask : std::span(plain_up_to).subspan(bytes.size())) set(mask, id);
  }
  plain = tree_of(std::move(plain_tokens));
  others = tree_of(std::move(other_tokens));
}

}  // namespace weft::grammar
