#pragma once

#include <weft/train.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace weft::train {

/// `TrainSettings` once the recipe, the data and the device have decided what was left out. What is
/// still optional is what a run may do without, and the two settings of a `Fit`, which are chosen
/// when the model is built.
struct RunSettings {
  std::optional<std::string> preset{};
  std::optional<std::string> model{};
  std::optional<std::string> tokenizer{};
  std::int64_t layers{};
  std::int64_t heads{};
  std::int64_t width{};
  std::int64_t vocabulary{};
  std::int64_t context{};
  std::optional<std::vector<std::string>> freeze{};
  std::optional<std::int64_t> lora{};
  std::optional<double> lora_alpha{};
  std::optional<std::vector<std::string>> lora_targets{};
  std::optional<std::vector<std::int32_t>> lora_tokens{};
  std::optional<double> lora_dropout{};
  std::optional<std::vector<std::string>> lora_whole{};
  std::optional<double> dpo_beta{};
  std::optional<std::string> type{};
  std::vector<std::string> data{};
  std::optional<std::vector<std::string>> val_data{};
  std::optional<double> val_fraction{};
  std::optional<std::vector<std::string>> roles{};
  std::optional<std::vector<std::string>> columns{};
  std::optional<std::string> encoding{};
  std::int64_t steps{};
  std::optional<double> epochs{};
  double time_limit{};
  std::int64_t early_stop{};
  std::int64_t batch{};
  std::optional<std::int64_t> micro_batch{};
  std::optional<bool> recompute{};
  Precision precision{};
  TrainOptimizer optimizer{};
  double lr{};
  double min_lr{};
  optim::Schedule::Kind schedule{};
  std::int64_t warmup{};
  std::vector<double> betas{};
  double weight_decay{};
  double clip{};
  double dropout{};
  std::uint64_t seed{};
  std::int64_t eval_every{};
  std::int64_t save_every{};
  std::int64_t sample_every{};
};

}  // namespace weft::train
