#include "generate/decoder.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>
#include <tuple>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "generate/inference.h"
#include "generate/snapshots.h"
#include "graph/node.h"
#include "models/architecture.h"

namespace weft::inference {
namespace {

/// While all rows are within this many positions, a step sees only that much of the cache, and a
/// backend need not prepare for long rows.
constexpr std::int64_t kNearPositions = 512;
/// The most tokens of a prompt whose logits exist at once.
constexpr std::int64_t kScoredChunk = 64;
/// A GEMV reads all its rows again for every few columns of the weights. Beyond this many, that
/// costs more than the weights themselves, and a matrix unit does better with a whole tile.
constexpr std::int64_t kMostVectorRows = 4;
constexpr std::int64_t kTileRows = 16;

Tensor integers(const std::vector<std::int64_t>& values, const Shape& shape, const Device& device) {
  return tensor(std::vector<std::int32_t>(values.begin(), values.end()), shape, device);
}

Tensor index(std::size_t value, const Device& device) {
  return integers({static_cast<std::int64_t>(value)}, {1}, device);
}

Tensor first_rows(const Tensor& x, std::int64_t count) {
  return count == x.size(0) ? x : slice(x, 0, 0, count);
}

/// `count` sequences, or a whole tile if matrix units will take them.
std::int64_t tiled(std::int64_t count, const Device& device, Precision precision) {
  const bool has_units =
      precision != Precision::F32 && device.fastest_precision() == Precision::Mixed;
  return has_units && count > kMostVectorRows ? std::max(count, kTileRows) : count;
}

DType cache_dtype(const LanguageModel& model, std::optional<KvType> asked) {
  if (!asked) return model.dtype();
  if (asked == KvType::Q8_0) return DType::U32;
  return asked == KvType::F16 ? DType::F16 : DType::BF16;
}

/// `cache`, which has taken no memory yet, if the device has room for it and for a step.
models::Cache fitting(models::Cache cache, const LanguageModel& model, std::int64_t sequences,
                      std::int64_t context) {
  // A step holds a few arrays with a float for each token of the vocabulary: the logits, the
  // penalties and what sampling makes of them.
  constexpr std::uint64_t kStepBytesPerToken = 4 * sizeof(float);
  const std::uint64_t needed =
      cache.bytes() + (kStepBytesPerToken * sequences * model.config().vocabulary);
  const Device& device = model.device();
  const std::uint64_t limit = device.memory_limit() + device.overflow_limit();
  const DeviceStats held = device.stats();
  const std::uint64_t room = limit - std::min(limit, held.bytes + held.overflow_bytes);
  if (limit == 0 || needed <= room) return cache;
  fail(ErrorKind::OutOfMemory, "Generating with a KV cache of ", sequences, " × ", context,
       " tokens needs ", bytes_text(needed), ", but ", device.info().id, " has only ",
       bytes_text(room), " left; use a smaller cache.");
}

/// What `size_for` gives from 1 to `limit`. The largest comes first, so that the device's workspace
/// grows only once.
template <class Function>
std::set<std::int64_t, std::greater<>> all_sizes(std::int64_t limit, const Function& size_for) {
  std::set<std::int64_t, std::greater<>> sizes;
  for (std::int64_t count = 1; count <= limit; ++count) sizes.insert(size_for(count));
  return sizes;
}

}  // namespace

Decoder::Decoder(const LanguageModel& model, std::int64_t classes, const InferenceOptions& options,
                 std::int64_t sequences)
    : model_(model),
      classes_(classes),
      context_(choose_context(model, options.context)),
      chunk_(std::min(options.chunk, context_)),
      precision_(choose_precision(model, options.precision)),
      leeway_(choose_leeway(model, options.precision)),
      cache_(fitting({model.architecture().states(),
                      {sequences, context_, std::max<std::int64_t>(chunk_, 1),
                       Snapshots::capacity_for(sequences)},
                      cache_dtype(model, options.kv_type),
                      model.device()},
                     model, sequences, context_)),
      blocks_(sequences, Blocks(ceil_div(context_, models::Cache::kBlockSize))),
      rows_(tiled(sequences, model.device(), precision_)),
      table_(zeros({std::ssize(rows_), std::ssize(blocks_[0])}, DType::I32, model.device())),
      slots_(zeros({std::ssize(rows_)}, DType::I32, model.device())) {
  require(options.chunk > 0, "A prompt's chunks need at least one token, not ", options.chunk, '.');
  for (std::size_t i = 0; i < blocks_.size(); ++i) {
    std::iota(blocks_[i].begin(), blocks_[i].end(), i * blocks_[i].size());
  }
  for (const Tensor& field : RowState::idle(std::ssize(rows_), classes, model.device()).fields()) {
    state_.emplace_back(field);
  }

  prefill_chunk_ = compile([this](const Tensors& arguments) {
    const Tensor stream = feed_chunk(arguments, true);
    return Tensors{stream.size(0) < arguments[0].count() ? stream
                                                         : take_rows(stream, arguments[3])};
  });
  score_chunk_ = compile([this](const Tensors& arguments) {
    const Tensor stream = feed_chunk(arguments, false);
    Tensors results =
        predict(logits(stream, Precision::F32, true), reshape(arguments.back(), {-1, 1}), classes_);
    results.push_back(take_rows(stream, arguments[3]));
    return results;
  });
  restore_ = compile([this](const Tensors& arguments) {
    cache_.restore(arguments[0], {arguments.begin() + 1, arguments.end()});
    return Tensors{};
  });
  pause_ = compile([this](const Tensors& row) {
    for (const std::size_t field : {RowState::Span, RowState::Live}) {
      set_row(field, row[0], zeros({1, 2}, DType::I32, model_.device()));
    }
    return Tensors{};
  });
  for (const bool extra : {false, true}) {
    first_steps_[extra] =
        compile([=, this](const Tensors& arguments) { return first_step(arguments, extra); });
    moves_[extra] = compile([=, this](const Tensors& from_and_to) {
      for (std::size_t field = 0; field < RowState::field_count(extra); ++field) {
        set_row(field, from_and_to[1], take_rows(state_[field].value(), from_and_to[0]));
      }
      return Tensors{};
    });
  }
}

std::int64_t Decoder::scored_chunk() const { return std::min(chunk_, kScoredChunk); }

std::int64_t Decoder::block_count() const { return std::ssize(blocks_) * std::ssize(blocks_[0]); }

std::int64_t Decoder::step_rows(std::int64_t sequences) const {
  // On the CPU padding is dear and compiling is cheap; on a GPU it is the other way round.
  const Device& device = model_.device();
  const std::int64_t padded =
      device.info().kind == DeviceKind::Cpu
          ? round_up<std::int64_t>(sequences, sequences > 4 ? 4 : 1)
          : static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(sequences)));
  return std::min<std::int64_t>(tiled(padded, device, precision_), std::ssize(rows_));
}

void Decoder::set_blocks(std::size_t sequence, const Blocks& blocks) {
  if (std::equal(blocks.begin(), blocks.end(), blocks_[sequence].begin())) return;
  std::ranges::copy(blocks, blocks_[sequence].begin());
  is_table_current_ = false;
}

Tensor Decoder::prefill(std::span<const std::int32_t> ids, std::size_t sequence,
                        std::int64_t start) const {
  Tensor last;
  for (std::int64_t done = 0; done < std::ssize(ids); done += chunk_) {
    const std::int64_t count = std::min<std::int64_t>(chunk_, std::ssize(ids) - done);
    const std::int64_t length = bucket(count, chunk_, model_.device());
    last = prefill_chunk_(
        chunk_arguments(ids.subspan(done, count), length, sequence, start + done))[0];
  }
  return last;
}

Output Decoder::score(std::span<const std::int32_t> ids, std::span<const std::int32_t> next_ids,
                      std::size_t sequence, std::int64_t start) const {
  const std::int64_t length = bucket(std::ssize(ids), scored_chunk(), model_.device());
  Tensors arguments = chunk_arguments(ids, length, sequence, start);
  arguments.push_back(padded_row(next_ids, length, 0, model_.device()));
  const Tensors results = score_chunk_(arguments);
  return {.stream = results[2], .predicted = {results[0], results[1]}, .seats = {{sequence}}};
}

Tensors Decoder::snapshot(std::size_t sequence) const {
  Tensors states = cache_.snapshot(index(sequence, model_.device()));
  evaluate(states);
  return states;
}

void Decoder::restore(std::size_t sequence, const Tensors& snapshot) const {
  Tensors arguments = snapshot;
  arguments.insert(arguments.begin(), index(sequence, model_.device()));
  restore_(arguments);
}

Output Decoder::join(std::size_t sequence, const Tensor& stream,
                     std::span<const std::int32_t> prompt, const GenerateOptions& options,
                     const std::vector<std::int32_t>& eos_ids) {
  leave(sequence);
  const std::size_t row = first_free_row();
  const Extras extras = Extras::of(options);
  Tensors arguments = RowState::first(prompt, options, eos_ids, classes_, model_.device()).fields();
  arguments.insert(arguments.begin(), {stream, index(row, model_.device())});
  const Tensors results = first_steps_[extras.predicts](arguments);
  rows_[row] = {sequence, false, extras, std::ssize(prompt)};
  is_table_current_ = false;
  return {.tokens = results[0],
          .predicted = {results.begin() + 1, results.end()},
          .seats = {{sequence}}};
}

Output Decoder::step() {
  const auto is_taken = [](const Row& row) { return row.sequence.has_value(); };
  StepKind kind{.rows = step_rows(std::ranges::count_if(rows_, is_taken))};
  gather_rows(kind.rows);
  Output output;
  for (std::int64_t i = 0; i < kind.rows; ++i) {
    Row& row = rows_[i];
    if (!row.sequence) continue;
    output.seats.push_back({*row.sequence, static_cast<std::size_t>(i)});
    kind.is_far |= row.position++ >= kNearPositions;
    kind.extras.adjusts |= row.extras.adjusts;
    kind.extras.predicts |= row.extras.predicts;
  }
  const Tensors results = run_step(kind);
  output.tokens = results[0];
  output.predicted.assign(results.begin() + 1, results.end());
  return output;
}

void Decoder::leave(std::size_t sequence) {
  for (Row& row : rows_) {
    if (row.sequence == sequence) row.sequence.reset();
  }
}

void Decoder::allocate_cache() const { evaluate(cache_.tensors()); }

void Decoder::warm_up() {
  for (Row& row : rows_) row.sequence.reset();
  const Device& device = model_.device();
  const auto lengths = [&](std::int64_t limit) {
    return all_sizes(limit, [&](std::int64_t count) { return bucket(count, limit, device); });
  };
  // Chunks of nothing but padding store nothing.
  for (const std::int64_t length : lengths(scored_chunk())) {
    Tensors arguments = chunk_arguments({}, length, 0, 0);
    arguments.push_back(arguments[0]);
    score_chunk_(arguments);
  }
  Tensor stream;
  for (const std::int64_t length : lengths(chunk_)) {
    stream = prefill_chunk_(chunk_arguments({}, length, 0, 0))[0];
  }

  if (!can_rewind()) restore(0, snapshot(0));
  const std::vector<Extras> all_extras{{true, true}, {true, false}, {false, true}, {false, false}};
  for (const Extras extras : all_extras) {
    const GenerateOptions options{.presence_penalty = extras.adjusts ? 1.0F : 0.0F,
                                  .logprobs = extras.predicts};
    std::ignore = join(0, stream, std::vector{0}, options, {});
    if (rows_.size() > 1) move(0, 1);
    leave(0);
  }
  gather_rows(rows_.size());
  for (const std::int64_t rows :
       all_sizes(std::ssize(blocks_), [&](std::int64_t count) { return step_rows(count); })) {
    for (const Extras extras : all_extras) {
      if (context_ > kNearPositions) std::ignore = run_step({rows, true, extras});
      std::ignore = run_step({rows, false, extras});
    }
  }
  device.synchronize();
}

/// The ids [1, length], their span, their blocks, the place of the last, and their slot.
Tensors Decoder::chunk_arguments(std::span<const std::int32_t> ids, std::int64_t length,
                                 std::size_t sequence, std::int64_t start) const {
  const Device& device = model_.device();
  return {padded_row(ids, length, 0, device), integers({start, std::ssize(ids)}, {1, 2}, device),
          tensor(blocks_[sequence], {1, std::ssize(blocks_[sequence])}, device),
          integers({std::ssize(ids) - 1}, {1}, device), index(sequence, device)};
}

std::size_t Decoder::first_free_row() const {
  return std::ranges::find_if(rows_, [](const Row& row) { return !row.sequence; }) - rows_.begin();
}

void Decoder::move(std::size_t from, std::size_t to) {
  moves_[rows_[from].extras.adjusts]({index(from, model_.device()), index(to, model_.device())});
  rows_[to] = rows_[from];
  rows_[from].sequence.reset();
  is_table_current_ = false;
}

void Decoder::gather_rows(std::size_t count) {
  for (std::size_t row = count; row < rows_.size(); ++row) {
    if (rows_[row].sequence) move(row, first_free_row());
  }
  for (std::size_t row = 0; row < count; ++row) {
    if (rows_[row].sequence || rows_[row].is_paused) continue;
    pause_({index(row, model_.device())});
    rows_[row].is_paused = true;
  }
}

/// A small Variable keeps its buffer, so this costs the next step one write and no dispatch.
void Decoder::upload_table() {
  Blocks table;
  std::vector<std::int64_t> slots;
  for (const Row& row : rows_) {
    const Blocks& own = blocks_[row.sequence.value_or(0)];
    table.insert(table.end(), own.begin(), own.end());
    slots.push_back(static_cast<std::int64_t>(row.sequence.value_or(0)));
  }
  if (!can_rewind()) slots_.assign(integers(slots, {std::ssize(slots)}, model_.device()));
  table_.assign(tensor(table, {std::ssize(rows_), std::ssize(blocks_[0])}, model_.device()));
  is_table_current_ = true;
}

Tensors Decoder::run_step(const StepKind& kind) {
  if (!is_table_current_) upload_table();
  if (!steps_.contains(kind)) {
    steps_[kind] = compile([kind, this](const Tensors&) { return next_step(kind); });
  }
  return steps_[kind]();
}

/// The stream [B · T, C] of `ids` [B, T], which join the cache.
Tensor Decoder::feed(const Tensor& ids, models::Pass pass, Precision precision) const {
  const PrecisionScope scope(precision);
  const ops::LeewayScope allowed(leeway_);
  pass.cache = &cache_;
  pass.context = context_;
  return flatten(model_.architecture().stream(ids, pass), 0, 1);
}

Tensor Decoder::feed_chunk(const Tensors& arguments, bool only_last) const {
  const Tensor& ids = arguments[0];
  return feed(ids,
              {.layout = {arguments[1], arguments[2]},
               .slots = arguments[4],
               .wanted_token = only_last ? arguments[3] : Tensor()},
              ids.count() > 1 ? precision_ : Precision::F32);
}

/// In mixed precision too they are never rounded to a half, since the widening joins the product.
/// A prediction needs those of the whole vocabulary, and a draw only those of the classes.
Tensor Decoder::logits(const Tensor& stream, Precision precision, bool predicts) const {
  const PrecisionScope scope(precision);
  const std::int64_t count = predicts ? model_.config().vocabulary : classes_;
  return cast(model_.architecture().logits(stream, count), DType::F32);
}

/// The tokens, and then the predictions if they are wanted.
Tensors Decoder::draw_and_predict(const Tensor& stream, Precision precision, RowState& state,
                                  bool predicts) const {
  // Short sums would be too coarse for logits, which may all lie far from zero.
  const ops::LeewayScope allowed(std::min(leeway_, ops::Leeway::Bytes));
  const Tensor all = logits(stream, precision, predicts);
  const Tensor token = draw(all, state, classes_);
  if (!predicts) return {token};
  const Tensors predicted = predict(all, slice(token, 1, 0, 1), classes_);
  return {token, predicted[0], predicted[1]};
}

/// Takes a stream, a row and that row's state. Inside a program the row is set in place, so the
/// step's recording stays valid from one prompt to the next.
Tensors Decoder::first_step(const Tensors& arguments, bool predicts) const {
  RowState state = RowState::from({arguments.begin() + 2, arguments.end()});
  state.key = fold_key(state.key, state.span);
  Tensors results = draw_and_predict(arguments[0], Precision::F32, state, predicts);
  const Tensors fields = state.fields();
  for (std::size_t i = 0; i < fields.size(); ++i) set_row(i, arguments[1], fields[i]);
  return results;
}

Tensors Decoder::next_step(const StepKind& kind) const {
  Tensors before(RowState::field_count(kind.extras.adjusts));
  for (std::size_t i = 0; i < before.size(); ++i) {
    before[i] = first_rows(state_[i].value(), kind.rows);
  }
  RowState state = RowState::from(before);
  CacheLayout layout{state.span, first_rows(table_.value(), kind.rows)};
  if (!kind.is_far && context_ > kNearPositions) {
    layout.blocks = slice(layout.blocks, 1, 0, kNearPositions / models::Cache::kBlockSize);
  }
  const Precision precision = kind.rows > kMostVectorRows ? precision_ : Precision::F32;
  const Tensor stream =
      feed(slice(state.token, 1, 0, 1),
           {.layout = layout, .slots = first_rows(slots_.value(), kind.rows)}, precision);
  Tensors results = draw_and_predict(stream, precision, state, kind.extras.predicts);

  // The compiler writes the new rows in place, and drops the copy of the others onto themselves.
  const Tensors after = state.fields();
  for (std::size_t i = 0; i < after.size(); ++i) {
    if (graph::id_of(after[i]) == graph::id_of(before[i])) continue;
    const Tensor whole = state_[i].value();
    state_[i].assign(kind.rows == whole.size(0)
                         ? after[i]
                         : concatenate({after[i], slice(whole, 0, kind.rows, whole.size(0))}, 0));
  }
  return results;
}

void Decoder::set_row(std::size_t field, const Tensor& row, const Tensor& value) const {
  const std::int64_t rows = std::ssize(rows_);
  const Tensor is_row = equal(reshape(arange(rows, DType::I32, row.device()), {rows, 1}), row);
  state_[field].assign(rows == 1 ? value : where(is_row, value, state_[field].value()));
}

}  // namespace weft::inference
