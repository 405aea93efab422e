// Speculative decoding, after "Fast Inference from Transformers via Speculative Decoding"
// (Leviathan et al., 2023). One step feeds the last token and some guesses, and draws after each of
// them with the key that a plain step would have had there. A draw counts as long as all guesses
// before it were the tokens drawn. So the text is the very one that plain steps give, rounding
// aside, and no distribution needs correcting.

#include <algorithm>
#include <utility>

#include "generate/pipeline.h"

namespace weft::inference {
namespace {

/// A step gives one token more than it has guesses.
std::int64_t room_for_guesses(const Run& run) { return run.budget - run.draws - 1; }

}  // namespace

// Several sequences share the reading of the weights already, which is all that guessing saves.
std::optional<std::size_t> Pipeline::sequence_to_guess() {
  const auto is_under_way = [](const std::optional<Run>& run) { return run && !run->has_ended(); };
  if (!drafter_ || std::ranges::count_if(runs_, is_under_way) != 1) return std::nullopt;
  const std::size_t sequence = std::ranges::find_if(runs_, is_under_way) - runs_.begin();
  const Run& run = *runs_[sequence];
  if (run.result.ids.empty() || !run.needs_steps()) return std::nullopt;
  if (std::exchange(drafted_, sequence) != sequence) drafter_->follow(run);
  return drafter_->worthwhile(run, room_for_guesses(run)) > 0 ? drafted_ : std::nullopt;
}

Pipeline::Pieces Pipeline::speculate(std::size_t sequence) {
  Run& run = *runs_[sequence];
  const std::vector<std::int32_t> guesses =
      drafter_->guess(run, drafter_->worthwhile(run, room_for_guesses(run)));
  const std::int64_t length = drafter_->padded(std::ssize(guesses)) + 1;
  const std::int64_t start = std::ssize(run.prompt) + run.draws - 1;
  const auto key_after = [&](std::int64_t position) {
    return key_for(run.options.seed, std::ssize(run.prompt), position);
  };
  std::vector<std::int32_t> ids = guesses;
  ids.insert(ids.begin(), run.result.ids.back());
  make_room(sequence, start + std::ssize(ids));
  const Tensors snapshot = decoder_.can_undo() ? Tensors() : decoder_.snapshot(sequence);
  const Tensor stream = decoder_.feed_guesses(ids, length, sequence, start);

  std::vector<std::uint32_t> keys(length);
  Masks masks = run.matcher ? open_masks(length) : Masks();
  std::string ahead;
  for (std::int64_t i = 0; i < std::ssize(ids); ++i) {
    keys[i] = key_after(start + i);
    if (!run.matcher || ids[i] >= classes_) continue;
    if (i > 0) ahead += tokenizer_->token(ids[i]);
    run.fill_mask(row_of(masks, i), ahead);
  }
  const Output output = decoder_.draw_after_guesses(sequence, stream, guesses, keys, masks);
  raise_faults(output.seats);

  std::vector<std::int32_t> drawn = read_tokens(output.tokens);
  const std::int64_t right = std::ranges::mismatch(guesses, drawn).in1 - guesses.begin();
  drawn.resize(right + 1);
  if (drawn.back() < 0) return recover({sequence});
  drafter_->learn(std::ssize(guesses), right);
  run.result.drafted_tokens += std::ssize(guesses);
  run.result.accepted_tokens += right;

  std::vector<Prediction> predictions;
  if (!output.predicted.empty()) predictions = read_predictions(output.predicted);
  std::string text;
  for (std::size_t i = 0; i < drawn.size() && !run.has_ended(); ++i) {
    ++run.draws;
    text += run.take(drawn[i], predictions.empty() ? nullptr : &predictions[i]);
  }
  if (run.has_ended()) return {{sequence, text}};

  if (!snapshot.empty() && drawn.size() < ids.size()) {
    decoder_.restore(sequence, snapshot);
    std::ignore = decoder_.feed_guesses(std::span(ids).first(right + 1),
                                        drafter_->padded(right) + 1, sequence, start);
  }
  const std::int64_t position = start + std::ssize(drawn);
  decoder_.accept(sequence, drawn, position, key_after(position));
  return {{sequence, text}};
}

}  // namespace weft::inference
