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

using Rows = ClassifierForm::Rows;
enum Input : std::uint8_t { X, Weight, Targets, Offsets };

std::size_t narrow_input(const ClassifierForm& form) { return form.columns.empty() ? 3 : 4; }

/// The inputs whose gradients are outputs, in the order of those.
std::vector<std::size_t> differentiable_inputs(const ClassifierForm& form) {
  std::vector<std::size_t> inputs{X};
  if (!form.packing) inputs.push_back(Weight);
  if (!form.columns.empty()) inputs.push_back(Offsets);
  if (form.has_low_rank) inputs.insert(inputs.end(), {narrow_input(form), narrow_input(form) + 1});
  return inputs;
}

Tensor apply_classifier(const Tensor& x, const Classifier& head, const Tensor& targets, Rows rows) {
  const Shape& shape = x.shape();
  require_inputs(!shape.empty() && targets.shape() == Shape(shape.begin(), shape.end() - 1),
                 "classifier_loss", "x [..., C], a weight [V, C] and targets [...]",
                 graph::types_of({x, head.weight, targets}));
  const ClassifierForm form{
      .precision = PrecisionScope::current(),
      .chunk_bytes = std::min(head.packing ? kMostPackedChunkBytes : kMostChunkBytes,
                              graph::node_of(x).context->binding_bytes()),
      .packing = head.packing,
      .columns = head.offsets.columns,
      .cap = head.cap,
      .has_low_rank = head.low_rank.wide.defined(),
      .rows = rows};
  const Tensor ids = flatten(as_ids(targets, head.weight.size(0), "classifier_loss"));
  Tensors inputs = in_one_family({as_rows(x), head.weight, ids});
  if (!form.columns.empty()) inputs.push_back(widen(as_rows(head.offsets.values)));
  if (form.has_low_rank)
    inputs.insert(inputs.end(), {widen(as_rows(head.low_rank.narrow)), head.low_rank.wide});
  return identity(graph::make<ClassifierLoss>(inputs, form));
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
  const auto& [precision, chunk_bytes, packing, columns, cap, has_low_rank, rows] = form;
  return concat("classifier_loss(", operand_type(precision), ", ",
                packing ? concat(packing->name, ops::describe(packing->leeway), ", ") : "",
                chunk_bytes, ", ", Shape(columns.begin(), columns.end()), ", ",
                graph::exact_text(cap), has_low_rank ? ", low rank" : "",
                rows == Rows::Summed ? "" : (rows == Rows::Apart ? ", apart" : ", weighted"), ")");
}

Types ClassifierLoss::infer(const Types& inputs) const {
  const Type& x = inputs[0];
  const Type& weight = inputs[1];
  const bool fits = form.packing ? form.packing->width == x.shape[1] && is_floating(x.dtype)
                                 : weight.shape.size() == 2 && weight.shape[1] == x.shape[1] &&
                                       is_one_family({x.dtype, weight.dtype});
  require_inputs(fits && element_count(weight.shape) > 0 && inputs[2].dtype == DType::I32,
                 "classifier_loss", "floats [R, C], a weight [V, C] with elements, and i32 targets",
                 inputs);
  const DType dtype = widened(x.dtype);
  Types outputs{{form.rows == Rows::Apart ? Shape{x.shape[0]} : Shape(), dtype}};
  for (const std::size_t input : differentiable_inputs(form))
    outputs.push_back({inputs[input].shape, dtype});
  return outputs;
}

// The gradient of a row's own input needs only that row's cotangent. That of a weight sums over the
// rows, so if they are apart it takes a second pass, once all their cotangents are known.
Tensors ClassifierLoss::gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const {
  if (!is_first_order(cotangents)) return {};
  Tensor of_rows = cotangents[0];
  Tensor of_weights = cotangents[0];
  Tensors summed = outputs;
  if (form.rows == Rows::Apart) {
    of_rows = reshape(cotangents[0], {-1, 1});
    // The factors are kept within ±1, so that they cannot take a half out of its range.
    of_weights = maximum(max(abs(of_rows)), 1e-30);
    ClassifierForm weighted = form;
    weighted.rows = Rows::Weighted;
    Tensors all = inputs;
    all.push_back(of_rows / of_weights);
    summed = graph::apply(std::make_shared<ClassifierLoss>(weighted), all);
  }
  Tensors gradients(inputs.size());
  std::size_t output = 1;
  for (const std::size_t input : differentiable_inputs(form)) {
    const bool is_weight = input == Weight || input > narrow_input(form);
    gradients[input] = is_weight ? of_weights * summed[output] : of_rows * outputs[output];
    ++output;
  }
  return gradients;
}

Tensors ClassifierLoss::composite(const Tensors& inputs) const {
  const auto& [precision, chunk_bytes, packing, columns, cap, has_low_rank, row_form] = form;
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
    return form.packing ? graph::make<PackedMatmul>({rows, weight}, *form.packing)
                        : product(rows, transpose(weight));
  };
  const auto gradient_of = [&](const Tensor& slopes) {
    return form.packing ? graph::make<PackedMatmulGradient>({slopes, weight}, *form.packing)
                        : product(slopes, weight);
  };

  Tensors losses;
  Tensors dx;
  Tensors doffsets;
  Tensors dnarrow;
  Tensor dweight;
  Tensor dwide;
  const Tensor wide =
      has_low_rank ? padded_rows(mixed_operand(inputs[narrow_input(form) + 1])) : Tensor();
  for (std::int64_t begin = 0; begin < x.size(0); begin += chunk) {
    const std::int64_t end = std::min(begin + chunk, x.size(0));
    const Tensor rows = slice(x, 0, begin, end);
    const Tensor narrow =
        has_low_rank ? mixed_operand(slice(inputs[narrow_input(form)], 0, begin, end)) : Tensor();
    Tensor logits = logits_of(rows);
    if (has_low_rank) logits = logits + product(narrow, transpose(wide));
    logits = convert(logits, logit_type);
    if (!columns.empty())
      logits = add_to_columns(logits, {columns, slice(inputs[Offsets], 0, begin, end)});
    logits = convert(soft_capped(logits, cap), logit_type);
    const Tensors entropy = graph::apply(std::make_shared<CrossEntropy>(classes, slope_type, scale),
                                         {logits, slice(inputs[Targets], 0, begin, end)});
    Tensor slopes = entropy[1];
    if (cap > 0) slopes = convert(widen(slopes) * (1 - square(widen(logits) / cap)), slope_type);
    losses.push_back(entropy[0]);
    dx.push_back(gradient_of(slopes) * (1 / scale));
    if (!columns.empty()) doffsets.push_back(columns_of(slopes, columns) * (1 / scale));
    const auto add_share = [&](Tensor& total, Tensor input) {
      if (form.rows == Rows::Weighted)
        input = convert(widen(input) * slice(inputs.back(), 0, begin, end), input.dtype());
      const Tensor share = product(transpose(slopes), input) * (1 / scale);
      total = total.defined() ? total + share : share;
    };
    if (!packing) add_share(dweight, rows);
    if (!has_low_rank) continue;
    dnarrow.push_back(product(slopes, wide) * (1 / scale));
    add_share(dwide, narrow);
  }
  const Tensor each = concatenate(losses, 0);
  Tensors outputs{row_form == Rows::Apart ? each : sum(each), concatenate(dx, 0)};
  if (!packing) outputs.push_back(slice(dweight, 0, 0, classes));
  if (!columns.empty()) outputs.push_back(concatenate(doffsets, 0));
  if (has_low_rank)
    outputs.insert(outputs.end(), {concatenate(dnarrow, 0), slice(dwide, 0, 0, classes)});
  return outputs;
}

Tensor classifier_loss(const Tensor& x, const Classifier& head, const Tensor& targets) {
  return apply_classifier(x, head, targets, Rows::Summed);
}

Tensor classifier_losses(const Tensor& x, const Classifier& head, const Tensor& targets) {
  return reshape(apply_classifier(x, head, targets, Rows::Apart), targets.shape());
}

}  // namespace ops

Tensor classifier_loss(const Tensor& x, const Tensor& weight, const Tensor& targets) {
  return ops::classifier_loss(x, ops::Classifier{weight}, targets);
}

}  // namespace weft
