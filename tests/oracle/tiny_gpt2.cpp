#include "oracle/tiny_gpt2.h"

#include <cmath>

#include "base/fail.h"
#include "formats/safetensors.h"
#include "oracle/answers.h"
#include "support/files.h"

namespace weft::test {

Weight formula(const std::string& name, const Shape& shape) {
  double salt = 0;
  for (std::size_t i = 0; i < name.size(); ++i) salt += static_cast<double>(i + 1) * name[i];
  const bool is_norm =
      name.find("ln_") != std::string::npos || name.find("norm") != std::string::npos;
  const double centre = is_norm && name.ends_with("weight") ? 1 : 0;
  std::vector<float> values(element_count(shape));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto index = static_cast<double>(i);
    values[i] =
        static_cast<float>(centre + 0.4 * std::sin(salt + 0.37 * index + 0.11 * index * index));
  }
  return {name, shape, values};
}

ModelConfig tiny_config() {
  return {.layers = 2, .heads = 2, .width = 16, .context = 16, .vocabulary = 31};
}

std::vector<Weight> formula_weights(const ModelConfig& config) {
  const std::int64_t width = config.width;
  std::vector<Weight> weights{formula("transformer.wte.weight", {config.vocabulary, width}),
                              formula("transformer.wpe.weight", {config.context, width})};
  const auto add_layer = [&](const std::string& name, const Shape& shape) {
    weights.push_back(formula(concat("transformer.", name, ".weight"), shape));
    weights.push_back(formula(concat("transformer.", name, ".bias"), {shape.back()}));
  };
  for (std::int64_t i = 0; i < config.layers; ++i) {
    add_layer(concat("h.", i, ".ln_1"), {width});
    add_layer(concat("h.", i, ".attn.c_attn"), {width, 3 * width});
    add_layer(concat("h.", i, ".attn.c_proj"), {width, width});
    add_layer(concat("h.", i, ".ln_2"), {width});
    add_layer(concat("h.", i, ".mlp.c_fc"), {width, 4 * width});
    add_layer(concat("h.", i, ".mlp.c_proj"), {4 * width, width});
  }
  add_layer("ln_f", {width});
  return weights;
}

std::string safetensors_of(const std::vector<Weight>& weights) {
  std::vector<SafetensorsWriter::Entry> entries;
  entries.reserve(weights.size());
  for (const Weight& weight : weights) entries.push_back({weight.name, DType::F32, weight.shape});
  const TempFolder folder;
  SafetensorsWriter writer(folder / "weights", entries);
  for (const Weight& weight : weights) writer.write(std::as_bytes(std::span(weight.values)));
  writer.commit();
  return read_file(folder / "weights");
}

LanguageModel tiny_model(const Device& device, const ModelOptions& options,
                         const ModelConfig& config) {
  const std::string file = safetensors_of(formula_weights(config));
  return LanguageModel::from_memory(config, bytes_of(file), device, options);
}

Ids tiny_tokens(int count, int salt) {
  Ids ids(count);
  for (int i = 0; i < count; ++i) ids[i] = (salt + 3 * i + i * i * (salt + 1) / 5) % 31;
  return ids;
}

Tensor row(const Ids& ids, const Device& device) {
  return tensor(ids, {1, std::ssize(ids)}, device);
}

std::vector<double> tiny_answer(std::string_view key) {
  return answers("tiny_gpt2").get<std::vector<double>>(key);
}

}  // namespace weft::test
