#include <weft/nn.h>

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "nn/deviation.h"
#include "nn/low_rank.h"
#include "ops/common.h"
#include "ops/stray_ids.h"

namespace weft::nn {

namespace {

/// The input of a matrix and of its adapter. Narrowed once for both, it also has their gradients
/// meet as halves.
Tensor shared_operand(const Tensor& x) { return ops::mixed_operand(x); }

std::vector<Parameter> declare(const Parameters& parameters,
                               const std::vector<ParameterSpec>& specs, bool joined) {
  if (joined) return parameters.add_joined(specs);
  std::vector<Parameter> declared;
  declared.reserve(specs.size());
  for (const ParameterSpec& spec : specs) declared.push_back(parameters.add_joined({spec})[0]);
  return declared;
}

}  // namespace

Linear::Linear(const Parameters& parameters, std::int64_t in, std::int64_t out,
               const LinearOptions& options)
    : weight_(parameters.add_joined({{.name = "weight",
                                      .shape = {in, out},
                                      .transposed = options.layout == WeightLayout::OutIn,
                                      .deviation = deviation_of(options.deviation, in),
                                      .role = ParameterRole::LinearWeight}})[0]),
      bias_(options.bias ? parameters.add({.name = "bias", .shape = {out}}) : Variable()),
      update_(LowRankUpdate::declare(parameters, in, {{"", out}})) {
  require(weight_.spec.transposed || !weight_.block_type, "The parameter ", weight_.spec.name,
          " is held for training, so it cannot be quantised; hold it as f32.");
}

Tensor Linear::operator()(const Tensor& x) const {
  const Tensor input = update_ ? shared_operand(x) : x;
  const Tensor bias = bias_ ? bias_.value() : Tensor();
  Tensors result{weight_.spec.transposed ? weight_.whole().project(input, bias)
                                         : linear(input, weight_.variable.value(), bias)};
  if (update_) update_->add_to(result, input);
  return result[0];
}

Projections::Projections(const Parameters& parameters, std::int64_t in,
                         const std::vector<Output>& outputs, const ProjectionOptions& options) {
  std::vector<ParameterSpec> weights;
  std::vector<ParameterSpec> biases;
  for (const auto& [name, size] : outputs) {
    weights.push_back({.name = name + ".weight",
                       .shape = {size, in},
                       .deviation = deviation_of(options.deviation, in)});
    if (options.bias) biases.push_back({.name = name + ".bias", .shape = {size}});
  }
  weights_ = declare(parameters, weights, options.joined);
  biases_ = declare(parameters, biases, options.joined);
  for (const Parameter& bias : biases_) {
    if (!bias.variable) break;
    require(bias.whole().data().dtype() == biases_[0].whole().data().dtype(), "The bias ",
            bias.spec.name, " has another type than ", biases_[0].spec.name, "; hold both as f32.");
  }
  update_ = LowRankUpdate::declare(parameters, in, outputs);
}

Tensors Projections::operator()(const Tensor& x) const {
  const Tensor input = update_ ? shared_operand(x) : x;
  Tensors results;
  while (results.size() < weights_.size()) {
    const std::size_t first = results.size();
    std::vector<std::int64_t> sizes;
    for (const Parameter& weight : std::span(weights_).subspan(first)) {
      if (weight.variable == weights_[first].variable) sizes.push_back(weight.spec.shape[0]);
    }
    const Weight matrix = weights_[first].whole();
    Tensor bias;
    if (!biases_.empty()) {
      const std::int64_t row = biases_[first].first_row;
      bias = biases_[first].whole().rows(row, row + matrix.shape()[0]).data();
    }
    const Tensor product = matrix.project(input, bias);
    const Tensors parts = sizes.size() == 1 ? Tensors{product} : split(product, -1, sizes);
    results.insert(results.end(), parts.begin(), parts.end());
  }
  if (update_) update_->add_to(results, input);
  return results;
}

RmsNorm::RmsNorm(const Parameters& parameters, std::int64_t width, float epsilon)
    : gain_(parameters.add({.name = "weight", .shape = {width}, .mean = 1})), epsilon_(epsilon) {}

Tensor RmsNorm::operator()(const Tensor& x) const { return rms_norm(x, gain_.value(), epsilon_); }

LayerNorm::LayerNorm(const Parameters& parameters, std::int64_t width, float epsilon)
    : gain_(parameters.add({.name = "weight", .shape = {width}, .mean = 1})),
      bias_(parameters.add({.name = "bias", .shape = {width}})),
      epsilon_(epsilon) {}

Tensor LayerNorm::operator()(const Tensor& x) const {
  return layer_norm(x, gain_.value(), bias_.value(), epsilon_);
}

Embedding::Embedding(const Parameters& parameters, std::int64_t rows, std::int64_t width,
                     float deviation)
    : table_(parameters.add_joined(
          {{.name = "weight", .shape = {rows, width}, .deviation = deviation}})[0]) {}

Tensor Embedding::operator()(const Tensor& ids) const {
  return ops::without_stray_ids(table().take(ids), ids, table_.spec.shape[0], table_.spec.name);
}

Dropout Dropout::site(std::uint32_t index) const {
  if (rate == 0) return {};
  require(key.defined(), "Dropout needs a key; make one with random_key.");
  // As data rather than as a constant, the index lets all layers share their kernels.
  return {rate, fold_key(key, tensor(std::vector{index}, {}, key.device()))};
}

Tensor Dropout::operator()(const Tensor& x) const { return rate == 0 ? x : dropout(x, rate, key); }

}  // namespace weft::nn
