#include "ops/matmul.h"

#include <algorithm>

#include "ops/common.h"
#include "ops/elementwise.h"
#include "ops/view.h"

namespace weft {
namespace ops {
namespace {

Shape batch_of(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

Tensor with_batch(const Tensor& x, Shape batch) {
  batch.insert(batch.end(), {x.size(-2), x.size(-1)});
  return broadcast_to(x, batch);
}

/// Whether `x` is the transpose of another matrix, perhaps narrowed since.
bool is_transpose(const Tensor& x) {
  const bool is_narrowed = is_half(x.dtype()) && is_conversion(x, DType::F32, x.dtype());
  const auto* op = graph::made_by<Permute>(is_narrowed ? graph::node_of(x).inputs[0] : x);
  return op != nullptr && op->axes.back() == x.rank() - 2;
}

/// a·b as the gradient of `operand`. For a transpose it is (bᵀaᵀ)ᵀ, so that the two transposes
/// cancel, and the product is written in the layout of the matrix behind it.
Tensor gradient_for(const Tensor& operand, const Tensor& a, const Tensor& b) {
  return is_transpose(operand) ? transpose(product(transpose(b), transpose(a))) : product(a, b);
}

/// a·b + bias for operands whose leading axes are equal.
Tensor affine(const Tensor& a, const Tensor& b, const Tensor& bias) {
  const Tensors operands = in_one_family({a, b, bias});
  const Tensor left = mixed_operand(operands[0]);
  const Tensor right = mixed_operand(operands[1]);
  const bool has_leeway = LeewayScope::current() == Leeway::ShortSums;
  const Tensor sums =
      graph::make<Matmul>({left, right}, has_leeway ? Leeway::ShortSums : Leeway::None);
  return finish_product(sums, bias.defined() ? operands[2] : bias, left, right);
}

}  // namespace

Tensor finish_product(const Tensor& sums, const Tensor& bias, const Tensor& a, const Tensor& b) {
  const Tensor total = bias.defined() ? sums + bias : sums;
  return a.dtype() == b.dtype() ? convert(total, a.dtype()) : total;
}

Tensor like_operands(const Tensor& cotangent, const Tensor& a, const Tensor& b) {
  return is_half(a.dtype()) && a.dtype() == b.dtype() ? narrow_again(cotangent, a.dtype())
                                                      : cotangent;
}

Tensor product(const Tensor& a, const Tensor& b) { return graph::make<Matmul>({a, b}); }

std::string Matmul::describe() const { return concat("matmul", ops::describe(leeway)); }

Types Matmul::infer(const Types& inputs) const {
  const Shape& a = inputs[0].shape;
  const Shape& b = inputs[1].shape;
  require_inputs(a.size() >= 2 && b.size() >= 2 && batch_of(a) == batch_of(b) &&
                     a.back() == b[b.size() - 2] &&
                     is_one_family({inputs[0].dtype, inputs[1].dtype}),
                 "matmul", "floats [..., M, K] and [..., K, N]", inputs);
  return {{with_last(a, b.back()), widened(inputs[0].dtype)}};
}

Tensors Matmul::gradient(const Tensors& inputs, const Tensors& /*outputs*/,
                         const Tensors& cotangents) const {
  const Tensor& a = inputs[0];
  const Tensor& b = inputs[1];
  const Tensor g = like_operands(cotangents[0], a, b);
  const Tensor db = gradient_for(b, transpose(a), g);
  return {gradient_for(a, g, transpose(b)), db};
}

}  // namespace ops

Tensor matmul(const Tensor& a, const Tensor& b) {
  ops::require_inputs(
      a.rank() >= 1 && b.rank() >= 1 && a.size(-1) == b.size(b.rank() == 1 ? 0 : -2), "matmul",
      "floats [..., M, K] or [K], and [..., K, N] or [K]", graph::types_of({a, b}));
  if (b.rank() == 1) return squeeze(linear(a, unsqueeze(b, 1)), -1);
  if (b.rank() == 2) return linear(a, b);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
  const Shape batch =
      ops::broadcast_shape(ops::batch_of(a.shape()), ops::batch_of(b.shape()), "matmul");
  // Narrowing comes first, so that it stores no broadcast copies.
  const Tensors operands = ops::in_one_family({a, b});
  return ops::affine(ops::with_batch(ops::mixed_operand(operands[0]), batch),
                     ops::with_batch(ops::mixed_operand(operands[1]), batch), {});
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  ops::require_inputs(
      x.rank() >= 1 && weight.rank() == 2 && x.size(-1) == weight.size(0) &&
          (!bias.defined() || bias.shape() == Shape{weight.size(1)}),
      "linear", "x [..., in], a weight [in, out] and perhaps a bias [out]",
      graph::types_of(bias.defined() ? Tensors{x, weight, bias} : Tensors{x, weight}));
  return reshape(ops::affine(ops::as_rows(x), weight, bias),
                 ops::with_last(x.shape(), weight.size(1)));
}

Tensor project(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  ops::require_inputs(x.rank() >= 1 && weight.rank() == 2 && x.size(-1) == weight.size(1),
                      "project", "x [..., in] and a weight [out, in]",
                      graph::types_of({x, weight}));
  return linear(x, transpose(weight), bias);
}

}  // namespace weft
