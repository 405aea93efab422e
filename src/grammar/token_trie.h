#pragma once

#include <weft/tokenizer.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace weft::grammar {

/// The bytes of all ordinary tokens as a tree, so that a beginning which tokens share is matched
/// once, and one that does not fit rules them all out.
struct TokenTrie {
  struct Node {
    std::int32_t token = -1;  ///< The one that ends here, if any.
    std::uint32_t end = 0;    ///< The index after its last descendant.
    std::uint16_t depth = 0;  ///< The number of bytes before its own.
    std::uint8_t byte = 0;
  };

  /// A longer token is left out.
  static constexpr std::size_t kLongestToken = 256;

  /// Of the first `classes` tokens.
  TokenTrie(const Tokenizer& tokenizer, std::int64_t classes);

  std::int64_t classes;
  std::vector<Node> nodes;  ///< Each comes just before its descendants.
  std::vector<std::pair<std::string, std::int32_t>> special_tokens;
};

}  // namespace weft::grammar
