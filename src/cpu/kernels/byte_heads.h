#pragma once

#include "cpu/matrix.h"

// The rows of a KV cache in Q8_0, each an `ops::ByteHead`, to and from contiguous f32 rows.

namespace weft::cpu {

void round_to_byte_heads(const Matrix& floats, const Matrix& words);
void widen_byte_heads(const Matrix& words, const Matrix& floats);

}  // namespace weft::cpu
