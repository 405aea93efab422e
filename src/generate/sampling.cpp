#include "generate/sampling.h"

#include <weft/ops.h>

#include <algorithm>

namespace weft::inference {
namespace {

/// A lower temperature would only risk overflowing the logits that it divides.
constexpr float kGreedyBelow = 1e-6F;
/// The device knows this many tokens that end a text. At any other, the host ends it a little
/// later.
constexpr std::int64_t kMostEnds = 4;

constexpr float kInPrompt = 1;
constexpr float kInReply = 2;

Tensor column(const Tensor& x, std::int64_t i) { return slice(x, 1, i, i + 1); }

Tensor first_columns(const Tensor& x, std::int64_t count) {
  return count == x.size(1) ? x : slice(x, 1, 0, count);
}

template <class T>
Tensor one_row(const std::vector<T>& values, const Device& device) {
  return tensor(values, {1, std::ssize(values)}, device);
}

Tensor adjusted(const Tensor& logits, const RowState& state) {
  const Tensor repeat = where(state.seen > 0, column(state.penalties, 0), 1);
  return where(logits > 0, logits / repeat, logits * repeat) +
         state.offsets * column(state.penalties, 3);
}

/// Notes in `state` that the reply of each row now has the token `drawn` [rows, 1].
void remember(const Tensor& drawn, RowState& state) {
  const Tensor is_drawn = equal(arange(state.seen.size(1), DType::I32, drawn.device()), drawn);
  const Tensor presence = where(state.seen < kInReply, column(state.penalties, 1), 0);
  state.offsets = state.offsets - where(is_drawn, presence + column(state.penalties, 2), 0);
  state.seen = where(is_drawn, kInReply, state.seen);
}

}  // namespace

Extras Extras::of(const GenerateOptions& options) {
  return {.adjusts = options.repeat_penalty != 1 || options.presence_penalty != 0 ||
                     options.frequency_penalty != 0 || !options.logit_bias.empty(),
          .predicts = options.logprobs};
}

RowState RowState::idle(std::int64_t rows, std::int64_t classes, const Device& device) {
  const auto field = [&]<class T>(std::int64_t width, T value) {
    return tensor(std::vector(rows * width, value), {rows, width}, device);
  };
  // The two tables are lazy, and so take no memory until a step needs them.
  return {field(2, 0),
          field(2, 0),
          field(2, 0),
          field(2, 0U),
          field(4, 0.0F),
          field(kMostEnds, -1),
          field(4, 1.0F),
          zeros({rows, classes}, DType::F32, device),
          zeros({rows, classes}, DType::F32, device)};
}

RowState RowState::first(std::span<const std::int32_t> prompt, const GenerateOptions& options,
                         std::vector<std::int32_t> eos_ids, std::int64_t classes,
                         const Device& device) {
  const bool adjusts = Extras::of(options).adjusts;
  const float temperature = options.temperature < kGreedyBelow ? 0 : options.temperature;
  const auto top_k = static_cast<float>(options.top_k < classes ? options.top_k : 0);
  eos_ids.resize(kMostEnds, -1);
  RowState state{
      .span = one_row<std::int32_t>({static_cast<std::int32_t>(prompt.size() - 1), 1}, device),
      .live = one_row<std::int32_t>({1, 1}, device),
      .token = one_row<std::int32_t>({prompt.back(), prompt.back()}, device),
      .key = random_key(options.seed, device),
      .settings = one_row<float>({temperature, top_k, options.top_p, options.min_p}, device),
      .ends = one_row(eos_ids, device),
      .penalties = one_row<float>({options.repeat_penalty, options.presence_penalty,
                                   options.frequency_penalty, adjusts ? 1.0F : 0.0F},
                                  device)};
  if (!adjusts) return state;

  std::vector<float> seen(classes);
  for (const std::int32_t id : prompt) {
    if (id < classes) seen[id] = kInPrompt;
  }
  std::vector<float> offsets(classes);
  for (const auto& [id, bias] : options.logit_bias) offsets[id] = bias;
  state.seen = one_row(seen, device);
  state.offsets = one_row(offsets, device);
  return state;
}

RowState RowState::from(const Tensors& fields) {
  Tensors all = fields;
  all.resize(field_count(true));
  return {all[0], all[1], all[2], all[3], all[4], all[5], all[6], all[7], all[8]};
}

Tensors RowState::fields() const {
  Tensors all{span, live, token, key, settings, ends, penalties, seen, offsets};
  all.resize(field_count(static_cast<bool>(seen)));
  return all;
}

Tensor draw(Tensor logits, RowState& state, std::int64_t classes) {
  const std::int64_t rows = logits.size(0);
  logits = first_columns(logits, classes);
  if (state.seen) logits = adjusted(logits, state);
  const Tensor drawn =
      reshape(sample(logits, state.settings, reshape(column(state.key, 0), {rows})), {rows, 1});
  if (state.seen) remember(drawn, state);

  // A NaN in the stream reaches every logit, so one of them tells.
  Tensor token = where(is_finite(broadcast_to(column(logits, 0), {rows, 2})), drawn, -1);
  for (std::int64_t i = 0; i < kMostEnds; ++i) {
    state.live = where(equal(token, column(state.ends, i)), 0, state.live);
  }
  // (position, length) becomes (position + 1, 1), or (position, 0) once the text has ended.
  const Tensor is_position = equal(arange(2, DType::I32, logits.device()), 0);
  state.span = where(is_position, state.span, 0) + state.live;
  state.token = token * state.live;
  state.key = fold_key(state.key, state.span);
  return token;
}

std::vector<std::int32_t> read_tokens(const Tensor& drawn) {
  const std::vector<std::int32_t> both_lanes = drawn.to_vector<std::int32_t>();
  std::vector<std::int32_t> tokens;
  for (std::size_t i = 0; i < both_lanes.size(); i += 2) tokens.push_back(both_lanes[i]);
  return tokens;
}

// The actual token goes in the first column, and the alternatives after it.
Tensors predict(const Tensor& logits, const Tensor& actual, std::int64_t classes) {
  const Sorted best =
      top_k(first_columns(logits, classes), std::min(GenerateOptions::kMostAlternatives, classes));
  const Tensor peak = classes == logits.size(1) ? column(best.values, 0) : max(logits, {1}, true);
  const Tensor log_total = log(sum(exp(logits - peak), {1}, true));
  const Tensor chosen = concatenate({gather(logits, 1, actual), best.values}, 1);
  return {concatenate({actual, best.indices}, 1), chosen - peak - log_total};
}

std::vector<Prediction> read_predictions(const Tensors& predicted) {
  const std::vector<std::int32_t> ids = predicted[0].to_vector<std::int32_t>();
  const std::vector<float> logprobs = predicted[1].to_vector<float>();
  const auto width = static_cast<std::size_t>(predicted[0].size(1));
  std::vector<Prediction> predictions;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (i % width == 0) {
      predictions.push_back({{ids[i], logprobs[i]}, {}});
    } else {
      predictions.back().alternatives.push_back({ids[i], logprobs[i]});
    }
  }
  return predictions;
}

}  // namespace weft::inference
