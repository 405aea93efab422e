#include "ops/classifier.h"

#include <weft/transforms.h>

#include <algorithm>
#include <bit>
#include <map>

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

Tensor columns_of(const Tensor& x, const std::vector<std::int32_t>& columns) {
  Tensors parts;
  for (const std::int32_t column : columns) parts.push_back(widen(slice(x, 1, column, column + 1)));
  return concatenate(parts, 1);
}

}  // namespace

Tensor add_to_columns(const Tensor& x, const ColumnOffsets& offsets) {
  std::map<std::int64_t, std::int64_t> places;
  for (const std::int32_t column : offsets.columns) places.emplace(column, std::ssize(places));
  Tensors parts;
  std::int64_t done = 0;
  for (const auto [column, place] : places) {
    if (column >= x.size(-1)) break;
    const Tensor sum = widen(slice(x, -1, column, column + 1)) +
                       widen(slice(offsets.values, -1, place, place + 1));
    parts.push_back(slice(x, -1, done, column));
    parts.push_back(convert(sum, x.dtype()));
    done = column + 1;
  }
  parts.push_back(slice(x, -1, done, x.size(-1)));
  return concatenate(parts, -1);
}

Tensor soft_capped(const Tensor& logits, float cap) {
  return cap == 0 ? logits : tanh(widen(logits) / cap) * cap;
}

std::string ClassifierLoss::describe() const {
  return concat("classifier_loss(", operand_type(precision), ", ",
                packing ? concat(packing->name, ops::describe(packing->leeway), ", ") : "",
                chunk_bytes, ", ", Shape(columns.begin(), columns.end()), ", ",
                graph::exact_text(cap), ")");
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
  Types outputs{{{}, dtype}, {x.shape, dtype}};
  if (!packing) outputs.push_back({weight.shape, dtype});
  if (!columns.empty()) outputs.push_back({inputs[3].shape, dtype});
  return outputs;
}

Tensors ClassifierLoss::gradient(const Tensors& /*inputs*/, const Tensors& outputs,
                                 const Tensors& cotangents) const {
  if (!is_first_order(cotangents)) return {};
  Tensors gradients{cotangents[0] * outputs[1], packing ? Tensor() : cotangents[0] * outputs[2],
                    Tensor()};
  if (!columns.empty()) gradients.push_back(cotangents[0] * outputs.back());
  return gradients;
}

Tensors ClassifierLoss::composite(const Tensors& inputs) const {
  const PrecisionScope own(precision);
  const Tensor x = mixed_operand(inputs[0]);
  const Tensor weight = padded_rows(mixed_operand(inputs[1]));
  const std::int64_t classes = inputs[1].size(0);

  const bool halves = is_half(x.dtype()) && (packing || weight.dtype() == x.dtype());
  // Logits need digits rather than range: near 20, bf16 would step by 1/8.
  const DType logit_type = halves ? DType::F16 : widened(x.dtype());
  const DType slope_type = halves ? x.dtype() : logit_type;
  const float scale = slope_type == DType::F16 ? kHalfSlopeScale : 1;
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
  Tensors doffsets;
  Tensor dweight;
  for (std::int64_t begin = 0; begin < x.size(0); begin += chunk) {
    const std::int64_t end = std::min(begin + chunk, x.size(0));
    const Tensor rows = slice(x, 0, begin, end);
    Tensor logits = convert(logits_of(rows), logit_type);
    if (!columns.empty())
      logits = add_to_columns(logits, {columns, slice(inputs[3], 0, begin, end)});
    logits = convert(soft_capped(logits, cap), logit_type);
    const Tensors entropy = graph::apply(std::make_shared<CrossEntropy>(classes, slope_type, scale),
                                         {logits, slice(inputs[2], 0, begin, end)});
    Tensor slopes = entropy[1];
    if (cap > 0) slopes = convert(widen(slopes) * (1 - square(widen(logits) / cap)), slope_type);
    losses.push_back(entropy[0]);
    dx.push_back(gradient_of(slopes) * (1 / scale));
    if (!columns.empty()) doffsets.push_back(columns_of(slopes, columns) * (1 / scale));
    if (packing) continue;
    const Tensor share = product(transpose(slopes), rows) * (1 / scale);
    dweight = dweight ? dweight + share : share;
  }
  Tensors outputs{sum(concatenate(losses, 0)), concatenate(dx, 0)};
  if (!packing) outputs.push_back(slice(dweight, 0, 0, classes));
  if (!columns.empty()) outputs.push_back(concatenate(doffsets, 0));
  return outputs;
}

Tensor classifier_loss(const Tensor& x, const Tensor& weight, const std::optional<Packing>& packing,
                       const Tensor& targets, const ColumnOffsets& offsets, float cap) {
  const Shape& shape = x.shape();
  require_inputs(!shape.empty() && targets.shape() == Shape(shape.begin(), shape.end() - 1),
                 "classifier_loss", "x [..., C], a weight [V, C] and targets [...]",
                 graph::types_of({x, weight, targets}));
  const std::uint64_t chunk_bytes = std::min(packing ? kMostPackedChunkBytes : kMostChunkBytes,
                                             graph::node_of(x).context->binding_bytes());
  const Tensor ids = flatten(as_ids(targets, weight.size(0), "classifier_loss"));
  Tensors inputs = in_one_family({as_rows(x), weight, ids});
  if (!offsets.columns.empty()) inputs.push_back(widen(as_rows(offsets.values)));
  return identity(graph::make<ClassifierLoss>(inputs, PrecisionScope::current(), chunk_bytes,
                                              packing, offsets.columns, cap));
}

}  // namespace ops

Tensor classifier_loss(const Tensor& x, const Tensor& weight, const Tensor& targets) {
  return ops::classifier_loss(x, weight, std::nullopt, targets);
}

}  // namespace weft
