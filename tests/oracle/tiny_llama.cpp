#include "oracle/tiny_llama.h"

#include "models/architecture.h"
#include "oracle/answers.h"
#include "support/files.h"

namespace weft::test {

ModelConfig llama_config(std::string_view name) {
  return ModelConfig::from_json(answers("tiny_llama").at(name).at("config").dump());
}

// A value depends on its tensor's name, so a name that transformers does not use would show.
std::vector<Weight> llama_weights(const ModelConfig& config) {
  std::vector<Weight> weights;
  for (const nn::ParameterSpec& spec : models::parameter_specs(config)) {
    weights.push_back(formula(spec.name, spec.shape));
  }
  return weights;
}

LanguageModel tiny_llama(const ModelConfig& config, const Device& device,
                         const ModelOptions& options) {
  const std::string file = safetensors_of(llama_weights(config));
  return LanguageModel::from_memory(config, bytes_of(file), device, options);
}

Ids llama_text() { return tiny_tokens(300, 3); }

Tensor stored_places(const LanguageModel& model) {
  const Tensor logits = reshape(model.logits(row(llama_text(), model.device())), {300, 31});
  return take_rows(logits, tensor(Ids{0, 7, 299}, {3}, model.device()));
}

std::vector<double> llama_logits(std::string_view name) {
  return answers("tiny_llama").at(name).get<std::vector<double>>("logits");
}

}  // namespace weft::test
