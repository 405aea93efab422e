#include <weft/generate.h>
#include <weft/transforms.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "generate/inference.h"
#include "models/architecture.h"

namespace weft {
namespace {

using inference::padded_row;

/// The most rows whose logits exist at once.
constexpr std::int64_t kRowsAtOnce = 256;

/// Scores windows of one length; a shorter one is padded, which causal attention never sees.
class WindowScorer {
 public:
  WindowScorer(const LanguageModel& model, std::int64_t length, std::int64_t longest,
               Precision precision, ops::Leeway leeway)
      : device_(model.device()), length_(length), rows_(std::min(length, kRowsAtOnce)) {
    stream_ = compile([model, length, longest, precision, leeway](const Tensors& ids) {
      const PrecisionScope scope(precision);
      const ops::LeewayScope allowed(leeway);
      return Tensors{
          reshape(model.architecture().stream(ids[0], {.context = longest}), {length, -1})};
    });
    // Always in f32: GPT-2's logits lie near -100, where f16 steps by 1/16.
    losses_ = compile([model](const Tensors& arguments) {
      const PrecisionScope scope(Precision::F32);
      const Tensor rows = take_rows(arguments[0], arguments[1]);
      const Tensor logits = model.architecture().logits(rows, model.config().vocabulary);
      return Tensors{cross_entropy(logits, arguments[2])};
    });
  }

  /// Appends ln p of `window[skip + 1]` and of each token after it.
  void score(std::span<const std::int32_t> window, std::int64_t skip,
             std::vector<float>& logprobs) const {
    const std::int64_t inputs = std::ssize(window) - 1;
    const Tensor stream = stream_({padded_row(window.first(inputs), length_, 0, device_)})[0];
    for (std::int64_t first = skip; first < inputs; first += rows_) {
      const std::int64_t count = std::min(rows_, inputs - first);
      std::vector<std::int32_t> rows(count);
      std::iota(rows.begin(), rows.end(), static_cast<std::int32_t>(first));
      const Tensor losses =
          losses_({stream, padded_row(rows, rows_, 0, device_),
                   padded_row(window.subspan(first + 1, count), rows_, -1, device_)})[0];
      const std::vector<float> values = losses.to_vector<float>();
      for (const float loss : std::span(values).first(count)) {
        if (!std::isfinite(loss)) inference::fail_not_finite();
        logprobs.push_back(-loss);
      }
    }
  }

 private:
  Device device_;
  std::int64_t length_;
  std::int64_t rows_;
  Compiled stream_;  ///< ids [1, length] → [length, C].
  Compiled losses_;  ///< A stream, and which rows with which targets [1, rows] → [1, rows].
};

}  // namespace

Scores score(const LanguageModel& model, std::span<const std::int32_t> ids,
             const ScoreOptions& options) {
  const std::int64_t context = inference::choose_context(model, options.context);
  const std::int64_t stride = options.stride == 0 ? context : options.stride;
  require(stride > 0 && stride <= context, "The stride must be from 1 to the context of ", context,
          ", not ", stride, '.');
  require(ids.size() >= 2, "Scoring needs at least 2 tokens, not ", ids.size(),
          ", since the first has nothing before it; give a longer text.");
  inference::require_known_ids(ids, model);

  const std::int64_t total = std::ssize(ids) - 1;
  const WindowScorer scorer(model, inference::bucket(total, context, model.device()),
                            std::min(total, context),
                            inference::choose_precision(model, options.precision),
                            inference::choose_leeway(model, options.precision));
  Scores scores;
  std::vector<float>& logprobs = scores.logprobs;
  for (std::int64_t start = 0; std::ssize(logprobs) < total; start += stride) {
    const std::int64_t inputs = std::min(context, total - start);
    scorer.score(ids.subspan(start, inputs + 1), std::ssize(logprobs) - start, logprobs);
    if (options.progress) options.progress(std::ssize(logprobs), total);
  }
  scores.loss =
      -std::accumulate(logprobs.begin(), logprobs.end(), 0.0) / static_cast<double>(total);
  scores.perplexity = std::exp(scores.loss);
  return scores;
}

}  // namespace weft
