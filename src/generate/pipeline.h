#pragma once

#include <weft/generate.h>

#include <deque>
#include <optional>
#include <vector>

#include "generate/block_pool.h"
#include "generate/decoder.h"
#include "generate/drafter.h"
#include "generate/run.h"
#include "generate/snapshots.h"

namespace weft::inference {

/// Decides what the device does next, keeps it some work ahead of the host, and hands each result
/// to its runs. The device works in order, so a run may start or end, and its blocks and its row
/// may go to another, without waiting for the work in flight.
class Pipeline {
 public:
  using Pieces = std::vector<BatchGenerator::Piece>;

  Pipeline(const LanguageModel& model, std::optional<Tokenizer> tokenizer,
           const InferenceOptions& options, std::size_t sequences);

  [[nodiscard]] std::int64_t context() const { return decoder_.context(); }
  [[nodiscard]] const std::optional<Run>& run(std::size_t sequence) const {
    return runs_[sequence];
  }

  /// Replaces that sequence's run.
  void start(std::size_t sequence, Run run);
  /// Ends a run that is under way, and returns the text that it held back.
  std::string cancel(std::size_t sequence);
  /// As `BatchGenerator::next`.
  [[nodiscard]] Pieces advance();
  /// No run may be under way.
  void warm_up();

 private:
  struct Work {
    Output output;
    std::size_t prompt_predictions = 0;  ///< How many of a chunk's are not for padding.
    bool ends_run = false;               ///< The last chunk of a run that draws nothing.
  };

  void fill();
  void find_prefix(std::size_t sequence);
  /// Goes on from a snapshot if there is one, and returns the number of its tokens.
  [[nodiscard]] std::int64_t resume(std::size_t sequence);
  /// Whether a prompt that has not begun would find more of itself in the cache if it let another
  /// go on first.
  [[nodiscard]] bool gains_by_waiting(const Run& run) const;
  /// Brings the prompt whose turn it is to the front, and returns its sequence.
  [[nodiscard]] std::size_t next_prompt();
  /// Queues at most `limit` tokens of the next prompt, and returns their padded number.
  std::int64_t queue_chunk(std::int64_t limit);
  void queue_step();
  /// Draws for the step that waited for its masks.
  void close_step();
  /// Masks that allow all in so many rows, and the part of those that belongs to one.
  [[nodiscard]] Masks open_masks(std::int64_t rows) const;
  [[nodiscard]] std::span<std::uint32_t> row_of(Masks& masks, std::size_t row) const;

  // These two are in speculation.cpp.
  /// The sequence whose next tokens are worth guessing, if there is one.
  [[nodiscard]] std::optional<std::size_t> sequence_to_guess();
  /// A step that checks guesses. No work may be in flight.
  [[nodiscard]] Pieces speculate(std::size_t sequence);

  /// Gives a run's blocks room for `positions`.
  void make_room(std::size_t sequence, std::int64_t positions);

  [[nodiscard]] Pieces take_chunk();
  [[nodiscard]] Pieces take_draw();
  /// Ends or restarts the runs whose logits were not finite. Throws if any has ended.
  [[nodiscard]] Pieces recover(const std::vector<std::size_t>& failed);
  /// Ends the runs among `seats` that have a `fault`, and throws if there are any.
  void raise_faults(const std::vector<Seat>& seats);
  [[nodiscard]] const grammar::TokenTrie& trie();
  /// Frees all that a sequence holds: its blocks, its row and its seats in the work in flight.
  void release(std::size_t sequence);

  Device device_;
  std::optional<Tokenizer> tokenizer_;
  std::int64_t classes_;
  std::optional<grammar::TokenTrie> trie_;  ///< Built for the first grammar.
  Decoder decoder_;
  std::unique_ptr<Drafter> drafter_;
  std::optional<std::size_t> drafted_;  ///< The sequence that the drafter has followed.
  BlockPool pool_;
  Snapshots snapshots_;
  std::size_t depth_;  ///< Of the work in flight.
  std::vector<std::optional<Run>> runs_;
  std::deque<std::size_t> prompts_;  ///< The sequences that wait for chunks, in order.
  bool front_had_turn_ = false;      ///< Whether the last chunk was of the first in `prompts_`.
  std::int64_t fed_since_step_ = 0;
  std::deque<Work> in_flight_;
  /// A step comes here if a grammar must see all tokens in flight before its draw. The device runs
  /// the step's first half meanwhile, so it does not wait for the masks.
  std::optional<Decoder::OpenStep> open_step_;
};

}  // namespace weft::inference
