#include "ops/loss.h"

#include "ops/common.h"
#include "ops/lines.h"

namespace weft {
namespace ops {

std::string CrossEntropy::describe() const {
  return concat("cross_entropy(", classes, ", ", slope_type, ", ", graph::exact_text(slope_scale),
                ")");
}

Types CrossEntropy::infer(const Types& inputs) const {
  const Type& logits = inputs[0];
  require_inputs(logits.shape.size() == 2 && is_floating(logits.dtype) && classes > 0 &&
                     classes <= logits.shape[1] && inputs[1] == Type{{logits.shape[0]}, DType::I32},
                 "cross_entropy", "floats [R, V] with V above 0, and i32 targets [R]", inputs);
  return {{inputs[1].shape, widened(logits.dtype)}, {logits.shape, slope_type}};
}

Tensors CrossEntropy::gradient(const Tensors& inputs, const Tensors& outputs,
                               const Tensors& cotangents) const {
  if (!is_first_order(cotangents)) return {};
  return {reshape(cotangents[0] / slope_scale, {inputs[0].size(0), 1}) * outputs[1], Tensor()};
}

Tensors CrossEntropy::composite(const Tensors& inputs) const {
  const Tensor& logits = inputs[0];
  const std::int64_t rows = logits.size(0);
  const Tensor targets = reshape(inputs[1], {rows, 1});
  const Tensor log_shares = log_softmax(widen(slice(logits, 1, 0, classes)));
  const Tensor is_target =
      equal(indices(log_shares.shape(), 1, DType::I32, logits.device()), targets);
  const Tensor counts = logical_and(targets >= 0, targets < classes);
  const Tensor slopes = where(counts, (exp(log_shares) - is_target) * slope_scale, 0);
  const Tensor padding = zeros({rows, logits.size(1) - classes}, slope_type, logits.device());
  return {sum(where(is_target, -log_shares, 0), {1}),
          concatenate({convert(slopes, slope_type), padding}, 1)};
}

}  // namespace ops

Tensor cross_entropy(const Tensor& logits, const Tensor& targets) {
  const Shape& shape = logits.shape();
  ops::require_inputs(!shape.empty() && targets.shape() == Shape(shape.begin(), shape.end() - 1),
                      "cross_entropy", "logits [..., V] and targets [...]",
                      graph::types_of({logits, targets}));
  const Tensor ids = flatten(ops::as_ids(targets, shape.back(), "cross_entropy"));
  const Tensor losses = graph::make<ops::CrossEntropy>({ops::as_rows(logits), ids}, shape.back(),
                                                       logits.dtype(), 1.0F);
  return reshape(losses, targets.shape());
}

}  // namespace weft
