#include "ops/attention.h"

#include <weft/rope.h>

#include <algorithm>
#include <cmath>

#include "ops/common.h"
#include "ops/rows.h"
#include "ops/view.h"

namespace weft {
namespace ops {
namespace {

/// The score of a key that a query does not see: finite, but with an exponential of exactly zero.
constexpr double kUnseenScore = -1e30;

std::string spec_text(const AttentionSpec& spec) {
  return concat("(", spec.causal ? "causal, " : "", spec.packed ? "packed, " : "",
                spec.biased ? "biased, " : "", spec.window, ", ", graph::exact_text(spec.scale),
                ", ", graph::exact_text(spec.dropout), ")");
}

void require_heads(std::string_view op, const Types& inputs) {
  const Shape& q = inputs[0].shape;
  const Shape& k = inputs[1].shape;
  require_inputs(q.size() == 4 && k.size() == 4 && inputs[1] == inputs[2] && q[0] == k[0] &&
                     k[2] > 0 && q[2] % k[2] == 0 && q[3] == k[3] && q[3] > 0 &&
                     is_floating(inputs[0].dtype) && inputs[0].dtype == inputs[1].dtype,
                 op, "floats q [B, T, H, D], and k and v [B, S, G, D] where G divides H",
                 {inputs[0], inputs[1], inputs[2]});
}

/// The bias, the sequence ids and the dropout key, which follow an op's other inputs.
struct Extras {
  Extras(const AttentionSpec& spec, const Tensors& inputs, std::size_t first)
      : bias(spec.biased ? inputs[first] : Tensor()),
        ids(spec.packed ? inputs[first + (spec.biased ? 1 : 0)] : Tensor()),
        key(spec.dropout > 0 ? inputs.back() : Tensor()) {}
  Tensor bias;
  Tensor ids;
  Tensor key;
};

/// [B, S, G, D] as [B, H, S, D], each head repeated for the queries that it serves.
Tensor by_head(const Tensor& x, std::int64_t heads) {
  const Shape& s = x.shape();
  const Tensor groups = reshape(transpose(x, 1, 2), {s[0], s[2], 1, s[1], s[3]});
  return reshape(broadcast_to(groups, {s[0], s[2], heads / s[2], s[1], s[3]}),
                 {s[0], heads, s[1], s[3]});
}

/// The adjoint of `by_head`, in the shape and the type of `like`.
Tensor by_token(const Tensor& x, const Tensor& like) {
  const Shape& s = like.shape();
  const std::int64_t group = x.size(1) / s[2];
  const Tensor merged = group == 1 ? x : sum(reshape(x, {s[0], s[2], group, s[1], s[3]}), {2});
  return convert(transpose(merged, 1, 2), like.dtype());
}

/// Whether a causal query at one position sees the key at another.
Tensor is_in_reach(const Tensor& query, const Tensor& key, std::int64_t window) {
  const Tensor is_past = key <= query;
  return window > 0 ? logical_and(is_past, query - key < window) : is_past;
}

/// scale · q kᵀ, as [B, H, T, S].
Tensor scores_of(const Tensor& q, const Tensor& k, float scale) {
  return product(by_head(q, q.size(2)), transpose(by_head(k, q.size(2)))) * scale;
}

Tensor masked_scores(const Tensor& q, const Tensor& k, const Extras& extras,
                     const AttentionSpec& spec) {
  Tensor scores = scores_of(q, k, spec.scale);
  const Shape shape = scores.shape();
  if (spec.biased) scores = where(extras.bias <= kHidingBias, kUnseenScore, scores + extras.bias);
  if (spec.causal) {
    const Tensor query = indices(shape, 2, DType::I32, q.device()) + (shape[3] - shape[2]);
    const Tensor key = indices(shape, 3, DType::I32, q.device());
    scores = where(is_in_reach(query, key, spec.window), scores, kUnseenScore);
  }
  if (!spec.packed) return scores;
  const Tensor& ids = extras.ids;
  const Tensor theirs = broadcast_to(reshape(ids, {shape[0], 1, 1, shape[3]}), shape);
  return where(equal(reshape(ids, {shape[0], 1, shape[2], 1}), theirs), scores, kUnseenScore);
}

/// Dropout of `weights` [B, H, T, S], by the rule in `AttentionSpec`.
Tensor dropped(const Tensor& weights, const Tensor& key, float rate) {
  if (!key.defined()) return weights;
  const Shape rows = with_last(weights.shape(), 1);
  const Tensor row = reshape(arange(element_count(rows), DType::U32, key.device()), rows);
  const Tensor column = indices(weights.shape(), 3, DType::U32, key.device());
  return drop_by(weights, rate, hash_of(hash_of(key, row), column));
}

/// The weights [B, H, T, S] and the gradient of the scores, from the inputs of `AttentionGradient`.
/// With weights P and dP = dout·vᵀ, a score's gradient is P · (dP - Σ P·dP), and that sum is the
/// dot product of the query's out and dout.
struct ScoreGradients {
  ScoreGradients(const AttentionSpec& spec, const Tensors& inputs) {
    const Extras extras(spec, inputs, 6);
    const std::int64_t heads = inputs[0].size(2);
    const Tensor dout = by_head(inputs[5], heads);
    const Tensor scores = masked_scores(inputs[0], inputs[1], extras, spec);
    weights = exp(scores - reshape(inputs[4], with_last(scores.shape(), 1)));
    const Tensor dweights =
        dropped(product(dout, transpose(by_head(inputs[2], heads))), extras.key, spec.dropout);
    dscores = weights * (dweights - sum(widen(dout) * by_head(inputs[3], heads), {3}, true));
  }

  Tensor weights;
  Tensor dscores;
};

/// The row of the flattened cache that holds each position of each sequence, as [B, positions].
Tensor cache_rows(const Tensor& blocks, std::int64_t block_size) {
  const Tensor firsts = reshape(blocks, {blocks.size(0), blocks.size(1), 1}) * block_size;
  return reshape(firsts + arange(block_size, DType::I32, blocks.device()), {blocks.size(0), -1});
}

/// q, k and v in this thread's precision, and all in the widest of their types.
Tensors operands(const Tensor& q, const Tensor& k, const Tensor& v) {
  Tensors all = in_one_family({q, k, v});
  require(all.size() == 3, "Attention needs all of q, k and v.");
  for (Tensor& x : all) x = mixed_operand(x);
  if (all[0].dtype() != all[1].dtype() || all[0].dtype() != all[2].dtype()) {
    for (Tensor& x : all) x = widen(x);
  }
  return all;
}

/// A mask as floats to add, which are converted before they are broadcast.
Tensor bias_of(const Tensor& mask, const Tensor& q, const Tensor& k) {
  require_heads("attention", graph::types_of({q, k, k}));
  const Shape shape{q.size(0), q.size(2), q.size(1), k.size(1)};
  bool fits = mask.rank() <= 4 && (mask.dtype() == DType::Bool || is_floating(mask.dtype()));
  for (int i = 1; fits && i <= mask.rank(); ++i)
    fits = mask.size(-i) == 1 || mask.size(-i) == shape[4 - i];
  require_inputs(fits, "attention",
                 concat("a mask of bools or floats that broadcasts to [B, H, T, S], here ", shape),
                 {graph::type_of(mask)});
  const Tensor bias = mask.dtype() == DType::Bool ? where(mask, 0, kHidingBias) : mask;
  return broadcast_to(cast(bias, widened(q.dtype())), shape);
}

float resolved_scale(float scale, const Tensor& q) {
  require(std::isfinite(scale), "The scale of attention must be finite, not ", scale, ".");
  return scale != 0 ? scale : static_cast<float>(1 / std::sqrt(static_cast<double>(q.size(-1))));
}

/// No position passes i32, so neither need a window.
std::int64_t resolved_window(std::int64_t window) {
  require(window >= 0, "The window of attention cannot be ", window, "; 0 sets no limit.");
  return std::min<std::int64_t>(window, INT32_MAX);
}

/// The inputs of `Attention`, and then sinks [H] → its outputs. With z the log-sum-exp of a query's
/// scores, its sink leaves the keys the share sigmoid(z - sink) of the weight.
struct SinkAttention final : graph::Op {
  explicit SinkAttention(AttentionSpec spec) : plain(spec) {}
  Attention plain;

  [[nodiscard]] std::string describe() const override { return "sink_" + plain.describe(); }

  [[nodiscard]] Types infer(const Types& inputs) const override {
    Types outputs = plain.infer({inputs.begin(), inputs.end() - 1});
    require_inputs(inputs.back().shape == Shape{inputs[0].shape[2]}, "attention",
                   "a sink for each head", inputs);
    return outputs;
  }

  // Given the outputs that include the sink, the usual gradient is right for q, k and v. The sink
  // is then one more key, whose value is zero.
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override {
    Tensors gradients = plain.gradient({inputs.begin(), inputs.end() - 1}, outputs, cotangents);
    if (gradients.empty()) return {};
    const Tensor expected = transpose(sum(widen(outputs[0]) * widen(cotangents[0]), {3}));
    gradients.push_back(-sum(exp(unsqueeze(inputs.back(), 1) - outputs[1]) * expected, {0, 2}));
    return gradients;
  }

  [[nodiscard]] Tensors composite(const Tensors& inputs) const override {
    const Tensors own =
        graph::apply(std::make_shared<Attention>(plain), {inputs.begin(), inputs.end() - 1});
    const Tensor excess = unsqueeze(inputs.back(), 1) - own[1];
    const Tensor share = unsqueeze(transpose(sigmoid(-excess)), 3);
    return {convert(widen(own[0]) * share, own[0].dtype()), own[1] + softplus(excess)};
  }
};

}  // namespace

std::string Attention::describe() const { return "attention" + spec_text(spec); }

Types Attention::infer(const Types& inputs) const {
  require_heads("attention", inputs);
  const Shape& q = inputs[0].shape;
  const std::int64_t keys = inputs[1].shape[1];
  require(keys >= (spec.causal ? q[1] : std::min<std::int64_t>(q[1], 1)), "attention has ", q[1],
          " queries but only ", keys, " keys, so some query would see none.");
  require_inputs(
      !spec.packed ||
          (keys == q[1] && inputs[spec.biased ? 4 : 3] == Type{{q[0], q[1]}, DType::I32}),
      "Packed attention", "as many keys as queries, and i32 sequence ids [B, T]", inputs);
  require_inputs(spec.dropout == 0 || inputs.back() == Type{{}, DType::U32},
                 "Attention with dropout", "a u32 scalar key", {inputs.back()});
  return {inputs[0], {{q[0], q[2], q[1]}, widened(inputs[0].dtype)}};
}

Tensors Attention::gradient(const Tensors& inputs, const Tensors& outputs,
                            const Tensors& cotangents) const {
  if (!is_first_order(cotangents)) return {};
  Tensors all = inputs;
  all.insert(all.begin() + 3, {outputs[0], outputs[1], cotangents[0]});
  Tensors gradients = graph::apply(std::make_shared<AttentionGradient>(spec), all);
  gradients.resize(inputs.size());
  if (spec.biased) gradients[3] = ScoreGradients(spec, all).dscores;
  return gradients;
}

Tensors Attention::composite(const Tensors& inputs) const {
  const Tensor& q = inputs[0];
  const Extras extras(spec, inputs, 3);
  const Tensor scores = masked_scores(q, inputs[1], extras, spec);
  Tensor top = stop_gradient(max(scores, {3}, true));
  const Tensor is_blind = top <= kUnseenScore;
  if (spec.biased) top = where(is_blind, 0, top);
  const Tensor masses = exp(scores - top);
  Tensor total = sum(masses, {3}, true);
  if (spec.biased) total = where(is_blind, 1, total);
  const Tensor weights = dropped(masses / total, extras.key, spec.dropout);
  return {by_token(product(weights, by_head(inputs[2], q.size(2))), q),
          reshape(top + log(total), {q.size(0), q.size(2), q.size(1)})};
}

std::string AttentionGradient::describe() const { return "attention_gradient" + spec_text(spec); }

Types AttentionGradient::infer(const Types& inputs) const {
  require_heads("attention_gradient", inputs);
  return {inputs[0], inputs[1], inputs[2]};
}

Tensors AttentionGradient::composite(const Tensors& inputs) const {
  const Tensor& q = inputs[0];
  const Tensor& k = inputs[1];
  const Tensor& v = inputs[2];
  const Extras extras(spec, inputs, 6);
  const std::int64_t heads = q.size(2);
  const Tensor dout = by_head(inputs[5], heads);

  const ScoreGradients slopes(spec, inputs);
  const Tensor dscores = slopes.dscores * spec.scale;
  return {by_token(product(dscores, by_head(k, heads)), q),
          by_token(product(transpose(dscores), by_head(q, heads)), k),
          by_token(product(transpose(dropped(slopes.weights, extras.key, spec.dropout)), dout), v)};
}

std::string CachedAttention::describe() const {
  return concat("cached_attention(", window, ", ", graph::exact_text(scale),
                has_sinks ? ", sinks)" : ")");
}

Types CachedAttention::infer(const Types& inputs) const {
  require_heads("cached_attention", inputs);
  const Shape& k = inputs[1].shape;
  const Shape& cache = inputs[3].shape;
  const Shape& blocks = inputs[5].shape;
  const bool in_bytes = inputs[3].dtype == DType::U32 && k[3] % 8 == 0;
  const std::int64_t stored = in_bytes ? ByteHead{k[3]}.words() : k[3];
  require_inputs(k[1] == inputs[0].shape[1] && cache.size() == 5 && element_count(cache) > 0 &&
                     cache == Shape{cache[0], cache[1], 2, k[2], stored} &&
                     (in_bytes || is_floating(inputs[3].dtype)) &&
                     inputs[4] == Type{{k[0], 2}, DType::I32} && blocks.size() == 2 &&
                     blocks[0] == k[0] && blocks[1] > 0 && inputs[5].dtype == DType::I32,
                 "cached_attention",
                 "q [B, T, H, D], k and v [B, T, G, D], a cache [blocks, block size, 2, G, D], i32 "
                 "spans [B, 2] and i32 blocks [B, N]",
                 inputs);
  if (rotates(inputs.size())) {
    const Shape& rotation = inputs[kRotation].shape;
    require_inputs(rotation.size() == 4 && 2 * rotation[3] <= k[3] &&
                       inputs[kRotation] == Type{{k[0], k[1], 2, rotation[3]}, DType::F32},
                   "cached_attention", "k [B, T, G, D], and an f32 rotation [B, T, 2, D/2 or less]",
                   {inputs[1], inputs[kRotation]});
  }
  require_inputs(!has_sinks || inputs.back().shape == Shape{inputs[0].shape[2]}, "cached_attention",
                 "a sink for each head", inputs);
  return {inputs[0], inputs[3]};
}

Tensors CachedAttention::composite(const Tensors& inputs) const {
  if (rotates(inputs.size())) {
    Tensors plain(inputs.begin(), inputs.begin() + kRotation);
    for (const int turned : {0, 1}) plain[turned] = rope(inputs[turned], inputs[kRotation]);
    if (has_sinks) plain.push_back(inputs.back());
    return graph::apply(std::make_shared<CachedAttention>(*this), std::move(plain));
  }
  const Tensor& q = inputs[0];
  const Tensor& cache = inputs[3];
  if (cache.dtype() == DType::U32) {
    fail(ErrorKind::Unsupported, q.device().info().id,
         " cannot keep a KV cache in q8_0 for queries ", graph::type_of(q), "; keep it in halves.");
  }
  const Device device = q.device();
  const std::int64_t batch = q.size(0);
  const std::int64_t tokens = q.size(1);
  const Tensor rows = cache_rows(inputs[5], cache.size(1));
  const std::int64_t positions = rows.size(1);

  // Positions and their masks are laid out as [B, 1, T, positions], like the scores.
  const Tensors span = split(reshape(inputs[4], {batch, 1, 1, 2}), 3, {1, 1});
  const Tensor token = indices({batch, 1, tokens, 1}, 2, DType::I32, device);
  const Tensor is_real = token < span[1];
  const Tensor query = span[0] + token;
  const Tensor key = indices({batch, 1, tokens, positions}, 3, DType::I32, device);

  const Tensor is_home = logical_and(is_real, equal(key, query));
  const Tensor homes = max(where(is_home, reshape(rows, {batch, 1, 1, positions}), -1), {3});
  const Tensor fresh = reshape(concatenate({inputs[1], inputs[2]}, 2), {batch * tokens, -1});
  const Tensor table = with_rows(reshape(cache, {-1, fresh.size(1)}), reshape(homes, {-1}), fresh);

  // What lies beyond a sequence's end may be anything, so it is read as zeros.
  const Tensor is_stored =
      arange(positions, DType::I32, device) < reshape(span[0] + span[1], {batch, 1});
  const Tensor stored = cast(take_rows(table, where(is_stored, rows, -1)), widened(q.dtype()));
  const std::int64_t groups = cache.size(3);
  const Tensors kv =
      split(reshape(stored, {batch, positions, 2 * groups, -1}), 2, {groups, groups});

  const Tensor scores =
      where(is_in_reach(query, key, window), scores_of(q, kv[0], scale), kUnseenScore);
  Tensor out = product(softmax(scores), by_head(kv[1], q.size(2)));
  if (has_sinks)
    out = out * sigmoid(logsumexp(scores, {3}, true) - reshape(inputs.back(), {-1, 1, 1}));
  return {by_token(where(is_real, out, 0), q), reshape(table, cache.shape())};
}

std::optional<graph::Overwrite> CachedAttention::overwrite() const {
  return graph::Overwrite{.input = 3, .output = 1};
}

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options,
                 const Tensor& sinks) {
  require_dropout_rate(options.dropout);
  require(options.dropout == 0 || options.dropout_key.defined(),
          "Attention with dropout needs a dropout_key.");
  require(options.causal || options.window == 0, "Only causal attention can have a window.");
  const AttentionSpec spec{.causal = options.causal,
                           .window = resolved_window(options.window),
                           .scale = resolved_scale(options.scale, q),
                           .packed = options.sequence_ids.defined(),
                           .dropout = options.dropout,
                           .biased = options.mask.defined()};
  Tensors inputs = operands(q, k, v);
  if (spec.biased) inputs.push_back(bias_of(options.mask, inputs[0], inputs[1]));
  if (spec.packed) inputs.push_back(options.sequence_ids);
  if (spec.dropout > 0) inputs.push_back(options.dropout_key);
  if (!sinks.defined()) return identity(graph::make<Attention>(std::move(inputs), spec));
  inputs.push_back(sinks);
  return identity(graph::make<SinkAttention>(std::move(inputs), spec));
}

Tensor cached_attention(const Tensors& qkv, const Tensor& rotation, const Variable& cache,
                        const CacheLayout& layout, const AttentionOptions& options,
                        const Tensor& sinks) {
  Tensors inputs = operands(qkv[0], qkv[1], qkv[2]);
  inputs.insert(inputs.end(), {cache.value(), layout.spans, layout.blocks});
  if (rotation.defined()) inputs.push_back(rotation);
  if (sinks.defined()) inputs.push_back(sinks);
  const Tensors outputs = graph::apply(
      std::make_shared<CachedAttention>(resolved_window(options.window),
                                        resolved_scale(options.scale, qkv[0]), sinks.defined()),
      std::move(inputs));
  cache.assign(outputs[1]);
  return identity(outputs[0]);
}

}  // namespace ops

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options) {
  return ops::attention(q, k, v, options, {});
}

Tensor cached_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Variable& cache,
                        const CacheLayout& layout, std::int64_t window, float scale) {
  return cached_attention(q, k, v, Tensor(), cache, layout, window, scale);
}

Tensor cached_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& rotation,
                        const Variable& cache, const CacheLayout& layout, std::int64_t window,
                        float scale) {
  return ops::cached_attention({q, k, v}, rotation, cache, layout,
                               {.window = window, .scale = scale}, {});
}

}  // namespace weft
