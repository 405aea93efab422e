#include <weft/nn/attention.h>

#include <cmath>

#include "base/fail.h"

namespace weft::nn {
namespace {

/// The options, with each 0 replaced by what it stands for.
AttentionLayerOptions resolved(AttentionLayerOptions options, std::int64_t width) {
  require(options.heads >= 1 && (options.head_size > 0 || width % options.heads == 0),
          "Attention cannot cut a width of ", width, " into ", options.heads,
          " heads; choose heads that divide it, or give a head_size.");
  if (options.kv_heads == 0) options.kv_heads = options.heads;
  if (options.head_size == 0) options.head_size = width / options.heads;
  if (options.memory_width == 0) options.memory_width = width;
  require(options.kv_heads >= 1 && options.heads % options.kv_heads == 0, "Attention cannot share ",
          options.kv_heads, " heads of keys among ", options.heads,
          " of queries; kv_heads must divide heads.");
  require(options.rope_base == 0 || (options.rope_base > 0 && options.head_size % 2 == 0),
          "RoPE needs a positive base and an even head size, not ", options.rope_base, " and ",
          options.head_size, '.');
  return options;
}

Tensor counting(const Tensor& x) { return unsqueeze(arange(x.size(1), x.device()), 0); }

}  // namespace

Attention::Attention(const Parameters& parameters, std::int64_t width,
                     const AttentionLayerOptions& options)
    : options_(resolved(options, width)),
      queries_(parameters, width, {{"q_proj", options_.heads * options_.head_size}},
               {.bias = options.bias}),
      keys_and_values_(parameters, options_.memory_width,
                       {{"k_proj", options_.kv_heads * options_.head_size},
                        {"v_proj", options_.kv_heads * options_.head_size}},
                       {.bias = options.bias}),
      output_(parameters, options_.heads * options_.head_size, {{"o_proj", width}},
              {.bias = options.bias}) {}

Tensors Attention::heads_of(const Tensor& x, const Tensor& memory, const Tensor& positions) const {
  require(x.rank() == 3 && memory.rank() == 3,
          "Attention takes sequences [batch, tokens, width], not ",
          (x.rank() == 3 ? memory : x).shape(), '.');
  const std::int64_t size = options_.head_size;
  Tensors heads = keys_and_values_(memory);
  heads.insert(heads.begin(), queries_(x)[0]);
  for (Tensor& part : heads)
    part = reshape(part, {part.size(0), part.size(1), part.size(2) / size, size});
  if (options_.rope_base == 0 || !positions.defined()) return heads;

  std::vector<double> frequencies;
  for (std::int64_t i = 0; i < size; i += 2) {
    frequencies.push_back(
        std::pow(options_.rope_base, -static_cast<double>(i) / static_cast<double>(size)));
  }
  const Tensor rotation = rope_rotation(positions, frequencies);
  for (const int turned : {0, 1})
    heads[turned] = rope(heads[turned], rotation, options_.rope_pairing);
  return heads;
}

Tensor Attention::operator()(const Tensor& x, const AttentionInputs& inputs) const {
  const bool is_across = inputs.memory.defined();
  const Tensors heads =
      is_across ? heads_of(x, inputs.memory, {})
                : heads_of(x, x, inputs.positions.defined() ? inputs.positions : counting(x));
  const AttentionOptions options{.causal = options_.causal && !is_across,
                                 .dropout = inputs.dropout.rate,
                                 .dropout_key = inputs.dropout.key,
                                 .mask = inputs.mask};
  return output_(flatten(attention(heads[0], heads[1], heads[2], options), 2))[0];
}

Tensor Attention::operator()(const Tensor& x, const Variable& cache,
                             const CacheLayout& layout) const {
  require(options_.causal, "Only causal attention can decode from a cache.");
  const Tensors heads = heads_of(x, x, slice(layout.spans, 1, 0, 1) + counting(x));
  return output_(flatten(cached_attention(heads[0], heads[1], heads[2], cache, layout), 2))[0];
}

}  // namespace weft::nn
