#include "ops/norm.h"

#include <cmath>

#include "ops/common.h"

namespace weft {
namespace ops {
namespace {

std::string name_of(const NormSpec& spec) { return spec.centered ? "layer_norm" : "rms_norm"; }

Tensor row_mean(const Tensor& x) { return mean(x, {1}, true); }

struct Normalised {
  Tensor rows;
  Tensor scale;  ///< [R, 1]: what each row was multiplied by.
};

Normalised normalised(const Tensor& x, const NormSpec& spec) {
  const Tensor wide = widen(x);
  const Tensor centered = spec.centered ? wide - row_mean(wide) : wide;
  const Tensor scale = rsqrt(row_mean(square(centered)) + spec.epsilon);
  return {centered * scale, scale};
}

Tensor whole_gain(const Tensor& gain, const NormSpec& spec) {
  return spec.adds_one ? widen(gain) + 1 : gain;
}

std::string text_of(const NormSpec& spec) {
  return concat("(", graph::exact_text(spec.epsilon), spec.adds_one ? ", 1 + gain)" : ")");
}

}  // namespace

Tensor norm(const NormSpec& spec, const Tensor& x, const Tensor& gain, const Tensor& bias) {
  require(spec.epsilon >= 0 && std::isfinite(spec.epsilon), "The epsilon of ", name_of(spec),
          " must be finite and not negative, but is ", spec.epsilon, ".");
  require(gain.defined(), name_of(spec), " needs a gain.");
  return reshape(graph::make<Norm>(in_one_family({as_rows(x), gain, bias}), spec), x.shape());
}

std::string Norm::describe() const { return name_of(spec) + text_of(spec); }

Types Norm::infer(const Types& inputs) const {
  const Type& x = inputs[0];
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    require_inputs(x.shape.size() == 2 && inputs[i].shape == Shape{x.shape[1]} &&
                       is_one_family({x.dtype, inputs[i].dtype}),
                   name_of(spec), "floats: rows [R, C], with a gain and a bias [C]", inputs);
  }
  return {{x.shape, widened(x.dtype)}};
}

Tensors Norm::gradient(const Tensors& inputs, const Tensors& /*outputs*/,
                       const Tensors& cotangents) const {
  Tensors gradients =
      graph::apply(std::make_shared<NormGradient>(spec), {inputs[0], inputs[1], cotangents[0]});
  gradients.resize(inputs.size());
  return gradients;
}

Tensors Norm::composite(const Tensors& inputs) const {
  const Tensor y = normalised(inputs[0], spec).rows * whole_gain(inputs[1], spec);
  return {inputs.size() > 2 ? y + inputs[2] : y};
}

std::string NormGradient::describe() const {
  return concat(name_of(spec), "_gradient", text_of(spec));
}

Types NormGradient::infer(const Types& inputs) const {
  const Type dx = Norm(spec).infer({inputs[0], inputs[1]})[0];
  require_inputs(inputs[2].shape == dx.shape && is_one_family({dx.dtype, inputs[2].dtype}),
                 describe(), "x and dy [R, C] around a gain [C]", inputs);
  const Type column{inputs[1].shape, dx.dtype};
  return {dx, column, column};
}

// With n the normalised row and h = dy·gain: dx = scale · (h - mean(h) - n · mean(h·n)). RMSNorm
// lacks the term mean(h).
Tensors NormGradient::composite(const Tensors& inputs) const {
  const auto [n, scale] = normalised(inputs[0], spec);
  const Tensor dy = widen(inputs[2]);
  const Tensor h = dy * whole_gain(inputs[1], spec);
  const Tensor centered = spec.centered ? h - row_mean(h) : h;
  return {(centered - n * row_mean(h * n)) * scale, sum(dy * n, {0}), sum(dy, {0})};
}

}  // namespace ops

Tensor layer_norm(const Tensor& x, const Tensor& gain, const Tensor& bias, float epsilon) {
  return ops::norm({.centered = true, .epsilon = epsilon}, x, gain, bias);
}

Tensor rms_norm(const Tensor& x, const Tensor& gain, float epsilon) {
  return ops::norm({.centered = false, .epsilon = epsilon}, x, gain, {});
}

}  // namespace weft
