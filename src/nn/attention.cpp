#include <weft/nn.h>

#include <cmath>
#include <limits>
#include <utility>

#include "base/fail.h"
#include "nn/attention_weights.h"
#include "ops/common.h"

namespace weft::nn {

Tensor attention_weights(const Tensor& q, const Tensor& k, const AttentionOptions& options,
                         const Tensor& sinks) {
  const std::int64_t window = options.window;
  const std::int64_t batch = q.size(0);
  const std::int64_t tokens = q.size(1);
  const std::int64_t size = q.size(3);
  // The heads that share a key lie one below the other.
  const Tensor queries = reshape(permute(q, {0, 2, 1, 3}), {batch, k.size(2), -1, size});
  const Tensor scores = ops::product(queries, permute(k, {0, 2, 3, 1})) *
                        (options.scale != 0 ? options.scale : 1 / std::sqrt(size));
  const Tensor place = arange(tokens, DType::I32, q.device());
  const Tensor distance = reshape(place, {tokens, 1}) - place;
  const Tensor sees = logical_and(distance >= 0, distance < (window > 0 ? window : tokens));
  const Tensor seen = where(sees, reshape(scores, {batch, q.size(2), tokens, tokens}),
                            std::numeric_limits<float>::lowest());
  if (!sinks.defined()) return softmax(seen);
  return softmax(seen) * sigmoid(logsumexp(seen, {3}, true) - reshape(sinks, {-1, 1, 1}));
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

Tensor SelfAttention::weights(const Tensor& x) const {
  const Tensors qkv = project(x);
  return attention_weights(qkv[0], qkv[1]);
}

}  // namespace weft::nn
