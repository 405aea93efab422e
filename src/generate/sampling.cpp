#include "generate/sampling.h"

#include <weft/ops.h>

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "ops/elementwise.h"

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

Tensor masked(const Tensor& logits, const Tensor& mask) {
  const Tensor shifted = ops::binary(ops::Scalar::ShiftRight, unsqueeze(mask, 2),
                                     arange(32, DType::U32, mask.device()));
  // The product wraps around, which leaves only the lowest bit.
  const Tensor bits = flatten(shifted * (std::int64_t{1} << 31), 1);
  return where(equal(first_columns(bits, logits.size(1)), 0), std::numeric_limits<float>::lowest(),
               logits);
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

RowState RowState::at(std::int64_t position, std::int32_t token, std::uint32_t key,
                      const Device& device) {
  return {.span = one_row<std::int32_t>({static_cast<std::int32_t>(position), 1}, device),
          .live = one_row<std::int32_t>({1, 1}, device),
          .token = one_row<std::int32_t>({token, token}, device),
          .key = one_row<std::uint32_t>({key, key}, device)};
}

RowState RowState::first(std::span<const std::int32_t> prompt, const GenerateOptions& options,
                         std::vector<std::int32_t> eos_ids, std::uint32_t key, std::int64_t classes,
                         const Device& device) {
  const bool adjusts = Extras::of(options).adjusts;
  const float temperature = options.temperature < kGreedyBelow ? 0 : options.temperature;
  const auto top_k = static_cast<float>(options.top_k < classes ? options.top_k : 0);
  eos_ids.resize(kMostEnds, -1);
  RowState state = at(std::ssize(prompt) - 1, prompt.back(), key, device);
  state.settings = one_row<float>({temperature, top_k, options.top_p, options.min_p}, device);
  state.ends = one_row(eos_ids, device);
  state.penalties = one_row<float>({options.repeat_penalty, options.presence_penalty,
                                    options.frequency_penalty, adjusts ? 1.0F : 0.0F},
                                   device);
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

Tensors RowState::fields() const {
  Tensors all;
  for (const auto field : kRowFields) {
    if ((this->*field).defined()) all.push_back(this->*field);
  }
  return all;
}

RowState RowState::from(std::span<const Tensor> fields) {
  RowState state;
  for (std::size_t i = 0; i < fields.size(); ++i) state.*kRowFields.at(i) = fields[i];
  return state;
}

std::uint32_t key_for(std::uint64_t seed, std::int64_t prompt_size, std::int64_t position) {
  std::uint32_t key = key_of_seed(seed);
  for (std::int64_t i = prompt_size - 1; i <= position; ++i) {
    key = hash(key, static_cast<std::uint32_t>(i));
  }
  return key;
}

Tensor pick(Tensor logits, const RowState& state, const Tensor& mask, std::int64_t classes) {
  const std::int64_t rows = logits.size(0);
  logits = first_columns(logits, classes);
  // A NaN in the stream reaches every logit, so one of them tells.
  const Tensor is_number = is_finite(broadcast_to(column(logits, 0), {rows, 2}));
  if (state.seen.defined()) logits = adjusted(logits, state);
  if (mask.defined()) logits = masked(logits, mask);
  const Tensor drawn = sample(logits, broadcast_to(state.settings, {rows, 4}),
                              reshape(column(state.key, 0), {rows}));
  return where(is_number, reshape(drawn, {rows, 1}), -1);
}

void remember(const Tensor& tokens, RowState& state) {
  if (!state.seen.defined()) return;
  const Tensor ids = arange(state.seen.size(1), DType::I32, tokens.device());
  Tensor counts = cast(equal(ids, column(tokens, 0)), DType::F32);
  for (std::int64_t i = 1; i < tokens.size(1); ++i) {
    counts = counts + cast(equal(ids, column(tokens, i)), DType::F32);
  }
  const Tensor presence = where(state.seen < kInReply, column(state.penalties, 1), 0);
  state.offsets =
      state.offsets - where(counts > 0, presence + counts * column(state.penalties, 2), 0);
  state.seen = where(counts > 0, kInReply, state.seen);
}

void advance(const Tensor& picked, RowState& state) {
  remember(column(picked, 0), state);
  for (std::int64_t i = 0; i < kMostEnds; ++i) {
    state.live = where(equal(picked, column(state.ends, i)), 0, state.live);
  }
  // (position, length) becomes (position + 1, 1), or (position, 0) once the text has ended.
  const Tensor is_position = equal(arange(2, DType::I32, picked.device()), 0);
  state.span = where(is_position, state.span, 0) + state.live;
  state.token = picked * state.live;
  state.key = fold_key(state.key, state.span);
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
