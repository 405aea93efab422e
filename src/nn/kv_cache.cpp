#include "nn/kv_cache.h"

#include <weft/ops.h>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/attention.h"

namespace weft::nn {

KvCache::KvCache(const Dimensions& dimensions, std::int64_t sequences, std::int64_t positions,
                 DType dtype, const Device& device) {
  require(sequences > 0 && positions > 0, "A KV cache needs room for at least one token, not for ",
          sequences, " sequences of ", positions, '.');
  const std::int64_t blocks_each = ceil_div(positions, kBlockSize);
  std::int64_t width = dimensions.head_size;
  if (dtype == DType::U32) {
    require(width % 8 == 0, "A KV cache in q8_0 needs heads whose size is a multiple of 8, not ",
            width, "; keep it in halves.");
    width = ops::ByteHead{width}.words();
  }
  const Shape shape{sequences * blocks_each, kBlockSize, 2, dimensions.heads, width};
  for (std::int64_t layer = 0; layer < dimensions.layers; ++layer) {
    layers_.emplace_back(zeros(shape, dtype, device));
  }
}

}  // namespace weft::nn
