#pragma once

#include <weft/tokenizer.h>

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "text/definition.h"

namespace weft::text {

/// Finds added tokens in text.
class AddedTokens {
 public:
  struct Match {
    std::size_t position;     ///< The size of the text if there is none.
    const AddedToken* token;  ///< Null if there is none.
  };

  explicit AddedTokens(std::span<const AddedToken> tokens);

  /// The leftmost, and of those the longest.
  [[nodiscard]] Match find(std::string_view text, SpecialTokens special) const;

 private:
  std::array<std::vector<AddedToken>, 256> by_first_byte_;  ///< The longest first.
};

}  // namespace weft::text
