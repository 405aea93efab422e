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
#include "nn/low_rank.h"

namespace weft::inference {
namespace {

/// The most tokens of a prompt whose logits exist at once.
constexpr std::int64_t kScoredChunk = 64;
constexpr std::int64_t kTileRows = 16;

/// The places of a chunk's arguments.
enum ChunkArgument : std::uint8_t { Ids, Span, BlockTable, LastToken, Slot, Adapter };

Output output_of(const Tensors& results, std::vector<Seat> seats) {
  return {.tokens = results[0],
          .predicted = {results.begin() + 1, results.end()},
          .seats = std::move(seats)};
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
    : model_(options.adapters.empty() ? model : model.with_all(options.adapters)),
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
      adapters_(sequences, -1),
      has_adapters_(!options.adapters.empty()),
      rows_(tiled(sequences, model.device(), precision_), classes, model.device()),
      table_(zeros({rows_.size(), std::ssize(blocks_[0])}, DType::I32, model.device())),
      slots_(zeros({rows_.size()}, DType::I32, model.device())),
      row_adapters_(zeros({rows_.size()}, DType::I32, model.device())) {
  require(options.chunk > 0, "A prompt's chunks need at least one token, not ", options.chunk, '.');
  for (std::size_t i = 0; i < blocks_.size(); ++i) {
    std::iota(blocks_[i].begin(), blocks_[i].end(), i * blocks_[i].size());
  }

  prefill_chunk_ = compile([this](const Tensors& arguments) {
    const nn::AdapterChoice choice(arguments[Adapter]);
    const Tensor stream = feed_chunk(arguments, true);
    const bool is_whole = stream.size(0) == arguments[Ids].count();
    return Tensors{is_whole ? take_rows(stream, arguments[LastToken]) : stream};
  });
  score_chunk_ = compile([this](const Tensors& arguments) {
    const nn::AdapterChoice choice(arguments[Adapter]);
    const Tensor stream = feed_chunk(arguments, false);
    Tensors results =
        predict(logits(stream, Precision::F32, true), reshape(arguments.back(), {-1, 1}), classes_);
    results.push_back(take_rows(stream, arguments[LastToken]));
    return results;
  });
  guess_chunk_ = compile([this](const Tensors& arguments) {
    const nn::AdapterChoice choice(arguments[Adapter]);
    return Tensors{
        feed(arguments[Ids],
             {.layout = {arguments[Span], arguments[BlockTable]}, .slots = arguments[Slot]},
             Precision::F32)};
  });
  restore_ = compile([this](const Tensors& arguments) {
    cache_.restore(arguments[0], {arguments.begin() + 1, arguments.end()});
    return Tensors{};
  });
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
  return std::min<std::int64_t>(tiled(padded, device, precision_), rows_.size());
}

void Decoder::set_blocks(std::size_t sequence, const Blocks& blocks) {
  if (std::equal(blocks.begin(), blocks.end(), blocks_[sequence].begin())) return;
  std::ranges::copy(blocks, blocks_[sequence].begin());
  is_table_current_ = false;
}

void Decoder::set_adapter(std::size_t sequence, std::optional<std::size_t> adapter) {
  adapters_[sequence] = adapter ? static_cast<std::int64_t>(*adapter) : -1;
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
                     const std::vector<std::int32_t>& eos_ids, const Start& start) {
  const Device& device = model_.device();
  const Extras extras = Extras::of(options);
  const std::int64_t size = std::ssize(prompt);
  const std::size_t row = rows_.join(sequence, extras, size);
  const std::uint32_t key = start.key.value_or(key_for(options.seed, size, size - 1));
  Tensors arguments = RowState::first(prompt, options, eos_ids, key, classes_, device).fields();
  arguments.insert(arguments.begin(), {stream, mask_of(start.mask, 1), index(row, device),
                                       integers({adapters_[sequence]}, {1}, device)});
  return output_of(run({.program = Program::FirstDraw, .extras = extras}, arguments), {{sequence}});
}

Rows::Batch Decoder::next_batch() {
  Rows::Batch batch = rows_.next_batch(step_rows(rows_.taken()));
  if (rows_.take_change() || !is_table_current_) upload_table();
  return batch;
}

Output Decoder::step() {
  if (rows_.has_extras()) return close_step(open_step(), {});
  const Rows::Batch batch = next_batch();
  return output_of(run({Program::Step, batch.rows, batch.is_far}), batch.seats);
}

Decoder::OpenStep Decoder::open_step() {
  const Rows::Batch batch = next_batch();
  return {batch, run({Program::Feed, batch.rows, batch.is_far})[0]};
}

Output Decoder::close_step(const OpenStep& step, const Masks& masks) {
  const Rows::Batch& batch = step.batch;
  return output_of(run({.program = Program::Draw, .rows = batch.rows, .extras = batch.extras},
                       {step.stream, mask_of(masks, batch.rows)}),
                   batch.seats);
}

Tensor Decoder::feed_guesses(std::span<const std::int32_t> ids, std::int64_t length,
                             std::size_t sequence, std::int64_t start) const {
  Tensors arguments = chunk_arguments(ids, length, sequence, start);
  if (start + length <= kNearPositions && context_ > kNearPositions) {
    const auto near =
        std::span(blocks_[sequence]).first(kNearPositions / models::Cache::kBlockSize);
    arguments[BlockTable] = padded_row(near, std::ssize(near), 0, model_.device());
  }
  return guess_chunk_(arguments)[0];
}

Output Decoder::draw_after_guesses(std::size_t sequence, const Tensor& stream,
                                   std::span<const std::int32_t> guesses,
                                   const std::vector<std::uint32_t>& keys, const Masks& masks) {
  const Device& device = model_.device();
  const std::int64_t rows = stream.size(0);
  std::vector<std::int64_t> earlier(rows * rows, -1);
  for (std::int64_t row = 0; row <= std::ssize(guesses); ++row) {
    std::copy_n(guesses.begin(), row, earlier.begin() + (row * rows));
  }
  const Tensors arguments{stream,
                          mask_of(masks, rows),
                          index(rows_.row_of(sequence), device),
                          integers({adapters_[sequence]}, {1}, device),
                          tensor(keys, {rows, 1}, device),
                          integers(earlier, {rows, rows}, device)};
  const Variant variant{.program = Program::DrawAfterGuesses, .extras = rows_.extras_of(sequence)};
  return output_of(run(variant, arguments), {{sequence}});
}

void Decoder::accept(std::size_t sequence, std::span<const std::int32_t> drawn,
                     std::int64_t position, std::uint32_t key) {
  const Device& device = model_.device();
  rows_.set_position(sequence, position);
  Tensors arguments = RowState::at(position, drawn.back(), key, device).fields();
  arguments.insert(arguments.begin(), {index(rows_.row_of(sequence), device),
                                       padded_row(drawn, kMostGuesses + 1, -1, device)});
  run({.program = Program::Accept, .extras = {.adjusts = rows_.extras_of(sequence).adjusts}},
      arguments);
}

void Decoder::allocate_cache() const { evaluate(cache_.tensors()); }

void Decoder::warm_up(std::int64_t guess_length) {
  for (std::size_t sequence = 0; sequence < blocks_.size(); ++sequence) leave(sequence);
  const Device& device = model_.device();
  const auto lengths = [&](std::int64_t limit) {
    return all_sizes(limit, [&](std::int64_t count) { return bucket(count, limit, device); });
  };
  // Chunks of nothing but padding store nothing.
  for (const std::int64_t length : lengths(scored_chunk())) {
    Tensors arguments = chunk_arguments({}, length, 0, 0);
    arguments.push_back(arguments[Ids]);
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
    for (const std::int64_t start : {std::int64_t{0}, context_}) {
      if (guess_length == 0) break;
      std::ignore = draw_after_guesses(0, feed_guesses({}, guess_length, 0, start), {},
                                       std::vector<std::uint32_t>(guess_length), {});
      accept(0, std::vector{0}, 0, 0);
    }
    leave(0);
  }

  rows_.warm_up();
  upload_table();
  for (const std::int64_t rows :
       all_sizes(std::ssize(blocks_), [&](std::int64_t count) { return step_rows(count); })) {
    for (const bool is_far : {context_ > kNearPositions, false}) {
      run({Program::Step, rows, is_far});
      stream = run({Program::Feed, rows, is_far})[0];
    }
    for (const Extras extras : all_extras) {
      std::ignore = close_step({{.rows = rows, .extras = extras}, stream}, {});
    }
  }
  device.synchronize();
}

Tensors Decoder::chunk_arguments(std::span<const std::int32_t> ids, std::int64_t length,
                                 std::size_t sequence, std::int64_t start) const {
  const Device& device = model_.device();
  return {padded_row(ids, length, 0, device),
          integers({start, std::ssize(ids)}, {1, 2}, device),
          tensor(blocks_[sequence], {1, std::ssize(blocks_[sequence])}, device),
          integers({std::ssize(ids) - 1}, {1}, device),
          index(sequence, device),
          integers({adapters_[sequence]}, {1}, device)};
}

Tensor Decoder::mask_of(const Masks& masks, std::int64_t rows) {
  const Shape shape{rows, ceil_div<std::int64_t>(classes_, 32)};
  if (!masks.empty()) return tensor(masks, shape, model_.device());
  Tensor& open = open_masks_[rows];
  if (!open.defined()) open = full(shape, ~0U, DType::U32, model_.device());
  return open;
}

/// A small Variable keeps its buffer, so this costs the next step one write and no dispatch.
void Decoder::upload_table() {
  const Device& device = model_.device();
  Blocks table;
  std::vector<std::int64_t> slots;
  std::vector<std::int64_t> adapters;
  for (std::int64_t row = 0; row < rows_.size(); ++row) {
    const std::size_t sequence = rows_.sequence_in(row).value_or(0);
    table.insert(table.end(), blocks_[sequence].begin(), blocks_[sequence].end());
    slots.push_back(static_cast<std::int64_t>(sequence));
    adapters.push_back(adapters_[sequence]);
  }
  if (!can_rewind()) slots_.assign(integers(slots, {rows_.size()}, device));
  if (has_adapters_) row_adapters_.assign(integers(adapters, {rows_.size()}, device));
  table_.assign(tensor(table, {rows_.size(), std::ssize(blocks_[0])}, device));
  is_table_current_ = true;
}

Tensors Decoder::run(const Variant& variant, const Tensors& arguments) {
  if (!programs_.contains(variant)) {
    programs_[variant] =
        compile([variant, this](const Tensors& own) { return trace(variant, own); });
  }
  return programs_[variant](arguments);
}

// A draw takes a stream and a mask. One for a single sequence then takes its row and its adapter.
Tensors Decoder::trace(const Variant& variant, const Tensors& arguments) const {
  const std::span all(arguments);
  const auto [adjusts, predicts] = variant.extras;
  const bool is_single =
      variant.program == Program::FirstDraw || variant.program == Program::DrawAfterGuesses;
  const nn::AdapterChoice choice(is_single ? all[3]
                                           : first_rows(row_adapters_.value(), variant.rows));
  switch (variant.program) {
    case Program::Step: return draw_rows(variant, feed_rows(variant), {});
    case Program::Feed: return {feed_rows(variant)};
    case Program::Draw: return draw_rows(variant, all[0], all[1]);
    case Program::FirstDraw: {
      RowState state = RowState::from(all.subspan(4));
      Tensors results = draw(all[0], state, all[1], predicts, Precision::F32);
      advance(results[0], state);
      rows_.set(all[2], state);
      return results;
    }
    case Program::DrawAfterGuesses: {
      RowState state = rows_.get(all[2], adjusts);
      state.key = all[4];
      remember(all[5], state);
      return draw(all[0], state, all[1], predicts, Precision::F32);
    }
    case Program::Accept: break;
  }
  RowState before = rows_.get(all[0], adjusts);
  remember(all[1], before);
  RowState after = RowState::from(all.subspan(2));
  after.seen = before.seen;
  after.offsets = before.offsets;
  rows_.set(all[0], after);
  return {};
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
  return feed(arguments[Ids],
              {.layout = {arguments[Span], arguments[BlockTable]},
               .slots = arguments[Slot],
               .wanted_token = only_last ? arguments[LastToken] : Tensor()},
              arguments[Ids].count() > 1 ? precision_ : Precision::F32);
}

Precision Decoder::precision_of_step(std::int64_t rows) const {
  return rows > kMostVectorRows ? precision_ : Precision::F32;
}

Tensor Decoder::feed_rows(const Variant& variant) const {
  const RowState state = rows_.first(variant.rows, false);
  CacheLayout layout{state.span, first_rows(table_.value(), variant.rows)};
  if (!variant.is_far && context_ > kNearPositions) {
    layout.blocks = slice(layout.blocks, 1, 0, kNearPositions / models::Cache::kBlockSize);
  }
  return feed(slice(state.token, 1, 0, 1),
              {.layout = layout, .slots = first_rows(slots_.value(), variant.rows)},
              precision_of_step(variant.rows));
}

/// In mixed precision too they are never rounded to a half, since the widening joins the product.
/// A prediction needs those of the whole vocabulary, and a draw only those of the classes.
Tensor Decoder::logits(const Tensor& stream, Precision precision, bool predicts) const {
  const PrecisionScope scope(precision);
  const std::int64_t count = predicts ? model_.config().vocabulary : classes_;
  return cast(model_.architecture().logits(stream, count), DType::F32);
}

/// The tokens, and then the predictions if they are wanted.
Tensors Decoder::draw(const Tensor& stream, const RowState& state, const Tensor& mask,
                      bool predicts, Precision precision) const {
  // Short sums would be too coarse for logits, which may all lie far from zero.
  const ops::LeewayScope allowed(std::min(leeway_, ops::Leeway::Bytes));
  const Tensor all = logits(stream, precision, predicts);
  const Tensor token = pick(all, state, mask, classes_);
  if (!predicts) return {token};
  const Tensors predicted = predict(all, slice(token, 1, 0, 1), classes_);
  return {token, predicted[0], predicted[1]};
}

Tensors Decoder::draw_rows(const Variant& variant, const Tensor& stream, const Tensor& mask) const {
  const RowState before = rows_.first(variant.rows, variant.extras.adjusts);
  Tensors results =
      draw(stream, before, mask, variant.extras.predicts, precision_of_step(variant.rows));
  RowState after = before;
  advance(results[0], after);
  rows_.update_first(before, after);
  return results;
}

}  // namespace weft::inference
