#include "nn/kv_cache.h"

#include <weft/ops.h>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace weft::nn {

KvCache::KvCache(const Dimensions& dimensions, std::int64_t sequences, std::int64_t positions,
                 DType dtype, const Device& device) {
  require(sequences > 0 && positions > 0, "A KV cache needs room for at least one token, not for ",
          sequences, " sequences of ", positions, '.');
  const std::int64_t blocks_each = ceil_div(positions, kBlockSize);
  const Shape shape{sequences * blocks_each, kBlockSize, 2, dimensions.heads, dimensions.head_size};
  for (std::int64_t layer = 0; layer < dimensions.layers; ++layer) {
    layers_.emplace_back(zeros(shape, dtype, device));
  }
}

}  // namespace weft::nn
