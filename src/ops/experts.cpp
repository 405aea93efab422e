#include "ops/experts.h"

#include <array>

#include "base/fail.h"
#include "ops/common.h"

namespace weft::ops {
namespace {

using Kind = ExpertProduct::Kind;

/// The expert of each of `pairs` sorted pairs.
Tensor experts_of(const Tensor& starts, std::int64_t pairs) {
  const Tensor place = unsqueeze(arange(pairs, DType::I32, starts.device()), 1);
  return sum(slice(starts, 0, 1, {}) <= place, {1});
}

/// The matrix [P, N, K] of each pair.
Tensor matrices_of(const Tensor& weights, const std::optional<Packing>& packing, const Tensor& ids,
                   DType dtype) {
  Tensor chosen = take_rows(flatten(weights, 1), ids);
  if (packing) chosen = graph::make<Unpack>({reshape(chosen, {-1, weights.size(2)})}, *packing);
  return reshape(cast(chosen, widened(dtype)), {ids.count(), weights.size(1), -1});
}

}  // namespace

std::string Route::describe() const {
  return concat("route(", count, normalizes ? ", normalized)" : ")");
}

Types Route::infer(const Types& inputs) const {
  const Type& logits = inputs[0];
  require_inputs(logits.shape.size() == 2 && is_floating(logits.dtype) && !is_half(logits.dtype) &&
                     count >= 1 && count <= logits.shape[1],
                 describe(), "logits [R, E] in f32 or f64, with at least that many experts",
                 inputs);
  const Shape shape{logits.shape[0], count};
  return {{shape, logits.dtype}, {shape, DType::I32}};
}

// For a softmax p, the gradient of logit e is p[e] · (g[e] - Σ p · g), where g is zero but for the
// chosen experts.
Tensors Route::gradient(const Tensors& inputs, const Tensors& outputs,
                        const Tensors& cotangents) const {
  const Tensor& logits = inputs[0];
  const Tensor weighted = outputs[0] * cotangents[0];
  const Tensor total = sum(weighted, {1}, true);
  const Tensor own = normalizes ? weighted - outputs[0] * total : weighted;
  const Tensor spread =
      sum(one_hot(outputs[1], logits.size(1), logits.dtype()) * unsqueeze(own, 2), {1});
  return {normalizes ? spread : spread - softmax(logits) * total};
}

Tensors Route::composite(const Tensors& inputs) const {
  const auto [values, ids] = top_k(inputs[0], count);
  return {normalizes ? softmax(values) : exp(values - logsumexp(inputs[0], {1}, true)), ids};
}

std::string GroupByExpert::describe() const { return concat("group_by_expert(", experts, ")"); }

Types GroupByExpert::infer(const Types& inputs) const {
  require_inputs(inputs[0].shape.size() == 1 && inputs[0].dtype == DType::I32, describe(),
                 "i32 ids [P]", inputs);
  return {inputs[0], inputs[0], {{experts + 1}, DType::I32}};
}

Tensors GroupByExpert::composite(const Tensors& inputs) const {
  const Tensor& ids = inputs[0];
  const Tensor order = sort(ids).indices;
  const Tensor expert = unsqueeze(arange(experts + 1, DType::I32, ids.device()), 1);
  return {order, sort(order).indices, sum(ids < expert, {1})};
}

Types MoveRows::infer(const Types& inputs) const {
  require_inputs(
      inputs[0].shape.size() == 2 && inputs[1].shape.size() == 1 && inputs[1] == inputs[2],
      describe(), "rows [R, C], and sources and targets [P]", inputs);
  return {{{inputs[1].shape[0], inputs[0].shape[1]}, inputs[0].dtype}};
}

Tensors MoveRows::gradient(const Tensors& inputs, const Tensors& /*outputs*/,
                           const Tensors& cotangents) const {
  const Tensor& x = inputs[0];
  const Tensor back = take_rows(cotangents[0], inputs[2]);
  return {back.shape() == x.shape() ? back : sum(reshape(back, {x.size(0), -1, x.size(1)}), {1}),
          Tensor(), Tensor()};
}

Tensors MoveRows::composite(const Tensors& inputs) const {
  return {take_rows(inputs[0], inputs[1])};
}

std::string ExpertProduct::describe() const {
  constexpr std::array kNames{"gathered", "grouped", "input_gradient", "weight_gradient"};
  return concat(
      "expert_product(", kNames.at(static_cast<int>(kind)),
      packing ? concat(", ", packing->name, ", ", packing->width, ops::describe(packing->leeway))
              : "",
      ")");
}

Types ExpertProduct::infer(const Types& inputs) const {
  const Shape& x = inputs[0].shape;
  const Shape& weights = inputs[1].shape;
  const Shape& selection = inputs[2].shape;
  const auto expect = [&](bool fit) {
    require_inputs(fit, describe(), "rows of floats, the experts' weights and i32 ids or starts",
                   inputs);
  };
  expect(x.size() == 2 && x[0] > 0 && selection.size() == 1 && inputs[2].dtype == DType::I32 &&
         (packing ? is_floating(inputs[0].dtype) && inputs[1].dtype == DType::U32
                  : is_one_family({inputs[0].dtype, inputs[1].dtype})));
  const DType dtype = widened(inputs[0].dtype);
  if (kind == Kind::WeightGradient) {
    expect(weights.size() == 2 && weights[0] == x[0]);
    return {{{selection[0] - 1, x[1], weights[1]}, dtype}};
  }
  expect(weights.size() == 3 &&
         (!packing || weights[2] == quant::planes_of(packing->format, packing->width).end));
  const std::int64_t width = packing ? packing->width : weights[2];
  if (kind == Kind::Gathered) {
    expect(x[1] == width && selection[0] % x[0] == 0);
    return {{{selection[0], weights[1]}, dtype}};
  }
  const bool is_forward = kind == Kind::Grouped;
  expect(x[1] == (is_forward ? width : weights[1]) && selection[0] == weights[0] + 1);
  return {{{x[0], is_forward ? weights[1] : width}, dtype}};
}

Tensors ExpertProduct::gradient(const Tensors& inputs, const Tensors& /*outputs*/,
                                const Tensors& cotangents) const {
  if (kind != Kind::Grouped) return {};
  const Tensor g = narrow_again(cotangents[0], inputs[0].dtype());
  const Tensor& starts = inputs[2];
  const Tensor dweights =
      packing ? Tensor()
              : graph::make<ExpertProduct>({g, inputs[0], starts}, Kind::WeightGradient, packing);
  return {graph::make<ExpertProduct>({g, inputs[1], starts}, Kind::InputGradient, packing),
          dweights, Tensor()};
}

Tensors ExpertProduct::composite(const Tensors& inputs) const {
  const Tensor& x = inputs[0];
  const Tensor ids = kind == Kind::Gathered ? inputs[2] : experts_of(inputs[2], x.size(0));
  if (kind == Kind::WeightGradient) {
    const Tensor owns = transpose(one_hot(ids, inputs[2].count() - 1, DType::Bool));
    const Tensor masked = where(unsqueeze(owns, 1), transpose(x), 0);
    return {reshape(product(as_rows(masked), inputs[1]), with_last(masked.shape(), -1))};
  }
  const Tensor matrices = matrices_of(inputs[1], packing, ids, x.dtype());
  const Tensor repeated =
      broadcast_to(unsqueeze(x, 1), {x.size(0), ids.count() / x.size(0), x.size(1)});
  return {squeeze(product(reshape(repeated, {ids.count(), 1, -1}),
                          kind == Kind::InputGradient ? matrices : transpose(matrices)),
                  1)};
}

const Packing* packing_in(const graph::Op& op) {
  if (const auto* own = op.as<PackedMatmul>()) return &own->packing;
  if (const auto* own = op.as<PackedMatmulGradient>()) return &own->packing;
  if (const auto* own = op.as<Unpack>()) return &own->packing;
  const auto* experts = op.as<ExpertProduct>();
  return experts && experts->packing ? &*experts->packing : nullptr;
}

}  // namespace weft::ops
