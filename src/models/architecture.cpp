#include "models/architecture.h"

#include "models/gpt2.h"
#include "models/llama.h"

namespace weft::models {

Tensor Pass::positions(const Tensor& ids) const {
  if (packed_positions) return packed_positions;
  const std::int64_t tokens = ids.size(1);
  if (cache == nullptr) return reshape(arange(tokens, DType::I32, ids.device()), {1, tokens});
  const Tensor first = slice(layout.spans, 1, 0, 1);
  return tokens == 1 ? first : first + arange(tokens, DType::I32, first.device());
}

Tensor Architecture::logits(const Tensor& stream, std::int64_t classes) const {
  return classifier().logits(normalize(stream), classes);
}

std::unique_ptr<Architecture> build(const ModelConfig& config, const nn::Parameters& parameters,
                                    bool for_training) {
  config.validate();
  if (config.architecture != "gpt2") return llama(config, parameters, !for_training);
  return gpt2(config, parameters, for_training ? nn::WeightLayout::InOut : nn::WeightLayout::OutIn);
}

std::vector<nn::ParameterSpec> parameter_specs(const ModelConfig& config) {
  const Device device = Device::open("cpu");
  std::vector<nn::ParameterSpec> specs;
  const nn::Parameters parameters([&](const nn::ParameterSpec& spec) {
    specs.push_back(spec);
    return zeros(spec.held_shape(), DType::F32, device);
  });
  // Joining would compute the zeros, and changes no spec.
  (void)build(config, parameters, config.architecture != "gpt2");
  return specs;
}

bool may_skip(const ModelConfig& config, std::string_view tensor) {
  return config.architecture == "gpt2" ? gpt2_may_skip(tensor) : llama_may_skip(tensor);
}

}  // namespace weft::models
