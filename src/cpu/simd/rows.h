#pragma once

#include <cstdint>

#include "cpu/range.h"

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
/// out = exp(x - center), where no x is above `center`. Returns the sum of out.
float exponentiate(const float* x, float center, float* out, std::int64_t count);
/// Turns x[i] and x[half + i] by the angle with cosine rotation[i] and sine rotation[half + i].
void rotate(float* x, const float* rotation, std::int64_t half);

/// What all rows of a head's state share in one step of `ops::DeltaRule`.
struct DeltaToken {
  const float* q;
  const float* k;
  std::int64_t size;  ///< Of those two, and of a row.
  float decay;
  float beta;
};
/// Takes that step on `rows` rows. Each has an element of `values`, which becomes its output.
void delta_step(const DeltaToken& token, float* state, float* values, std::int64_t rows);

/// x /= temperature, and a NaN becomes -∞.
void temper(float* x, float temperature, std::int64_t count);
/// Skips tokens whose z with its Gumbel noise, as `ops::Sample` has it, cannot be above `bar`.
/// Returns the first that it does not skip, or the end.
[[nodiscard]] std::int64_t find_contender(const float* z, Range tokens, std::uint32_t key,
                                          float bar);

}  // namespace weft::cpu::simd
