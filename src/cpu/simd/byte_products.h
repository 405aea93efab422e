#pragma once

#include "cpu/matrix.h"
#include "cpu/simd/packed.h"

// y = x · weightsᵀ for one row of x, which is how a token is decoded. Weights of up to six bits
// stay bytes, of which one instruction multiplies twice as many as of 16-bit integers, and their
// scales are decoded in registers.

namespace weft::cpu::simd {

/// Whether there is a kernel for these weights.
[[nodiscard]] bool multiplies_in_bytes(const PackedRows& weights);

void multiply_in_bytes(const float* x, const PackedRows& weights, float* y);

}  // namespace weft::cpu::simd
