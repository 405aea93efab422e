#pragma once

#include <cstdint>

// Arithmetic on rows of `count` floats. An output may be one of the inputs.

namespace weft::cpu::simd {

[[nodiscard]] float sum(const float* x, std::int64_t count);
[[nodiscard]] float dot(const float* a, const float* b, std::int64_t count);
/// It may pass over a NaN.
[[nodiscard]] float largest(const float* x, std::int64_t count);

/// out = (x - center) · scale
void rescale(const float* x, float center, float scale, float* out, std::int64_t count);
/// out += x · scale
void add_scaled(const float* x, float scale, float* out, std::int64_t count);
/// out = a · b + c, where a null `c` is zero.
void multiply_add(const float* a, const float* b, const float* c, float* out, std::int64_t count);
/// out = exp(x - center). Returns the sum of out.
float exponentiate(const float* x, float center, float* out, std::int64_t count);

}  // namespace weft::cpu::simd
