#include <weft/nn/convolution.h>

#include "base/fail.h"
#include "graph/scope.h"
#include "nn/deviation.h"
#include "ops/channel_norm.h"
#include "ops/common.h"
#include "ops/pooling.h"

namespace weft::nn {
namespace {

/// The axes of positions that a layer takes `x` to have.
int axes_of(const Tensor& x) { return x.rank() == 3 ? 1 : 2; }

/// The value of `x` without the graph behind it.
Tensor detached(const Tensor& x) {
  std::vector<std::byte> bytes(graph::bytes_of(graph::type_of(x)));
  x.read(bytes);
  return from_bytes(bytes, x.shape(), x.dtype(), x.device());
}

}  // namespace

Conv::Conv(const Parameters& parameters, std::int64_t in, std::int64_t out, const Shape& window,
           const ConvLayerOptions& options, Direction direction)
    : options_{options.stride, options.padding, options.dilation, options.groups,
               options.output_padding},
      direction_(direction) {
  const std::int64_t groups = options.groups;
  require(groups >= 1 && in % groups == 0 && out % groups == 0, "A convolution cannot make ",
          groups, " groups of ", in, " and of ", out, " channels; the groups must divide both.");
  Shape shape = direction == Direction::Forward ? Shape{out, in / groups} : Shape{in, out / groups};
  shape.insert(shape.end(), window.begin(), window.end());
  weight_ = parameters.add(
      {.name = "weight",
       .shape = shape,
       .deviation = deviation_of(options.deviation, in / groups * element_count(window))});
  if (options.bias) bias_ = parameters.add({.name = "bias", .shape = {out}});
}

Tensor Conv::operator()(const Tensor& x) const {
  const Tensor weight = weight_.value();
  const Tensor bias = bias_ ? bias_.value() : Tensor();
  if (direction_ == Direction::Forward) {
    return weight.rank() == 3 ? conv1d(x, weight, bias, options_)
                              : conv2d(x, weight, bias, options_);
  }
  return weight.rank() == 3 ? conv_transpose1d(x, weight, bias, options_)
                            : conv_transpose2d(x, weight, bias, options_);
}

BatchNorm::BatchNorm(const Parameters& parameters, std::int64_t channels,
                     const BatchNormLayerOptions& options)
    : gain_(parameters.add({.name = "weight", .shape = {channels}, .mean = 1})),
      bias_(parameters.add({.name = "bias", .shape = {channels}})),
      mean_(parameters.add(
          {.name = "running_mean", .shape = {channels}, .role = ParameterRole::Buffer})),
      variance_(parameters.add(
          {.name = "running_var", .shape = {channels}, .mean = 1, .role = ParameterRole::Buffer})),
      options_(options) {
  require(options.momentum >= 0 && options.momentum <= 1,
          "The momentum of a batch norm must be from 0 to 1, not ", options.momentum, '.');
}

Tensor BatchNorm::operator()(const Tensor& x, Mode mode) const {
  if (mode == Mode::Inference)
    return batch_norm(x, gain_, bias_, {mean_, variance_, options_.epsilon});
  const auto [result, mean, variance] = ops::norm_by_batch(x, gain_, bias_, options_.epsilon);
  const auto count = static_cast<double>(x.count()) / static_cast<double>(x.size(1));
  const Tensor is_sound = is_finite(variance);
  const auto moved = [&](const Tensor& running, const Tensor& own) {
    return stop_gradient(cast(
        where(is_sound, running + (own - running) * options_.momentum, running), running.dtype()));
  };
  Tensors running{moved(mean_, mean), moved(variance_, variance * (count / (count - 1)))};
  // Outside a compiled function, statistics that nobody reads would keep the graph of every batch.
  if (!graph::Scope::outermost(graph::Scope::Kind::Trace)) {
    evaluate({result, running[0], running[1]});
    for (Tensor& statistic : running) statistic = detached(statistic);
  }
  mean_.assign(running[0]);
  variance_.assign(running[1]);
  return result;
}

GroupNorm::GroupNorm(const Parameters& parameters, std::int64_t groups, std::int64_t channels,
                     float epsilon)
    : gain_(parameters.add({.name = "weight", .shape = {channels}, .mean = 1})),
      bias_(parameters.add({.name = "bias", .shape = {channels}})),
      groups_(groups),
      epsilon_(epsilon) {}

Tensor GroupNorm::operator()(const Tensor& x) const {
  return group_norm(x, groups_, gain_, bias_, epsilon_);
}

Tensor MaxPool::operator()(const Tensor& x) const {
  return ops::pool(ops::Pooling::Max, axes_of(x), x, size, options);
}

Tensor AvgPool::operator()(const Tensor& x) const {
  return ops::pool(ops::Pooling::Mean, axes_of(x), x, size, options);
}

Tensor AdaptiveMaxPool::operator()(const Tensor& x) const {
  return ops::pool_adaptively(ops::Pooling::Max, axes_of(x), x, extents);
}

Tensor AdaptiveAvgPool::operator()(const Tensor& x) const {
  return ops::pool_adaptively(ops::Pooling::Mean, axes_of(x), x, extents);
}

}  // namespace weft::nn
