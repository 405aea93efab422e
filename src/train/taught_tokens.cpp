#include "train/taught_tokens.h"

#include <algorithm>
#include <cmath>

#include "data/pair_packing.h"
#include "eval/scorer.h"
#include "models/family.h"
#include "models/token_table.h"
#include "train/trained_model.h"

namespace weft::train {
namespace {

constexpr std::int64_t kProbedTokens = 1024;

bool trains_a_table(const RunSettings& settings, const ModelConfig& config) {
  nn::LoraConfig lora{.targets = settings.lora_targets.value_or(std::vector<std::string>())};
  if (settings.lora_whole)
    lora.targets.insert(lora.targets.end(), settings.lora_whole->begin(),
                        settings.lora_whole->end());
  const std::string_view embedding = models::family_of(config).facts().embedding;
  return models::adapts_table(lora, models::kHeadScope) ||
         models::adapts_table(lora, embedding.substr(0, embedding.rfind('.')));
}

}  // namespace

std::vector<std::int32_t> tokens_to_teach(Plan& plan, const Device& device) {
  const RunSettings& settings = plan.settings();
  if (trains_a_table(settings, plan.record.config)) return {};
  std::vector<std::int32_t> tokens = plan.data.special_targets;
  if (tokens.empty() || !plan.record.config.tied_head) return tokens;

  const LanguageModel& base = plan.loaded_base.emplace(
      LanguageModel::load(plan.base.string(), device, base_options(settings, plan.base)));
  if (base.config().vocabulary < settings.vocabulary) return tokens;
  data::Batch batch = plan.data.batch(
      1, std::clamp<std::int64_t>(kProbedTokens / settings.context, 1, plan.data.rows_per_epoch));
  if (settings.dpo_beta)
    batch = data::pack_pairs(batch, 0, batch.rows, batch.rows, settings.context);
  // The places in the prompts count too: after a bare label, no model expects the end of a turn.
  for (std::size_t i = 0; i + 1 < batch.ids.size(); ++i) {
    std::int32_t& next = batch.targets[i];
    if (next == data::Batch::kNoTarget) next = batch.ids[i + 1];
    if (!std::ranges::binary_search(tokens, next)) next = data::Batch::kNoTarget;
  }
  batch.targets.back() = data::Batch::kNoTarget;
  // A token that was never trained has about the probability 1 / V, or less. One that the base
  // knows has far more somewhere, and the square root of that lies well between the two.
  const double limit = std::log(static_cast<double>(settings.vocabulary)) / 2;
  for (const eval::TargetScore& score :
       eval::Scorer(base, {}, settings.precision).score(batch, 1)) {
    if (static_cast<double>(score.own.loss) < limit) std::erase(tokens, score.target);
  }
  return tokens;
}

}  // namespace weft::train
