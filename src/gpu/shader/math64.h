#pragma once

#include "gpu/shader/value.h"

// The elementary functions of F64, of which shaders have only the square root. Their relative error
// is below 1e-14 (that of `pow` for exponents up to 100), and their special values are C's.

namespace weft::gpu::shader {

/// Any double, even one that is not finite.
[[nodiscard]] F64 any_double(double number);

[[nodiscard]] inline F64 sqrt(F64 x) { return F64(apply(Code::Sqrt, x)); }
[[nodiscard]] inline F64 rsqrt(F64 x) { return 1 / sqrt(x); }

[[nodiscard]] Bool is_finite(F64 x);
[[nodiscard]] F64 exp(F64 x);
[[nodiscard]] F64 log(F64 x);
[[nodiscard]] F64 sin(F64 x);
[[nodiscard]] F64 cos(F64 x);
[[nodiscard]] F64 tanh(F64 x);
[[nodiscard]] F64 pow(F64 base, F64 exponent);
[[nodiscard]] F64 sigmoid(F64 x);

}  // namespace weft::gpu::shader
