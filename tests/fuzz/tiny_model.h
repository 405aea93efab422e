#pragma once

#include <weft/weft.h>

#include <string>
#include <vector>

#include "fuzz/fuzz.h"
#include "models/config_file.h"
#include "models/model_file.h"
#include "models/weights.h"
#include "oracle/families.h"

// What the fuzzers of GGUF and of configs share.

namespace weft::fuzz {

/// Every architecture and kind of RoPE, each as small as it can be.
inline std::vector<ModelConfig> tiny_configs() {
  std::vector<ModelConfig> configs;
  const auto add = [&](const std::string& architecture) -> ModelConfig& {
    return configs.emplace_back(ModelConfig{.architecture = architecture,
                                            .layers = 1,
                                            .heads = 2,
                                            .width = 8,
                                            .hidden = 4,
                                            .context = 8,
                                            .vocabulary = 4,
                                            .bos_id = 0,
                                            .eos_ids = {1, 2}});
  };
  using enum RopeConfig::Scaling;
  add("gpt2").sampling = {.temperature = 0.5F, .top_k = 2, .min_p = 0.1F};
  add("llama").rope = {.scaling = Llama3, .factor = 8, .original_context = 4};
  add("mistral").window = 2;
  add("qwen2").rope = {.scaling = Yarn, .factor = 2, .original_context = 4};
  add("qwen3").rope.divisors = {1, 3};
  for (const std::string& name : test::family_names()) {
    ModelConfig& config = configs.emplace_back(models::read_config(test::family_path(name)));
    config.head_size = config.head_width();
    config.width = 8;
    config.hidden = config.vocabulary = 4;
  }
  return configs;
}

inline LanguageModel load_on_cpu(const models::ModelFile& file) {
  static const Device cpu = Device::open("cpu", {.threads = 1});
  return models::load_model(file, cpu, {});
}

inline void score_some_ids(const LanguageModel& model) {
  const auto last = static_cast<std::int32_t>(model.config().vocabulary - 1);
  const Tensor logits = model.logits(tensor(std::vector{0, last, 0}, {1, 3}, model.device()));
  expect(std::ssize(logits.to_vector<float>()) == 3 * model.config().vocabulary,
         "each id gets a logit for every token");
}

}  // namespace weft::fuzz
