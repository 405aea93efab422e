#include <weft/nn.h>

#include "base/fail.h"

namespace weft::nn {

Linear::Linear(const Parameters& parameters, std::int64_t in, std::int64_t out,
               const LinearOptions& options)
    : weight_(parameters.add({.name = "weight",
                              .shape = {in, out},
                              .transposed = options.layout == WeightLayout::OutIn,
                              .deviation = options.deviation})),
      bias_(options.bias ? parameters.add({.name = "bias", .shape = {out}}) : Variable()),
      layout_(options.layout) {}

Tensor Linear::operator()(const Tensor& x) const {
  const Tensor weight = weight_.value();
  return linear(x, layout_ == WeightLayout::OutIn ? transpose(weight) : weight,
                bias_ ? bias_.value() : Tensor());
}

LayerNorm::LayerNorm(const Parameters& parameters, std::int64_t width, float epsilon)
    : gain_(parameters.add({.name = "weight", .shape = {width}, .mean = 1})),
      bias_(parameters.add({.name = "bias", .shape = {width}})),
      epsilon_(epsilon) {}

Tensor LayerNorm::operator()(const Tensor& x) const {
  return layer_norm(x, gain_.value(), bias_.value(), epsilon_);
}

Embedding::Embedding(const Parameters& parameters, std::int64_t rows, std::int64_t width,
                     float deviation)
    : table_(parameters.add({.name = "weight", .shape = {rows, width}, .deviation = deviation})) {}

Tensor Embedding::operator()(const Tensor& ids) const { return take_rows(table(), ids); }

Dropout Dropout::site(std::uint32_t index) const {
  if (rate == 0) return {};
  require(static_cast<bool>(key), "Dropout needs a key; make one with random_key.");
  // As data rather than as a constant, the index lets all layers share their kernels.
  return {rate, fold_key(key, tensor(std::vector{index}, {}, key.device()))};
}

Tensor Dropout::operator()(const Tensor& x) const { return rate == 0 ? x : dropout(x, rate, key); }

}  // namespace weft::nn
