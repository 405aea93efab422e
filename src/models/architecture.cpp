#include "models/architecture.h"

#include "models/family.h"

namespace weft::models {

Tensor Pass::positions(const Tensor& ids) const {
  if (packed_positions.defined()) return packed_positions;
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
  return family_of(config).build(config, parameters, for_training);
}

std::vector<nn::ParameterSpec> parameter_specs(const ModelConfig& config) {
  const auto parameters = nn::Parameters::without_values();
  std::ignore = build(config, parameters, false);
  std::vector<nn::ParameterSpec> specs;
  for (const nn::Parameter& parameter : parameters.list()) specs.push_back(parameter.spec);
  return specs;
}

}  // namespace weft::models
