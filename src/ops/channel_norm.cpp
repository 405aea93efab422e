// Batch norm and group norm. Within this file the channels are the last axis.

#include "ops/channel_norm.h"

#include <weft/convolution.h>

#include <cmath>
#include <numeric>

#include "ops/channels.h"
#include "ops/common.h"

namespace weft {
namespace ops {
namespace {

/// The axes from `first` up to the channels.
Axes positions_of(const Tensor& x, int first) {
  std::vector<int> axes(x.rank() - 1 - first);
  std::iota(axes.begin(), axes.end(), first);
  return Axes::exactly(axes);
}

void require_channels(const Tensor& x, float epsilon, std::string_view op) {
  require_inputs(is_floating(x.dtype()) && x.rank() >= 2, op, "floats [N, C, ...]",
                 {graph::type_of(x)});
  require(epsilon >= 0 && std::isfinite(epsilon), "The epsilon of ", op,
          " must be finite and not negative, but is ", epsilon, '.');
}

/// A value for each channel of `x` [N, C, ...], in the type that is computed in.
Tensor per_channel(const Tensor& values, double otherwise, const Tensor& x, std::string_view op) {
  const DType dtype = widened(x.dtype());
  if (!values.defined()) return full({x.size(1)}, otherwise, dtype, x.device());
  require_inputs(is_floating(values.dtype()) && values.shape() == Shape{x.size(1)}, op,
                 "x [N, C, ...] and floats [C]", graph::types_of({x, values}));
  return cast(values, dtype);
}

/// The compiler stores a value that several kernels read. x less its mean is quicker to compute
/// again than to store in f32, so each use takes it behind a barrier of its own.
Tensor centered(const Tensor& x, const Tensor& mean) {
  return widen(x) - graph::make<Barrier>({mean});
}

/// x [..., C], gain [C], bias [C] → the result of x's type, the mean [C] and the variance [C].
struct BatchNorm final : graph::Op {
  explicit BatchNorm(float epsilon) : epsilon(epsilon) {}
  float epsilon;

  [[nodiscard]] std::string describe() const override {
    return concat("batch_norm(", graph::exact_text(epsilon), ')');
  }

  [[nodiscard]] Types infer(const Types& inputs) const override {
    return {inputs[0], inputs[1], inputs[1]};
  }

  [[nodiscard]] Tensors composite(const Tensors& inputs) const override {
    const Tensor& x = inputs[0];
    const Tensor center = mean(x, positions_of(x, 0));
    const Tensor spread = mean(square(centered(x, center)), positions_of(x, 0));
    const Tensor scale = inputs[1] * rsqrt(spread + epsilon);
    return {convert(centered(x, center) * scale + inputs[2], x.dtype()), center, spread};
  }

  // With c = x - mean and r = 1 / √(variance + ε): dx = gain · r · (g - mean(g) - c · r² · mean(g ·
  // c)).
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override {
    if (!is_first_order(cotangents)) return {};
    const Tensor& x = inputs[0];
    const Tensor g = widen(cotangents[0]);
    const Tensor dbias = sum(g, positions_of(x, 0));
    const Tensor alignment = sum(g * centered(x, outputs[1]), positions_of(x, 0));
    const std::int64_t count = element_count(with_last(x.shape(), 1));
    const Tensor r = rsqrt(outputs[2] + epsilon);
    const Tensor dgain = alignment * r;
    const Tensor offset = dbias / count;
    const Tensor slope = dgain * r / count;
    const Tensor scale = inputs[1] * r;
    return {(g - offset - centered(x, outputs[1]) * slope) * scale, dgain, dbias};
  }
};

}  // namespace

BatchNormed norm_by_batch(const Tensor& x, const Tensor& gain, const Tensor& bias, float epsilon) {
  constexpr std::string_view kOp = "batch_norm";
  require_channels(x, epsilon, kOp);
  require(x.count() > x.size(1), "batch_norm cannot take statistics from ", x.shape(),
          "; it needs more than one value for each channel.");
  const Tensors outputs =
      graph::apply(std::make_shared<BatchNorm>(epsilon),
                   {channels_last(x), per_channel(gain, 1, x, kOp), per_channel(bias, 0, x, kOp)});
  return {channels_first(outputs[0]), identity(outputs[1]), identity(outputs[2])};
}

}  // namespace ops

Tensor batch_norm(const Tensor& x, const Tensor& gain, const Tensor& bias,
                  const BatchNormOptions& options) {
  constexpr std::string_view kOp = "batch_norm";
  require(options.mean.defined() == options.variance.defined(),
          "batch_norm takes both a mean and a variance, or neither.");
  if (!options.mean.defined()) return ops::norm_by_batch(x, gain, bias, options.epsilon).result;
  ops::require_channels(x, options.epsilon, kOp);
  const Tensor scale = ops::per_channel(gain, 1, x, kOp) *
                       rsqrt(ops::per_channel(options.variance, 1, x, kOp) + options.epsilon);
  const Tensor centered =
      ops::widen(ops::channels_last(x)) - ops::per_channel(options.mean, 0, x, kOp);
  return ops::channels_first(
      ops::convert(centered * scale + ops::per_channel(bias, 0, x, kOp), x.dtype()));
}

// A group's mean is that of its channels' means, so the large sums run over whole rows of channels.
Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& gain, const Tensor& bias,
                  float epsilon) {
  constexpr std::string_view kOp = "group_norm";
  ops::require_channels(x, epsilon, kOp);
  require(groups >= 1 && x.size(1) % groups == 0, "group_norm cannot make ", groups,
          " groups of the ", x.size(1), " channels of ", x.shape(), '.');
  const std::int64_t size = x.size(1) / groups;
  const auto group_mean = [&](const Tensor& values) {
    const Tensor of_channels = mean(values, ops::positions_of(values, 1), true);
    const Tensor of_groups = mean(reshape(of_channels, {x.size(0), groups, size}), 2);
    return reshape(repeat(of_groups, size, 1), of_channels.shape());
  };
  const Tensor wide = ops::widen(ops::channels_last(x));
  const Tensor centered = wide - group_mean(wide);
  const Tensor scale =
      rsqrt(group_mean(square(centered)) + epsilon) * ops::per_channel(gain, 1, x, kOp);
  return ops::channels_first(
      ops::convert(centered * scale + ops::per_channel(bias, 0, x, kOp), x.dtype()));
}

}  // namespace weft
