#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/definition.h"
#include "text/trust.h"

namespace weft::text {

/// Finds added tokens in text.
class AddedTokens {
 public:
  struct Match {
    TextRange range;  ///< With the white space that the token swallows.
    std::optional<std::int32_t> id;
  };

  /// Those of the definition that are found in normalised text, or those found before that.
  AddedTokens(const Definition& definition, bool normalized);

  [[nodiscard]] bool has_special() const { return has_special_; }

  /// The leftmost from `start` on, and of those the longest. If there is none, the range is the
  /// empty one at the end of the text.
  [[nodiscard]] Match find(std::string_view text, std::size_t start, const Trust& trust) const;

 private:
  struct Candidate {
    std::string pattern;
    AddedToken token;
  };

  /// Null if none begins there.
  [[nodiscard]] const Candidate* longest_at(std::string_view text, std::size_t begin,
                                            const Trust& trust) const;

  std::vector<Candidate> candidates_;  ///< Sorted by their patterns, which are distinct.
  std::array<bool, 256> is_first_byte_{};
  bool has_special_ = false;
};

}  // namespace weft::text
