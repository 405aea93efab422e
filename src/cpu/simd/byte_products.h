#pragma once

#include "cpu/matrix.h"
#include "cpu/simd/packed.h"

// y = x · weightsᵀ for a few rows of x, which is how tokens are decoded. Weights of up to six bits
// stay bytes, of which one instruction multiplies twice as many as of 16-bit integers, and their
// scales are decoded in registers.

namespace weft::cpu::simd {

/// Whether there is a kernel for these weights.
[[nodiscard]] bool multiplies_in_bytes(const PackedRows& weights);

/// x and y are f32, with contiguous rows. A row's result does not depend on the others.
void multiply_in_bytes(const Matrix& x, const PackedRows& weights, const Matrix& y);

}  // namespace weft::cpu::simd
