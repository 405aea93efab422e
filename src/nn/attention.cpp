#include <weft/nn.h>

#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace weft::nn {
namespace {

/// The rows of `count` sequences from `first` on. Each owns `blocks_each` consecutive blocks.
Tensor block_table(std::int64_t first, std::int64_t count, std::int64_t blocks_each,
                   const Device& device) {
  std::vector<std::int32_t> blocks(count * blocks_each);
  std::iota(blocks.begin(), blocks.end(), static_cast<std::int32_t>(first * blocks_each));
  return tensor(blocks, {count, blocks_each}, device);
}

}  // namespace

KvCache::KvCache(const Dimensions& dimensions, std::int64_t sequences, std::int64_t positions,
                 DType dtype, const Device& device) {
  require(sequences > 0 && positions > 0, "A KV cache needs room for at least one token, not for ",
          sequences, " sequences of ", positions, '.');
  const std::int64_t blocks_each = ceil_div(positions, kBlockSize);
  const Shape shape{sequences * blocks_each, kBlockSize, 2, dimensions.heads, dimensions.head_size};
  for (std::int64_t layer = 0; layer < dimensions.layers; ++layer) {
    layers_.emplace_back(zeros(shape, dtype, device));
  }
  blocks_ = block_table(0, sequences, blocks_each, device);
}

Tensor KvCache::blocks_of(std::int64_t sequence) const {
  require(sequence >= 0 && sequence < blocks_.size(0), "The KV cache has ", blocks_.size(0),
          " sequences, so there is none numbered ", sequence, '.');
  // Made on the host, where a slice would cost a kernel.
  return block_table(sequence, 1, blocks_.size(1), blocks_.device());
}

SelfAttention::SelfAttention(Linear qkv, Linear output, std::int64_t heads)
    : qkv_(std::move(qkv)), output_(std::move(output)), heads_(heads) {
  require(heads > 0, "Attention needs at least one head, not ", heads, '.');
}

Tensors SelfAttention::project(const Tensor& x) const {
  require(x.rank() == 3 && x.size(2) % heads_ == 0, "Attention with ", heads_,
          " heads takes [batch, tokens, a multiple of ", heads_, "], not ", x.shape(), '.');
  const std::int64_t width = x.size(2);
  Tensors parts = split(qkv_(x), 2, {width, width, width});
  for (Tensor& part : parts) part = reshape(part, {x.size(0), x.size(1), heads_, width / heads_});
  return parts;
}

Tensor SelfAttention::operator()(const Tensor& x, const Dropout& dropout,
                                 const Tensor& sequence_ids) const {
  const Tensors qkv = project(x);
  const AttentionOptions options{
      .sequence_ids = sequence_ids, .dropout = dropout.rate, .dropout_key = dropout.key};
  return output_(reshape(attention(qkv[0], qkv[1], qkv[2], options), x.shape()));
}

Tensor SelfAttention::operator()(const Tensor& x, const Variable& cache,
                                 const CacheLayout& layout) const {
  const Tensors qkv = project(x);
  return output_(reshape(cached_attention(qkv[0], qkv[1], qkv[2], cache, layout), x.shape()));
}

}  // namespace weft::nn
