#pragma once

#include <weft/tokenizer.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace weft::grammar {

/// A bit for each token, from the lowest of the first word on. A set one may be drawn.
using TokenMask = std::vector<std::uint32_t>;

[[nodiscard]] inline bool has(const TokenMask& mask, std::int32_t token) {
  return ((mask[token / 32] >> (static_cast<unsigned>(token) % 32)) & 1U) != 0;
}

inline void set(TokenMask& mask, std::int32_t token, bool is_allowed = true) {
  const std::uint32_t bit = 1U << (static_cast<unsigned>(token) % 32);
  mask[token / 32] = is_allowed ? mask[token / 32] | bit : mask[token / 32] & ~bit;
}

/// The bytes of all ordinary tokens as a tree, so that a beginning which tokens share is matched
/// once, and one that does not fit rules them all out.
///
/// Most tokens are plain: short, and of ASCII that a JSON string holds unescaped. Within a string
/// only their length matters, so their masks are made in advance, and only the rest are matched.
struct TokenTrie {
  struct Node {
    std::int32_t token = -1;  ///< The one that ends here, if any.
    std::uint32_t end = 0;    ///< The index after its last descendant.
    std::uint16_t depth = 0;  ///< The number of bytes before its own.
    std::uint8_t byte = 0;
  };
  /// Each comes just before its descendants.
  using Nodes = std::vector<Node>;

  /// A longer token is left out.
  static constexpr std::size_t kLongestToken = 256;
  static constexpr std::size_t kLongestPlain = 32;

  [[nodiscard]] static bool is_plain(unsigned char byte) {
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
  }

  /// Of the first `classes` tokens.
  TokenTrie(const Tokenizer& tokenizer, std::int64_t classes);

  std::int64_t classes;
  Nodes plain, others;
  std::vector<TokenMask> plain_up_to;  ///< For each length, the plain tokens that are no longer.
  std::vector<std::pair<std::string, std::int32_t>> special_tokens;
};

}  // namespace weft::grammar
