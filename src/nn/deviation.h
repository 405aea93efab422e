#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

namespace weft::nn {

/// That of a fresh weight. By default, a sum of `in` products has the variance of its input.
[[nodiscard]] inline float deviation_of(std::optional<float> asked, std::int64_t in) {
  return asked.value_or(1 / std::sqrt(static_cast<float>(std::max<std::int64_t>(in, 1))));
}

}  // namespace weft::nn
