#pragma once

// Arithmetic on numbers that come from a file or a user. Each gives nothing if 64 bits cannot hold
// the result.

#include <cstdint>
#include <limits>
#include <optional>

namespace weft {

[[nodiscard]] constexpr std::optional<std::int64_t> exact_sum(std::int64_t a, std::int64_t b) {
  using Limits = std::numeric_limits<std::int64_t>;
  if (b > 0 ? a > Limits::max() - b : a < Limits::min() - b) return std::nullopt;
  return a + b;
}

[[nodiscard]] constexpr std::optional<std::int64_t> exact_difference(std::int64_t a,
                                                                     std::int64_t b) {
  using Limits = std::numeric_limits<std::int64_t>;
  if (b < 0 ? a > Limits::max() + b : a < Limits::min() + b) return std::nullopt;
  return a - b;
}

[[nodiscard]] constexpr std::optional<std::int64_t> exact_product(std::int64_t a, std::int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return exact_difference(0, a);  // The division below could itself overflow.
  // Unsigned numbers wrap around, and a product that has done so no longer divides back.
  const auto product =
      static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
  if (product / b != a) return std::nullopt;
  return product;
}

}  // namespace weft
