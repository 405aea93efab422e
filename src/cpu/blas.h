#pragma once

#include "cpu/matrix.h"

// Products by the system's BLAS, in a build with WEFT_BLAS. It brings its own threads.

namespace weft::cpu::blas {

/// Whether there is a BLAS, and it can read this matrix where it lies.
[[nodiscard]] bool takes(const Matrix& matrix);

/// c = a · b. The rows of `c` are contiguous.
void multiply(const Matrix& a, const Matrix& b, const Matrix& c);

}  // namespace weft::cpu::blas
