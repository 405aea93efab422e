#include "generate/pipeline.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "generate/inference.h"

namespace weft::inference {
namespace {

constexpr std::int64_t kBlockSize = models::Cache::kBlockSize;

/// A chat's next prompt may differ from this one in so many of its last tokens, since templates
/// rewrite how an earlier reply began.
constexpr std::int64_t kUnsettledTokens = 8;

/// On the CPU a whole chunk would hold up the other sequences for a second or more.
constexpr std::int64_t kCpuTokensBetweenSteps = 64;

/// A GPU works ahead of the host, so that it never waits for a token to be read. Where the host's
/// own cores compute, working ahead would only delay the text. A batch stays less far ahead, since
/// a newcomer's first token waits behind all that is in flight. So does a drafter, which needs the
/// latest tokens.
std::size_t depth_for(const Device& device, std::size_t sequences, bool drafts) {
  const DeviceKind kind = device.info().kind;
  if (kind == DeviceKind::Cpu) return 1;
  if (kind == DeviceKind::SoftwareGpu || drafts) return 2;
  return sequences > 1 ? 3 : 8;
}

}  // namespace

Pipeline::Pipeline(const LanguageModel& model, std::optional<Tokenizer> tokenizer,
                   const InferenceOptions& options, std::size_t sequences)
    : device_(model.device()),
      tokenizer_(std::move(tokenizer)),
      classes_(classes_of(model, tokenizer_)),
      decoder_(model, classes_, options, static_cast<std::int64_t>(sequences)),
      drafter_(Drafter::make(model, classes_, decoder_.context(), options)),
      pool_(decoder_.block_count(), kBlockSize, sequences > 1),
      snapshots_(static_cast<std::int64_t>(sequences)),
      depth_(depth_for(device_, sequences, drafter_ != nullptr)),
      runs_(sequences) {}

void Pipeline::start(std::size_t sequence, Run run) {
  release(sequence);
  runs_[sequence] = std::move(run);
  if (runs_[sequence]->has_ended()) return;
  decoder_.set_adapter(sequence, runs_[sequence]->options.adapter);
  // A prompt that must wait looks when its turn comes, and then finds those before it too.
  if (prompts_.empty()) find_prefix(sequence);
  prompts_.push_back(sequence);
}

std::string Pipeline::cancel(std::size_t sequence) {
  release(sequence);
  return runs_[sequence]->finish(FinishReason::Cancelled);
}

Pipeline::Pieces Pipeline::advance() {
  fill();
  Pieces pieces;
  if (!in_flight_.empty()) {
    pieces = in_flight_.front().output.tokens.defined() ? take_draw() : take_chunk();
  } else if (const std::optional<std::size_t> sequence = sequence_to_guess()) {
    pieces = speculate(*sequence);
  }
  for (const auto& piece : pieces) {
    if (runs_[piece.sequence]->has_ended()) release(piece.sequence);
  }
  return pieces;
}

void Pipeline::warm_up() {
  decoder_.allocate_cache();
  if (tokenizer_) std::ignore = trie();
  if (device_.info().kind == DeviceKind::Cpu) return;
  decoder_.warm_up(drafter_ ? drafter_->padded(1) + 1 : 0);
  if (drafter_) drafter_->warm_up();
}

const grammar::TokenTrie& Pipeline::trie() {
  return trie_ ? *trie_ : trie_.emplace(*tokenizer_, classes_);
}

void Pipeline::fill() {
  const std::int64_t between_steps =
      device_.info().kind == DeviceKind::Cpu ? kCpuTokensBetweenSteps : decoder_.chunk();
  // A first token goes out before the step is compiled.
  const auto is_streaming = [](const std::optional<Run>& run) {
    return run && run->needs_steps() && !run->result.ids.empty();
  };
  while (in_flight_.size() < depth_) {
    if (open_step_) {
      if (!in_flight_.empty()) return;
      close_step();
    } else if (!std::ranges::any_of(runs_, is_streaming)) {
      if (prompts_.empty()) return;
      fed_since_step_ = 0;
      queue_chunk(decoder_.chunk());
    } else if (!prompts_.empty() && fed_since_step_ < between_steps) {
      fed_since_step_ += queue_chunk(std::min(between_steps, decoder_.chunk()));
    } else {
      if (sequence_to_guess()) return;
      fed_since_step_ = 0;
      queue_step();
    }
  }
}

void Pipeline::find_prefix(std::size_t sequence) {
  Run& run = *runs_[sequence];
  std::span<const std::int32_t> reusable = run.reusable();
  if (!decoder_.can_rewind()) reusable = reusable.first(resume(sequence));
  run.fed = pool_.take_prefix(reusable, run.blocks, run.options.cache_scope);
  run.result.reused_tokens = run.fed;
}

// Two points of a prompt are likely to begin another: where it parts from the texts in the cache,
// as after a system prompt, and its end, where a chat's next turn goes on. Snapshots lie between
// blocks, since only whole blocks are sure to stay in the pool.
std::int64_t Pipeline::resume(std::size_t sequence) {
  Run& run = *runs_[sequence];
  const CacheScope& scope = run.options.cache_scope;
  const std::int64_t shared = pool_.whole_prefix(run.reusable(), scope);
  const std::int64_t settled = std::max<std::int64_t>(std::ssize(run.prompt) - kUnsettledTokens, 0);
  if (run.options.reuse_cache) run.snapshot_points = {shared, settled - (settled % kBlockSize)};
  const Snapshots::Snapshot* snapshot = snapshots_.find(run.reusable().first(shared), scope);
  if (!snapshot) return 0;
  decoder_.restore(sequence, snapshot->states);
  return std::ssize(snapshot->tokens);
}

bool Pipeline::gains_by_waiting(const Run& run) const {
  if (run.fed > 0) return false;
  const std::span<const std::int32_t> own = run.reusable();
  return std::ranges::any_of(prompts_, [&](std::size_t sequence) {
    const Run& other = *runs_[sequence];
    const bool shares =
        other.options.reuse_cache && other.options.cache_scope == run.options.cache_scope;
    if (other.fed == 0 || !shares) return false;
    const std::int64_t common = std::ranges::mismatch(own, other.prompt).in1 - own.begin();
    if (decoder_.can_rewind()) return common - (common % kBlockSize) > other.fed;
    const auto point = other.snapshot_points.upper_bound(other.fed);
    return point != other.snapshot_points.end() && *point <= common;
  });
}

// A prompt goes to the back only when the next chunk is chosen, so one that came during its last
// chunk is ahead of it. The loop ends, since a prompt waits only for one that has begun.
std::size_t Pipeline::next_prompt() {
  for (bool passes = front_had_turn_; passes || gains_by_waiting(*runs_[prompts_.front()]);
       passes = false) {
    prompts_.push_back(prompts_.front());
    prompts_.pop_front();
  }
  return prompts_.front();
}

std::int64_t Pipeline::queue_chunk(std::int64_t limit) {
  const std::size_t sequence = next_prompt();
  Run& run = *runs_[sequence];
  if (run.blocks.empty()) find_prefix(sequence);
  if (const auto point = run.snapshot_points.upper_bound(run.fed);
      point != run.snapshot_points.end()) {
    limit = std::min(limit, *point - run.fed);
  }
  if (run.options.prompt_logprobs) limit = std::min(limit, decoder_.scored_chunk());
  const auto rest = std::span<const std::int32_t>(run.prompt).subspan(run.fed);
  const auto ids = rest.first(std::min<std::size_t>(limit, rest.size()));
  const bool is_last = ids.size() == rest.size();
  make_room(sequence, run.fed + std::ssize(ids));

  Work chunk{.ends_run = is_last && run.budget == 0};
  if (run.options.prompt_logprobs) {
    chunk.prompt_predictions = std::min(ids.size(), rest.size() - 1);
    chunk.output =
        decoder_.score(ids, rest.subspan(1, chunk.prompt_predictions), sequence, run.fed);
  } else {
    chunk.output = {.stream = decoder_.prefill(ids, sequence, run.fed), .seats = {{sequence}}};
  }
  std::optional<Output> first_draw;
  if (is_last && run.budget > 0) {
    Masks mask;
    if (run.options.grammar) {
      run.matcher.emplace(*run.options.grammar, trie(), run.eos_ids);
      mask = open_masks(1);
      run.fill_mask(mask);
    }
    first_draw = decoder_.join(sequence, chunk.output.stream, run.prompt, run.options, run.eos_ids,
                               {std::move(mask), std::nullopt});
    run.draws = 1;
  }

  run.fed += std::ssize(ids);
  if (run.options.reuse_cache) pool_.record(run.blocks, run.stored(), run.options.cache_scope);
  if (run.snapshot_points.contains(run.fed)) {
    snapshots_.make_room();
    snapshots_.add({run.stored(), run.options.cache_scope, decoder_.snapshot(sequence)});
  }
  front_had_turn_ = !is_last;
  if (is_last) prompts_.pop_front();
  if (!first_draw || run.options.prompt_logprobs) in_flight_.push_back(std::move(chunk));
  if (first_draw) in_flight_.push_back({std::move(*first_draw)});
  return bucket(std::ssize(ids), limit, device_);
}

void Pipeline::queue_step() {
  bool needs_masks = false;
  for (std::size_t i = 0; i < runs_.size(); ++i) {
    if (runs_[i] && runs_[i]->needs_steps()) {
      make_room(i, std::ssize(runs_[i]->prompt) + runs_[i]->draws);
      needs_masks |= runs_[i]->matcher.has_value();
    } else {
      decoder_.leave(i);
    }
  }
  const std::vector<Seat>& seats =
      needs_masks ? open_step_.emplace(decoder_.open_step()).batch.seats
                  : in_flight_.emplace_back(Work{decoder_.step()}).output.seats;
  for (const Seat seat : seats) ++runs_[seat.sequence]->draws;
}

void Pipeline::close_step() {
  const Decoder::OpenStep step = *std::exchange(open_step_, std::nullopt);
  Masks masks = open_masks(step.batch.rows);
  for (const auto [sequence, row] : step.batch.seats)
    runs_[sequence]->fill_mask(row_of(masks, row));
  in_flight_.push_back({decoder_.close_step(step, masks)});
}

Masks Pipeline::open_masks(std::int64_t rows) const {
  return Masks(rows * ceil_div<std::int64_t>(classes_, 32), ~0U);
}

std::span<std::uint32_t> Pipeline::row_of(Masks& masks, std::size_t row) const {
  const auto words = ceil_div<std::size_t>(classes_, 32);
  return std::span(masks).subspan(row * words, words);
}

void Pipeline::make_room(std::size_t sequence, std::int64_t positions) {
  pool_.extend(runs_[sequence]->blocks, positions);
  decoder_.set_blocks(sequence, runs_[sequence]->blocks);
}

Pipeline::Pieces Pipeline::take_chunk() {
  const Work& work = in_flight_.front();
  const std::size_t sequence = work.output.seats[0].sequence;
  Run& run = *runs_[sequence];
  if (work.output.predicted.empty()) {
    std::ignore = work.output.stream.to_vector<float>();  // Only to wait for it.
  } else {
    std::vector<Prediction> predictions = read_predictions(work.output.predicted);
    predictions.resize(work.prompt_predictions);
    const auto is_number = [](const Prediction& own) { return !std::isnan(own.actual.logprob); };
    if (!std::ranges::all_of(predictions, is_number)) return recover({sequence});
    run.take_prompt_predictions(predictions);
  }
  if (work.ends_run) run.finish(FinishReason::Length);
  in_flight_.pop_front();
  return {{sequence, ""}};
}

Pipeline::Pieces Pipeline::take_draw() {
  const Output output = in_flight_.front().output;
  raise_faults(output.seats);
  const std::vector<std::int32_t> tokens = read_tokens(output.tokens);
  std::vector<std::size_t> failed;
  for (const auto [sequence, row] : output.seats) {
    if (tokens[row] < 0) failed.push_back(sequence);
  }
  if (!failed.empty()) return recover(failed);

  std::vector<Prediction> predictions;
  if (!output.predicted.empty()) predictions = read_predictions(output.predicted);
  in_flight_.pop_front();
  Pieces pieces;
  for (const auto [sequence, row] : output.seats) {
    const Prediction* prediction = predictions.empty() ? nullptr : &predictions[row];
    pieces.push_back({sequence, runs_[sequence]->take(tokens[row], prediction)});
  }
  return pieces;
}

// A NaN at one position spreads to the earlier ones of its chunk, since attention multiplies it by
// a weight of zero. So the blocks that a run found in the cache may have been spoilt by another,
// whose failure had yet to show or which was cancelled before it could. Such a run fails at its
// first token, and gets a second try with blocks of its own.
Pipeline::Pieces Pipeline::recover(const std::vector<std::size_t>& failed) {
  Pieces restarted;
  for (const std::size_t sequence : failed) {
    Run& run = *runs_[sequence];
    pool_.discard(run.blocks);
    snapshots_.discard(run.prompt);
    release(sequence);
    if (run.result.reused_tokens > 0 && run.result.ids.empty()) {
      run.restart_without_reuse();
      prompts_.push_back(sequence);
      restarted.push_back({sequence, ""});
    } else {
      run.finish(FinishReason::Cancelled);
    }
  }
  if (restarted.size() < failed.size()) fail_not_finite();
  return restarted;
}

void Pipeline::raise_faults(const std::vector<Seat>& seats) {
  std::string fault;
  for (const Seat seat : seats) {
    if (runs_[seat.sequence]->fault.empty()) continue;
    fault = runs_[seat.sequence]->fault;
    cancel(seat.sequence);
  }
  if (!fault.empty()) fail(ErrorKind::Unsupported, fault);
}

void Pipeline::release(std::size_t sequence) {
  if (std::optional<Run>& run = runs_[sequence]; run && !run->blocks.empty()) {
    if (run->options.reuse_cache)
      pool_.record(run->blocks, run->stored(), run->options.cache_scope);
    pool_.release(run->blocks);
  }
  decoder_.leave(sequence);
  if (!prompts_.empty() && prompts_.front() == sequence) front_had_turn_ = false;
  std::erase(prompts_, sequence);
  if (drafted_ == sequence) drafted_.reset();
  const auto is_own = [&](Seat seat) { return seat.sequence == sequence; };
  for (Work& work : in_flight_) std::erase_if(work.output.seats, is_own);
  if (open_step_) std::erase_if(open_step_->batch.seats, is_own);
  if (open_step_ && open_step_->batch.seats.empty()) open_step_.reset();
  std::erase_if(in_flight_, [](const Work& work) { return work.output.seats.empty(); });
}

}  // namespace weft::inference
