#pragma once

#include <weft/language_model.h>
#include <weft/transforms.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "data/batch.h"

namespace weft::eval {

/// What a model made of one target.
struct Prediction {
  float loss = 0;        ///< -ln p.
  std::int32_t top = 0;  ///< The token that it found likeliest.
};

struct TargetScore {
  std::int32_t target = 0;
  Prediction own{};
  Prediction reference{};  ///< This and the next need a reference model.
  float kl = 0;            ///< Σ q · ln(q / p), where q is the reference's distribution.
};

/// Scores each target of batches, by one model or by two side by side.
class Scorer {
 public:
  Scorer(const LanguageModel& model, const std::optional<LanguageModel>& reference,
         std::optional<Precision> precision);

  /// Passes `rows` rows through the models at once. The scores are in the order of the targets.
  [[nodiscard]] std::vector<TargetScore> score(const data::Batch& batch, std::int64_t rows) const;

 private:
  void score_places(const Tensors& streams, std::span<const std::int32_t> places,
                    std::span<const std::int32_t> targets, std::vector<TargetScore>& scores) const;

  Device device_;
  Compiled streams_;  ///< A `DeviceBatch` → each model's stream [B · T, C].
  Compiled scores_;   ///< Places, targets and those streams → the columns of `TargetScore`.
};

}  // namespace weft::eval
