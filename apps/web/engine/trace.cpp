#include "trace.h"

#include <weft/ops.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

#include "base/fail.h"
#include "generate/inference.h"
#include "host.h"

namespace weft::web {
namespace {

constexpr std::int64_t kMostCandidates = 100;
constexpr std::int64_t kMostTokens = 512;

/// What the model expects after one token.
class Expectation {
 public:
  explicit Expectation(std::span<const float> logits) : logits_(logits) {
    const float peak = std::ranges::max(logits);
    double sum = 0;
    for (const float logit : logits) sum += static_cast<double>(std::exp(logit - peak));
    log_sum_ = static_cast<double>(peak) + std::log(sum);
    if (!std::isfinite(log_sum_)) inference::fail_not_finite();
  }

  [[nodiscard]] double logprob(std::int32_t id) const {
    return static_cast<double>(logits_[id]) - log_sum_;
  }

  [[nodiscard]] Json candidates(std::int64_t count, const Tokenizer& tokenizer) const {
    std::vector<std::int32_t> ids(std::min<std::size_t>(logits_.size(), tokenizer.size()));
    std::iota(ids.begin(), ids.end(), 0);
    const auto end = ids.begin() + std::min(static_cast<std::ptrdiff_t>(count), std::ssize(ids));
    std::partial_sort(ids.begin(), end, ids.end(),
                      [&](std::int32_t a, std::int32_t b) { return logits_[a] > logits_[b]; });
    Json list = Json::array();
    for (const std::int32_t id : std::span(ids.begin(), end)) {
      list.push(Json::object(
          {{"id", id}, {"text", tokenizer.token(id)}, {"probability", std::exp(logprob(id))}}));
    }
    return list;
  }

 private:
  std::span<const float> logits_;
  double log_sum_ = 0;
};

/// Together they spell the text, without what the tokenizer has put before it.
std::vector<std::string> texts_of(std::span<const std::int32_t> ids, const Tokenizer& tokenizer) {
  const std::size_t first = tokenizer.adds_begin_of_text() ? 1 : 0;
  std::vector<std::string> texts(ids.size());
  TextStream stream(tokenizer);
  for (std::size_t i = first; i < ids.size(); ++i) {
    texts[i] = stream.push(ids[i]);
    const bool has_added_space =
        i == first && tokenizer.decode(ids.subspan(i, 1)).size() < tokenizer.token(ids[i]).size();
    if (has_added_space) texts[i].erase(0, 1);
  }
  return texts;
}

/// Attaches the first `count` rows and columns of each head of `padded` [1, heads, P, P].
void attach_attention(const Tensor& padded, std::size_t count) {
  const auto side = static_cast<std::size_t>(padded.size(3));
  const std::vector<float> values = padded.to_vector<float>();
  std::vector<float> maps;
  for (std::size_t row = 0; row < values.size() / side; ++row) {
    if (row % side >= count) continue;
    const auto weights = std::span(values).subspan(row * side, count);
    maps.insert(maps.end(), weights.begin(), weights.end());
  }
  attach(maps);
}

}  // namespace

Json trace(const LoadedModel& loaded, const Json& parameters) {
  const auto count = parameters.get<std::int64_t>("candidates", 8);
  const auto most = parameters.get<std::int64_t>("maxTokens", 128);
  require(count >= 0 && count <= kMostCandidates, "candidates must be from 0 to ", kMostCandidates,
          ", not ", count, '.');
  require(most >= 1 && most <= kMostTokens, "maxTokens must be from 1 to ", kMostTokens, ", not ",
          most, '.');
  const LanguageModel& model = loaded.model();
  const Tokenizer& tokenizer = loaded.tokenizer();
  std::vector<std::int32_t> ids =
      tokenizer.encode_prompt(parameters.get<std::string_view>("text"), SpecialTokens::Parse);
  require(!ids.empty(), "There is nothing to look at; give some text.");
  const std::int64_t limit = std::min(most, loaded.inference_options().context);
  const bool truncated = std::ssize(ids) > limit;
  if (truncated) ids.resize(static_cast<std::size_t>(limit));
  inference::require_known_ids(ids, model);

  // Causal attention never sees the padding, which lets texts of many lengths share their shaders.
  const std::int64_t padded = inference::bucket(std::ssize(ids), limit, model.device());
  const Activations inside =
      model.look_inside(inference::padded_row(ids, padded, 0, model.device()));
  Tensors maps = inside.attention;
  // A block that does not attend shows an empty map.
  for (Tensor& layer : maps) {
    if (!layer.defined())
      layer = zeros({1, model.config().heads, padded, padded}, DType::F32, model.device());
  }
  Tensors wanted = maps;
  wanted.push_back(model.logits_from_hidden(inside.hidden.back()));
  evaluate(wanted);
  for (const Tensor& layer : maps) attach_attention(layer, ids.size());

  const std::vector<float> logits = wanted.back().to_vector<float>();
  const auto classes = static_cast<std::size_t>(model.config().vocabulary);
  const std::vector<std::string> texts = texts_of(ids, tokenizer);
  Json tokens = Json::array();
  Json surprisal;
  Json candidates = Json::array();
  for (std::size_t i = 0; i < ids.size(); ++i) {
    tokens.push(Json::object({{"id", ids[i]},
                              {"text", texts[i]},
                              {"surprisal", surprisal},
                              {"candidates", candidates}}));
    const Expectation next(std::span(logits).subspan(i * classes, classes));
    candidates = next.candidates(count, tokenizer);
    if (i + 1 < ids.size()) surprisal = -next.logprob(ids[i + 1]) / std::numbers::ln2;
  }
  return Json::object({{"tokens", tokens},
                       {"next", candidates},
                       {"truncated", truncated},
                       {"layers", model.config().layers},
                       {"heads", model.config().heads}});
}

}  // namespace weft::web
