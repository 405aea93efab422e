#include "models/layers/attention.h"

#include <weft/rope.h>

#include "base/fail.h"
#include "models/limits.h"
#include "nn/attention_weights.h"
#include "ops/attention.h"
#include "ops/common.h"

namespace weft::models {
namespace {

std::vector<nn::Projections::Output> outputs_of(const AttentionSpec& spec) {
  require_size("head size", spec.head_size, limits::kHeadSize);
  require(spec.kv_heads > 0 && spec.heads % spec.kv_heads == 0, "A model's ", spec.heads,
          " heads must be a multiple of its ", spec.kv_heads, " heads of keys and values.");
  const std::int64_t queries = spec.heads * spec.head_size * (spec.gates_output ? 2 : 1);
  const std::int64_t keys = spec.kv_heads * spec.head_size;
  if (spec.is_fused) return {{"qkv_proj", queries + (2 * keys)}};
  std::vector<nn::Projections::Output> outputs{
      {"q_proj", queries}, {"k_proj", keys}, {"v_proj", keys}};
  if (spec.keys_are_values) outputs.resize(2);
  if (spec.source) outputs.resize(1);
  return outputs;
}

class Attention {
 public:
  Attention(const Site& site, const AttentionSpec& spec)
      : spec_(spec),
        layer_(site.layer),
        epsilon_(site.config->norm_epsilon),
        inputs_(site.inputs(outputs_of(spec), spec.has_qkv_bias)),
        output_(site.output(spec.output_name, spec.heads * spec.head_size, spec.has_output_bias)) {
    if (spec.normalizes_heads) {
      query_norm_ = site.norm(concat("q_", spec.head_norm_name), spec.head_size);
      if (!spec.source) key_norm_ = site.norm(concat("k_", spec.head_norm_name), spec.head_size);
    }
    if (spec.has_sinks) sinks_ = site.parameters.add({.name = "sinks", .shape = {spec.heads}});
    if (!spec.source) {
      state_ = site.declare({.shape = {spec.kv_heads, spec.head_size}, .window = spec.window});
    }
  }

  Tensor operator()(const Tensor& x, Flow& flow) const {
    Tensors parts = inputs_(x);
    if (spec_.is_fused) {
      const std::int64_t keys = spec_.kv_heads * spec_.head_size;
      parts = split(parts[0], -1, {spec_.heads * spec_.head_size, keys, keys});
    }
    Tensor q = reshape(parts[0], {x.size(0), x.size(1), spec_.heads, -1});
    Tensor gate;
    if (spec_.gates_output) {
      const Tensors halves = split(q, -1, {spec_.head_size, spec_.head_size});
      q = halves[0];
      gate = halves[1];
    }
    if (query_norm_) q = (*query_norm_)(q);
    if (spec_.temperature > 0) q = q * temperatures(flow.token_positions);
    if (!spec_.source) flow.attended[layer_] = keys_and_values(parts[1], parts.back());

    Tensor heads = attend(q, flow.attended.at(spec_.source.value_or(layer_)), flow);
    if (gate.defined()) heads = heads * sigmoid(gate);
    return output_(flatten(heads, 2))[0];
  }

 private:
  [[nodiscard]] Tensor temperatures(const Tensor& positions) const {
    const Tensor periods = cast(ops::quotient(positions, spec_.temperature_period), DType::F32);
    return reshape(1 + spec_.temperature * log1p(periods), {positions.size(0), -1, 1, 1});
  }

  [[nodiscard]] Flow::KeysAndValues keys_and_values(const Tensor& keys,
                                                    const Tensor& values) const {
    const Shape shape{keys.size(0), keys.size(1), spec_.kv_heads, spec_.head_size};
    Flow::KeysAndValues own{reshape(keys, shape), reshape(values, shape), state_};
    if (key_norm_) own.keys = (*key_norm_)(own.keys);
    if (spec_.normalizes_values) {
      own.values =
          rms_norm(own.values, ones({spec_.head_size}, DType::F32, keys.device()), epsilon_);
    }
    return own;
  }

  // A layer that shares keys and values stores them again, which changes nothing and spares the
  // kernels a mode that only reads.
  [[nodiscard]] Tensor attend(Tensor q, const Flow::KeysAndValues& seen, const Flow& flow) const {
    const Tensor rotation = spec_.rotary ? flow.rotations[*spec_.rotary] : Tensor();
    const Tensor sinks = sinks_ ? sinks_.value() : Tensor();
    const nn::Dropout dropout = flow.dropout.site((3 * layer_) + 1);
    const AttentionOptions options{.window = spec_.window,
                                   .scale = spec_.scale,
                                   .sequence_ids = flow.sequence_ids,
                                   .dropout = dropout.rate,
                                   .dropout_key = dropout.key};
    if (flow.cache) {
      return ops::cached_attention({q, seen.keys, seen.values}, rotation, (*flow.cache)[seen.state],
                                   flow.cache->layout(seen.state, flow.layout, flow.slots), options,
                                   sinks);
    }
    if (rotation.defined()) q = rope(q, rotation);
    const Tensor k = rotation.defined() ? rope(seen.keys, rotation) : seen.keys;
    if (flow.activations)
      flow.activations->attention.back() = nn::attention_weights(q, k, options, sinks);
    return ops::attention(q, k, seen.values, options, sinks);
  }

  AttentionSpec spec_;
  std::int64_t layer_;
  float epsilon_;
  nn::Projections inputs_;
  nn::Projections output_;
  std::optional<Norm> query_norm_, key_norm_;
  Variable sinks_;
  std::size_t state_ = 0;
};

}  // namespace

Layer make_layer(const Site& block, const AttentionSpec& spec) {
  return Attention(block.scope("self_attn"), spec);
}

}  // namespace weft::models
