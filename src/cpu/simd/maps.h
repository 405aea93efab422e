#pragma once

#include <weft/types.h>

#include <cstdint>

#include "ops/scalar.h"

namespace weft::cpu::simd {

/// Maps work on whole groups of this many elements, so they need no code for a remainder.
inline constexpr std::int64_t kMapGroup = 16;

/// Computes out[i] = f(a[i], b[i], c[i]) for `count` elements, rounded up to whole groups. It
/// ignores arguments beyond f's arity. `out` may be an argument that has its type.
using Map = void (*)(const void* a, const void* b, const void* c, void* out, std::int64_t count);

/// The map for `function` whose last argument has type `argument`. Halves are held as f32.
[[nodiscard]] Map find_map(ops::Scalar function, DType argument, DType result);

}  // namespace weft::cpu::simd
