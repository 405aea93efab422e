#include "ops/classifier.h"

#include <weft/transforms.h>

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "ops/common.h"
#include "ops/lines.h"
#include "ops/loss.h"
#include "ops/view.h"

namespace weft {
namespace ops {
namespace {

/// Rows of logits are padded to a multiple of this, which products handle fastest.
constexpr std::int64_t kClassAlignment = 64;
constexpr std::uint64_t kMostChunkBytes = std::uint64_t{512} << 20U;
/// Weights are quantised to save memory.
constexpr std::uint64_t kMostPackedChunkBytes = kMostChunkBytes / 4;
/// Slopes lie in [-1, 1], and most are tiny. This lifts them out of f16's subnormal range.
constexpr float kHalfSlopeScale = 1U << 14U;

Tensor padded_rows(const Tensor& weight) {
  const std::int64_t missing = round_up(weight.size(0), kClassAlignment) - weight.size(0);
  return concatenate({weight, zeros({missing, weight.size(1)}, weight.dtype(), weight.device())},
                     0);
}

Tensor loss_of(const Tensor& x, const Tensor& weight, const Tensor& targets,
               const std::optional<Packing>& packing) {
  const Shape& shape = x.shape();
  require_inputs(!shape.empty() && targets.shape() == Shape(shape.begin(), shape.end() - 1),
                 "classifier_loss", "x [..., C], a weight [V, C] and targets [...]",
                 graph::types_of({x, weight, targets}));
  const std::uint64_t chunk_bytes = std::min(packing ? kMostPackedChunkBytes : kMostChunkBytes,
                                             graph::node_of(x).context->binding_bytes());
  const Tensor ids = flatten(as_ids(targets, weight.size(0), "classifier_loss"));
  return identity(graph::make<ClassifierLoss>(in_one_family({as_rows(x), weight, ids}),
                                              PrecisionScope::current(), chunk_bytes, packing));
}

}  // namespace

std::string ClassifierLoss::describe() const {
  return concat("classifier_loss(", precision == Precision::Mixed ? "mixed, " : "",
                packing ? packing->name + ", " : "", chunk_bytes, ")");
}

Types ClassifierLoss::infer(const Types& inputs) const {
  const Type& x = inputs[0];
  const Type& weight = inputs[1];
  const bool fits = packing ? packing->width == x.shape[1] && is_floating(x.dtype)
                            : weight.shape.size() == 2 && weight.shape[1] == x.shape[1] &&
                                  is_one_family({x.dtype, weight.dtype});
  require_inputs(fits && element_count(weight.shape) > 0 && inputs[2].dtype == DType::I32,
                 "classifier_loss", "floats [R, C], a weight [V, C] with elements, and i32 targets",
                 inputs);
  const DType dtype = widened(x.dtype);
  if (packing) return {{{}, dtype}, {x.shape, dtype}};
  return {{{}, dtype}, {x.shape, dtype}, {weight.shape, dtype}};
}

Tensors ClassifierLoss::gradient(const Tensors& /*inputs*/, const Tensors& outputs,
                                 const Tensors& cotangents) const {
  if (!is_first_order(cotangents)) return {};
  return {cotangents[0] * outputs[1], packing ? Tensor() : cotangents[0] * outputs[2], Tensor()};
}

Tensors ClassifierLoss::composite(const Tensors& inputs) const {
  const PrecisionScope own(precision);
  const Tensor x = mixed_operand(inputs[0]);
  const Tensor weight = padded_rows(mixed_operand(inputs[1]));
  const std::int64_t classes = inputs[1].size(0);

  const bool halves = x.dtype() == DType::F16 && (packing || weight.dtype() == DType::F16);
  const DType logit_type = halves ? DType::F16 : widened(x.dtype());
  const float scale = halves ? kHalfSlopeScale : 1;
  const std::uint64_t fitting = chunk_bytes / (weight.size(0) * size_of(logit_type));
  const auto chunk = static_cast<std::int64_t>(std::bit_floor(std::max<std::uint64_t>(fitting, 1)));

  const auto logits_of = [&](const Tensor& rows) {
    return packing ? graph::make<PackedMatmul>({rows, weight}, *packing)
                   : product(rows, transpose(weight));
  };
  const auto gradient_of = [&](const Tensor& slopes) {
    return packing ? graph::make<PackedMatmulGradient>({slopes, weight}, *packing)
                   : product(slopes, weight);
  };

  Tensors losses;
  Tensors dx;
  Tensor dweight;
  for (std::int64_t begin = 0; begin < x.size(0); begin += chunk) {
    const std::int64_t end = std::min(begin + chunk, x.size(0));
    const Tensor rows = slice(x, 0, begin, end);
    const Tensor logits = convert(logits_of(rows), logit_type);
    const Tensors entropy = graph::apply(std::make_shared<CrossEntropy>(classes, scale),
                                         {logits, slice(inputs[2], 0, begin, end)});
    const Tensor& slopes = entropy[1];
    losses.push_back(entropy[0]);
    dx.push_back(gradient_of(slopes) * (1 / scale));
    if (packing) continue;
    const Tensor share = product(transpose(slopes), rows) * (1 / scale);
    dweight = dweight ? dweight + share : share;
  }
  Tensors outputs{sum(concatenate(losses, 0)), concatenate(dx, 0)};
  if (!packing) outputs.push_back(slice(dweight, 0, 0, classes));
  return outputs;
}

Tensor classifier_loss(const Tensor& x, const QuantizedMatrix& weight, const Tensor& targets) {
  return loss_of(x, weight.packed(), targets, packing_of(weight));
}

}  // namespace ops

Tensor classifier_loss(const Tensor& x, const Tensor& weight, const Tensor& targets) {
  return ops::loss_of(x, weight, targets, std::nullopt);
}

}  // namespace weft
