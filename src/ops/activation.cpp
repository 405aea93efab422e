// Elementwise functions that are written in others, and so get their fusion and all derivatives.
// Each branches with `where`, which gives a kink the slope that PyTorch gives it, and lets NaN
// pass.

#include <numbers>

#include "ops/common.h"

namespace weft {
namespace {

/// `function` of the float `x`. Halves are widened first, so that no constant is rounded to them.
template <class Function>
Tensor of_float(std::string_view name, const Tensor& x, const Function& function) {
  require(is_floating(x.dtype()), name, " is not defined for ", x.dtype(),
          "; cast the tensor first.");
  return ops::convert(function(ops::widen(x)), x.dtype());
}

/// Its gradient asks the result which elements were positive. The next layer keeps that anyway, so
/// neither the input nor a mask need be kept for the backward pass.
struct Relu final : graph::Op {
  [[nodiscard]] std::string describe() const override { return "relu"; }
  [[nodiscard]] ops::Types infer(const ops::Types& inputs) const override { return inputs; }
  [[nodiscard]] Tensors gradient(const Tensors& /*inputs*/, const Tensors& outputs,
                                 const Tensors& cotangents) const override {
    return {where(outputs[0] <= 0, 0, cotangents[0])};
  }
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override {
    return {maximum(inputs[0], 0)};
  }
};

}  // namespace

Tensor step(const Tensor& x) { return cast(x > 0, x.dtype()); }

Tensor sign(const Tensor& x) {
  return x.dtype() == DType::Bool ? x : step(x) - cast(x < 0, x.dtype());
}

Tensor clamp(const Tensor& x, const Operand& low, const Operand& high) {
  const Tensor raised = where(x < low, low, x);
  return where(raised > high, high, raised);
}

Tensor relu(const Tensor& x) { return x.dtype() == DType::Bool ? x : graph::make<Relu>({x}); }

Tensor leaky_relu(const Tensor& x, double slope) {
  return of_float("leaky_relu", x, [&](const Tensor& v) { return where(v > 0, v, v * slope); });
}

// The exponential never sees a positive value: if it overflowed, its gradient would be 0 · ∞.
Tensor elu(const Tensor& x, double alpha) {
  return of_float("elu", x, [&](const Tensor& v) {
    const Tensor is_positive = v > 0;
    return where(is_positive, v, alpha * expm1(where(is_positive, 0, v)));
  });
}

// max(x, 0) + ln(1 + exp(-|x|)), with both kinks on one side of zero, where they cancel.
Tensor softplus(const Tensor& x) {
  return of_float("softplus", x, [](const Tensor& v) {
    const Tensor is_positive = v > 0;
    return where(is_positive, v, 0) + log1p(exp(where(is_positive, -v, v)));
  });
}

Tensor hard_sigmoid(const Tensor& x) {
  return of_float("hard_sigmoid", x,
                  [](const Tensor& v) { return where(v <= -3, 0, where(v >= 3, 1, (v + 3) / 6)); });
}

Tensor hard_swish(const Tensor& x) {
  return of_float("hard_swish", x, [](const Tensor& v) { return v * hard_sigmoid(v); });
}

Tensor gelu_erf(const Tensor& x) {
  return of_float("gelu_erf", x, [](const Tensor& v) {
    return 0.5 * v * (1 + erf(v * (std::numbers::sqrt2 / 2)));
  });
}

Tensor gelu_quick(const Tensor& x) {
  return of_float("gelu_quick", x, [](const Tensor& v) { return v * sigmoid(1.702 * v); });
}

}  // namespace weft
