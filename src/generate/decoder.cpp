#include "generate/decoder.h"

#include <algorithm>

#include "base/fail.h"
#include "generate/inference.h"
#include "graph/node.h"
#include "models/architecture.h"

namespace weft::inference {
namespace {

/// A lower temperature would only risk overflowing the logits that it divides.
constexpr float kGreedyBelow = 1e-6F;
/// The device knows this many tokens that end a text. At any other, the host ends it a little
/// later.
constexpr std::int64_t kMostEnds = 4;

/// While all rows are within this many positions, a step sees only that much of the cache, and a
/// backend need not prepare for long rows.
constexpr std::int64_t kNearPositions = 512;

/// The places of some of a `State`'s fields.
enum Field : std::uint8_t { Span = 0, Live = 1, Seen = 7 };

Tensor lanes(std::int64_t first, std::int64_t second, const Device& device) {
  return tensor(std::vector{static_cast<std::int32_t>(first), static_cast<std::int32_t>(second)},
                {1, 2}, device);
}

Tensor index(std::int64_t value, const Device& device) {
  return tensor(std::vector{static_cast<std::int32_t>(value)}, {1}, device);
}

Tensor column(const Tensor& x, std::int64_t i) { return slice(x, 1, i, i + 1); }

Tensor settings_of(const GenerateOptions& options, std::int64_t classes, const Device& device) {
  const float temperature = options.temperature < kGreedyBelow ? 0 : options.temperature;
  const auto top_k = static_cast<float>(options.top_k < classes ? options.top_k : 0);
  return tensor({temperature, top_k, options.top_p, options.min_p}, {1, 4}, device);
}

Tensor seen_in(std::span<const std::int32_t> ids, std::int64_t classes, const Device& device) {
  std::vector<float> seen(classes);
  for (const std::int32_t id : ids) {
    if (id < classes) seen[id] = 1;
  }
  return tensor(seen, {1, classes}, device);
}

/// The fields of a `State` in which every row is paused.
std::vector<Variable> idle_state(std::int64_t rows, std::int64_t classes, const Device& device) {
  const auto field = [&]<class T>(std::int64_t width, T value) {
    return Variable(tensor(std::vector(rows * width, value), {rows, width}, device));
  };
  return {field(2, 0),    field(2, 0),          field(2, 0),    field(2, 0U),
          field(4, 0.0F), field(kMostEnds, -1), field(1, 1.0F), field(classes, 0.0F)};
}

}  // namespace

Decoder::State Decoder::State::from(const Tensors& fields) {
  return {fields[0], fields[1], fields[2], fields[3],
          fields[4], fields[5], fields[6], fields.size() > Seen ? fields[Seen] : Tensor()};
}

Tensors Decoder::State::fields() const {
  Tensors all{span, live, token, key, settings, ends, penalty};
  if (seen) all.push_back(seen);
  return all;
}

Decoder::Decoder(const LanguageModel& model, std::int64_t classes, const InferenceOptions& options,
                 std::int64_t rows)
    : model_(model),
      classes_(classes),
      context_(choose_context(model, options.context)),
      chunk_(std::min(options.chunk, context_)),
      precision_(choose_precision(model, options.precision)),
      cache_(model.architecture().cache_dimensions(), rows, context_, model.dtype(),
             model.device()),
      state_(idle_state(rows, classes, model.device())),
      activities_(rows, Activity::Paused),
      positions_(rows) {
  require(options.chunk > 0, "A prompt's chunks need at least one token, not ", options.chunk, '.');
  prefill_chunk_ = compile([this](const Tensors& arguments) {
    const Tensor& ids = arguments[0];
    const Precision precision = ids.count() > 1 ? precision_ : Precision::F32;
    return Tensors{take_rows(feed(ids, {arguments[1], arguments[2]}, precision), arguments[3])};
  });
  first_step_ = compile([this](const Tensors& arguments) {
    const State state = State::from({arguments.begin() + 2, arguments.end()});
    return Tensors{first_step(arguments[0], arguments[1], state)};
  });
  for (const bool penalized : {false, true}) {
    for (const bool far : {false, true}) {
      steps_[penalized ? 1 : 0][far ? 1 : 0] =
          compile([=, this](const Tensors&) { return Tensors{next_step(penalized, far)}; });
    }
  }
  pause_ = compile([this](const Tensors& row) {
    for (const Field field : {Span, Live}) {
      set_row(field, row[0], zeros({1, 2}, DType::I32, model_.device()));
    }
    return Tensors{};
  });
}

Tensor Decoder::prefill(std::span<const std::int32_t> prompt, std::int64_t row,
                        std::int64_t cached) const {
  const Device& device = model_.device();
  const Tensor blocks = cache_.blocks_of(row);
  Tensor last;
  for (std::int64_t start = cached; start < std::ssize(prompt); start += chunk_) {
    const std::int64_t count = std::min<std::int64_t>(chunk_, std::ssize(prompt) - start);
    const Tensor ids =
        padded_row(prompt.subspan(start, count), bucket(count, chunk_, device), 0, device);
    last = prefill_chunk_({ids, lanes(start, count, device), blocks, index(count - 1, device)})[0];
  }
  return last;
}

Tensor Decoder::begin(std::span<const std::int32_t> prompt, const GenerateOptions& options,
                      const std::vector<std::int32_t>& eos_ids, std::int64_t row,
                      std::int64_t cached) {
  const State state = first_state(prompt, options, eos_ids);
  Tensors arguments = state.fields();
  arguments.insert(arguments.begin(), {prefill(prompt, row, cached), index(row, model_.device())});
  activities_[row] = state.seen ? Activity::Penalized : Activity::Plain;
  positions_[row] = std::ssize(prompt);
  return first_step_(arguments)[0];
}

Tensor Decoder::step() {
  bool far = false;
  for (std::size_t row = 0; row < activities_.size(); ++row) {
    if (activities_[row] != Activity::Paused && positions_[row]++ >= kNearPositions) far = true;
  }
  const bool penalized = std::ranges::count(activities_, Activity::Penalized) > 0;
  return steps_[penalized ? 1 : 0][far ? 1 : 0]()[0];
}

void Decoder::pause(std::int64_t row) {
  if (activities_[row] == Activity::Paused) return;
  pause_({index(row, model_.device())});
  activities_[row] = Activity::Paused;
}

std::vector<std::int32_t> Decoder::read(const Tensor& drawn) {
  const std::vector<std::int32_t> both_lanes = drawn.to_vector<std::int32_t>();
  std::vector<std::int32_t> tokens;
  for (std::size_t i = 0; i < both_lanes.size(); i += 2) tokens.push_back(both_lanes[i]);
  return tokens;
}

Decoder::State Decoder::first_state(std::span<const std::int32_t> prompt,
                                    const GenerateOptions& options,
                                    std::vector<std::int32_t> eos_ids) const {
  const Device& device = model_.device();
  eos_ids.resize(kMostEnds, -1);
  return {.span = lanes(std::ssize(prompt) - 1, 1, device),
          .live = lanes(1, 1, device),
          .token = lanes(prompt.back(), prompt.back(), device),
          .key = random_key(options.seed, device),
          .settings = settings_of(options, classes_, device),
          .ends = tensor(eos_ids, {1, kMostEnds}, device),
          .penalty = tensor({options.repeat_penalty}, {1, 1}, device),
          .seen = options.repeat_penalty != 1 ? seen_in(prompt, classes_, device) : Tensor()};
}

/// The stream [B · T, C] of `ids` [B, T], which join the cache.
Tensor Decoder::feed(const Tensor& ids, const CacheLayout& layout, Precision precision) const {
  const PrecisionScope scope(precision);
  const models::Pass pass{.cache = &cache_, .layout = layout};
  return reshape(model_.architecture().stream(ids, pass), {ids.count(), -1});
}

/// Draws the token that follows each row of `stream` [rows, C], and readies `state` to feed it.
Tensor Decoder::draw(const Tensor& stream, State& state) const {
  const PrecisionScope scope(Precision::F32);
  const Device& device = model_.device();
  const std::int64_t rows = stream.size(0);
  Tensor logits = cast(model_.architecture().logits(stream, classes_), DType::F32);
  if (state.seen) {
    const Tensor penalty = where(state.seen > 0, state.penalty, 1);
    logits = where(logits > 0, logits / penalty, logits * penalty);
  }
  const Tensor drawn =
      reshape(sample(logits, state.settings, reshape(column(state.key, 0), {rows})), {rows, 1});
  if (state.seen)
    state.seen = where(equal(arange(classes_, DType::I32, device), drawn), 1, state.seen);

  // A NaN in the stream reaches every logit, so one of them tells.
  Tensor token = where(is_finite(broadcast_to(column(logits, 0), {rows, 2})), drawn, -1);
  for (std::int64_t i = 0; i < kMostEnds; ++i) {
    state.live = where(equal(token, column(state.ends, i)), 0, state.live);
  }
  // (position, length) becomes (position + 1, 1), or (position, 0) once the text has ended.
  const Tensor is_position = equal(arange(2, DType::I32, device), 0);
  state.span = where(is_position, state.span, 0) + state.live;
  state.token = token * state.live;
  state.key = fold_key(state.key, state.span);
  return token;
}

/// Inside a program the row's state is set in place, so the step's recording stays valid from one
/// prompt to the next.
Tensor Decoder::first_step(const Tensor& stream, const Tensor& row, State state) const {
  state.key = fold_key(state.key, state.span);
  Tensor token = draw(stream, state);
  const Tensors fields = state.fields();
  for (std::size_t i = 0; i < fields.size(); ++i) set_row(i, row, fields[i]);
  return token;
}

Tensor Decoder::next_step(bool penalized, bool far) const {
  Tensors before;
  for (const Variable& variable : state_) before.push_back(variable.value());
  if (!penalized) before.resize(Seen);
  State state = State::from(before);
  CacheLayout layout = cache_.layout(state.span);
  if (!far && context_ > kNearPositions) {
    layout.blocks = slice(layout.blocks, 1, 0, kNearPositions / nn::KvCache::kBlockSize);
  }
  Tensor token = draw(feed(column(state.token, 0), layout, Precision::F32), state);
  const Tensors after = state.fields();
  for (std::size_t i = 0; i < after.size(); ++i) {
    if (graph::id_of(after[i]) != graph::id_of(before[i])) state_[i].assign(after[i]);
  }
  return token;
}

void Decoder::set_row(std::size_t field, const Tensor& row, const Tensor& value) const {
  const std::int64_t rows = std::ssize(activities_);
  const Tensor is_row = equal(reshape(arange(rows, DType::I32, row.device()), {rows, 1}), row);
  state_[field].assign(rows == 1 ? value : where(is_row, value, state_[field].value()));
}

}  // namespace weft::inference
