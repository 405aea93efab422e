// An input is config.json, generation_config.json and adapter_config.json. The weights are fixed.

#include <map>

#include "formats/adapter_folder.h"
#include "fuzz/fuzz.h"
#include "fuzz/tiny_model.h"
#include "models/config_file.h"
#include "support/files.h"

namespace weft::fuzz {
namespace {

struct SavedModel {
  std::string configs;
  std::string weights;
  std::string adapter;
};

SavedModel save(const ModelConfig& config) {
  const test::TempFolder folder;
  const LanguageModel model = LanguageModel::random(config, 1, Device::open("cpu"));
  model.save(folder.path().string());
  model.with_lora({.rank = 1}).save(folder.path().string());
  return {join({config.to_json(), models::generation_json(config).dump(),
                read_file(folder / kAdapterConfig)}),
          read_file(folder / "model.safetensors"), read_file(folder / kAdapterWeights)};
}

const std::map<std::string, SavedModel>& by_architecture() {
  static const auto all = [] {
    std::map<std::string, SavedModel> saved;
    for (const ModelConfig& config : tiny_configs()) saved[config.architecture] = save(config);
    return saved;
  }();
  return all;
}

std::vector<std::string> seeds() {
  std::vector<std::string> inputs;
  for (const auto& [architecture, saved] : by_architecture()) inputs.push_back(saved.configs);
  return inputs;
}

void read(std::string_view input) {
  const std::vector<std::string_view> parts = split(input, 3);
  scratch_file("config.json", parts[0]);
  if (!parts[1].empty()) scratch_file("generation_config.json", parts[1]);
  const ModelConfig config = models::read_config(scratch_folder());
  expect(ModelConfig::from_json(config.to_json()).parameter_count() == config.parameter_count(),
         "a model keeps its size through saving");

  const SavedModel& saved = by_architecture().at(config.architecture);
  const LanguageModel model =
      load_on_cpu({config, Safetensors::from_memory(bytes_of(saved.weights))});
  score_some_ids(parts[2].empty() ? model : model.with_adapter(parts[2], bytes_of(saved.adapter)));
}

const Parser parser("config", seeds, read);

}  // namespace
}  // namespace weft::fuzz
