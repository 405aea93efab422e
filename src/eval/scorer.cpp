#include "eval/scorer.h"

#include <algorithm>
#include <cmath>

#include "generate/inference.h"
#include "models/architecture.h"

namespace weft::eval {
namespace {

/// The most targets whose logits exist at once.
constexpr std::int64_t kTargetsAtOnce = 128;

Tensor stream_of(const LanguageModel& model, const data::DeviceBatch& batch,
                 std::optional<Precision> asked) {
  const PrecisionScope scope(inference::choose_precision(model, asked));
  const Tensor stream = model.architecture().stream(
      batch.ids,
      {.sequence_ids = batch.options.sequence_ids, .packed_positions = batch.options.positions});
  return flatten(stream, 0, 1);
}

/// Over the tokens that both models have.
Tensor kl_divergence(const Tensor& logits, const Tensor& reference) {
  const std::int64_t classes = std::min(logits.size(1), reference.size(1));
  const Tensor p = log_softmax(slice(logits, 1, 0, classes));
  const Tensor q = log_softmax(slice(reference, 1, 0, classes));
  return sum(exp(q) * (q - p), {1});
}

}  // namespace

Scorer::Scorer(const LanguageModel& model, const std::optional<LanguageModel>& reference,
               std::optional<Precision> precision)
    : device_(model.device()) {
  std::vector models{model};
  if (reference) models.push_back(*reference);
  streams_ = compile([models, precision](const Tensors& uploaded) {
    const data::DeviceBatch batch(uploaded);
    Tensors streams;
    for (const LanguageModel& own : models) streams.push_back(stream_of(own, batch, precision));
    return streams;
  });
  // Always in f32: the divergence of a quantised model is far below the rounding of a half.
  scores_ = compile([models](const Tensors& arguments) {
    const PrecisionScope scope(Precision::F32);
    Tensors logits;
    Tensors columns;
    for (const LanguageModel& own : models) {
      const Tensor rows = take_rows(arguments[2 + logits.size()], flatten(arguments[0]));
      logits.push_back(cast(own.architecture().logits(rows, own.config().vocabulary), DType::F32));
      columns.push_back(cross_entropy(logits.back(), flatten(arguments[1])));
      columns.push_back(cast(argmax(logits.back(), 1), DType::F32));  // Exact below 2^24.
    }
    if (logits.size() == 2) columns.push_back(kl_divergence(logits[0], logits[1]));
    return Tensors{stack(columns, 1)};
  });
}

std::vector<TargetScore> Scorer::score(const data::Batch& batch, std::int64_t rows) const {
  std::vector<TargetScore> scores;
  for (std::int64_t first = 0; first < batch.rows; first += rows) {
    Tensors uploaded = batch.upload(first, batch.rows, rows, device_);
    uploaded.resize(uploaded.size() / 2 *
                    2);  // Without the counted positions, whose number varies.
    const Tensors streams = streams_(uploaded);
    const auto all =
        std::span(batch.targets)
            .subspan(first * batch.context, std::min(rows, batch.rows - first) * batch.context);
    std::vector<std::int32_t> places;
    std::vector<std::int32_t> targets;
    for (std::int32_t place = 0; place < std::ssize(all); ++place) {
      if (all[place] != data::Batch::kNoTarget) {
        places.push_back(place);
        targets.push_back(all[place]);
      }
      if (places.empty() || (std::ssize(places) < kTargetsAtOnce && place + 1 < std::ssize(all)))
        continue;
      score_places(streams, places, targets, scores);
      places.clear();
      targets.clear();
    }
  }
  return scores;
}

void Scorer::score_places(const Tensors& streams, std::span<const std::int32_t> places,
                          std::span<const std::int32_t> targets,
                          std::vector<TargetScore>& scores) const {
  Tensors arguments{inference::padded_row(places, kTargetsAtOnce, 0, device_),
                    inference::padded_row(targets, kTargetsAtOnce, -1, device_)};
  arguments.insert(arguments.end(), streams.begin(), streams.end());
  const std::vector<float> table = scores_(arguments)[0].to_vector<float>();
  const std::size_t width = table.size() / kTargetsAtOnce;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const auto row = std::span(table).subspan(i * width, width);
    if (!std::ranges::all_of(row, [](float value) { return std::isfinite(value); }))
      inference::fail_not_finite();
    TargetScore& score =
        scores.emplace_back(TargetScore{targets[i], {row[0], static_cast<std::int32_t>(row[1])}});
    if (streams.size() == 1) continue;
    score.reference = {row[2], static_cast<std::int32_t>(row[3])};
    score.kl = row[4];
  }
}

}  // namespace weft::eval
