#pragma once

#include <weft/generate.h>
#include <weft/transforms.h>

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "generate/block_pool.h"
#include "generate/rows.h"
#include "generate/sampling.h"
#include "models/architecture.h"
#include "ops/leeway.h"

namespace weft::inference {

/// Work that the device does or has done, and that the host has yet to read.
struct Output {
  Tensor stream{};          ///< After a chunk of a prompt: its last token's, [1, C].
  Tensor tokens{};          ///< After a draw: for `read_tokens`.
  Tensors predicted{};      ///< For `read_predictions`, if any were asked for.
  std::vector<Seat> seats;  ///< Whom it is for.
};

/// The most guesses that one step checks.
inline constexpr std::int64_t kMostGuesses = 7;

/// A `grammar::TokenMask` for each row of a draw, one after the other. If it is empty, any token
/// may be drawn.
using Masks = std::vector<std::uint32_t>;

/// The device's half of generation: a KV cache, the programs that fill it, and the `Rows` from
/// which each step knows what to do. Nothing but `warm_up` waits for the device.
///
/// A step has two halves: one feeds tokens to the model, and one draws from its result. They are
/// separate programs, so that the host can build masks in between, and so that an option of the
/// draw multiplies only small programs. A step without any option runs as one.
class Decoder {
 public:
  /// A step whose tokens have been fed, and whose draw is still to come.
  struct OpenStep {
    Rows::Batch batch;
    Tensor stream;
  };

  /// What a sequence's first draw takes besides its options.
  struct Start {
    Masks mask;
    std::optional<std::uint32_t> key;  ///< By default as `key_for` gives it.
  };

  /// Only the first `classes` tokens are ever drawn. Throws `OutOfMemory` if the device has no
  /// room for the KV cache.
  Decoder(const LanguageModel& model, std::int64_t classes, const InferenceOptions& options,
          std::int64_t sequences = 1);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  [[nodiscard]] std::int64_t context() const { return context_; }
  [[nodiscard]] std::int64_t chunk() const { return chunk_; }
  /// The most tokens that `score` takes.
  [[nodiscard]] std::int64_t scored_chunk() const;
  [[nodiscard]] std::int64_t block_count() const;
  /// The rows of a step for that many sequences.
  [[nodiscard]] std::int64_t step_rows(std::int64_t sequences) const;

  /// Says where a sequence's first positions lie. At first, each has a part of the cache to itself.
  void set_blocks(std::size_t sequence, const Blocks& blocks);

  /// Which of `InferenceOptions::adapters` a sequence has from now on, if any.
  void set_adapter(std::size_t sequence, std::optional<std::size_t> adapter);

  /// Stores `ids` from position `start` on, and returns the last one's stream [1, C].
  [[nodiscard]] Tensor prefill(std::span<const std::int32_t> ids, std::size_t sequence = 0,
                               std::int64_t start = 0) const;
  /// The same for one chunk, with the predictions of the tokens that follow each, `next_ids`.
  [[nodiscard]] Output score(std::span<const std::int32_t> ids,
                             std::span<const std::int32_t> next_ids, std::size_t sequence,
                             std::int64_t start) const;

  /// See `models::Cache`. Without that, a sequence can go back only to position 0 or to a snapshot.
  [[nodiscard]] bool can_rewind() const { return cache_.can_rewind(); }
  /// Whether a sequence can at least take back the last `chunk` tokens that it was fed.
  [[nodiscard]] bool can_undo() const { return cache_.can_undo(); }
  [[nodiscard]] Tensors snapshot(std::size_t sequence) const;
  void restore(std::size_t sequence, const Tensors& snapshot) const;

  /// Draws the first new token from the `stream` that `prompt` left, and lets the sequence join.
  [[nodiscard]] Output join(std::size_t sequence, const Tensor& stream,
                            std::span<const std::int32_t> prompt, const GenerateOptions& options,
                            const std::vector<std::int32_t>& eos_ids, const Start& start = {});
  /// Feeds each sequence that has joined the token that it drew last, and draws the next. One that
  /// has drawn one of its `eos_ids` leaves the cache alone, and its result means nothing.
  [[nodiscard]] Output step();
  /// The two halves of that. Between them, sequences may leave, but none may join.
  [[nodiscard]] OpenStep open_step();
  [[nodiscard]] Output close_step(const OpenStep& step, const Masks& masks);

  // A step that checks guesses has the same two halves, for one sequence.
  /// Stores `ids` from position `start` on: the sequence's last token, and then guesses at the next
  /// ones. Returns the stream [length, C] of all, and of any padding.
  [[nodiscard]] Tensor feed_guesses(std::span<const std::int32_t> ids, std::int64_t length,
                                    std::size_t sequence, std::int64_t start) const;
  /// Draws from each row of that stream, with its key, as if the `guesses` before it were right.
  [[nodiscard]] Output draw_after_guesses(std::size_t sequence, const Tensor& stream,
                                          std::span<const std::int32_t> guesses,
                                          const std::vector<std::uint32_t>& keys,
                                          const Masks& masks);
  /// Goes on from the `drawn` tokens that were kept, the last of which lies at `position`.
  void accept(std::size_t sequence, std::span<const std::int32_t> drawn, std::int64_t position,
              std::uint32_t key);

  /// Takes a sequence out of the steps, unless it is out already.
  void leave(std::size_t sequence) { rows_.leave(sequence); }

  /// Takes the KV cache's memory, which otherwise happens at its first use.
  void allocate_cache() const;
  /// Makes all leave, and runs each program once, leaving the cache as it is. That includes those
  /// for guesses of this length, unless it is 0.
  void warm_up(std::int64_t guess_length = 0);

 private:
  enum class Program : std::uint8_t { Step, Feed, Draw, FirstDraw, DrawAfterGuesses, Accept };

  /// What a program is compiled for.
  struct Variant {
    Program program = Program::Step;
    std::int64_t rows = 1;
    bool is_far = false;  ///< Whether any row is far into its context.
    Extras extras{};

    auto operator<=>(const Variant&) const = default;
  };

  [[nodiscard]] Tensors chunk_arguments(std::span<const std::int32_t> ids, std::int64_t length,
                                        std::size_t sequence, std::int64_t start) const;
  [[nodiscard]] Tensor mask_of(const Masks& masks, std::int64_t rows);
  [[nodiscard]] Rows::Batch next_batch();
  void upload_table();
  Tensors run(const Variant& variant, const Tensors& arguments = {});

  // These are traced.
  [[nodiscard]] Tensors trace(const Variant& variant, const Tensors& arguments) const;
  [[nodiscard]] Tensor feed(const Tensor& ids, models::Pass pass, Precision precision) const;
  [[nodiscard]] Tensor feed_chunk(const Tensors& arguments, bool only_last) const;
  [[nodiscard]] Tensor feed_rows(const Variant& variant) const;
  [[nodiscard]] Tensor logits(const Tensor& stream, Precision precision, bool predicts) const;
  [[nodiscard]] Tensors draw(const Tensor& stream, const RowState& state, const Tensor& mask,
                             bool predicts, Precision precision) const;
  [[nodiscard]] Tensors draw_rows(const Variant& variant, const Tensor& stream,
                                  const Tensor& mask) const;
  [[nodiscard]] Precision precision_of_step(std::int64_t rows) const;

  LanguageModel model_;
  std::int64_t classes_;
  std::int64_t context_;
  std::int64_t chunk_;
  Precision precision_;
  ops::Leeway leeway_;
  models::Cache cache_;
  std::vector<Blocks> blocks_;          ///< By sequence.
  std::vector<std::int64_t> adapters_;  ///< By sequence, with -1 for none.
  bool has_adapters_;

  Rows rows_;
  Variable table_;         ///< The blocks of each row.
  Variable slots_;         ///< The sequence of each row.
  Variable row_adapters_;  ///< The adapter of each row.
  bool is_table_current_ = false;
  std::map<std::int64_t, Tensor> open_masks_;  ///< Those that allow all, by their rows.

  Compiled prefill_chunk_;
  Compiled score_chunk_;
  Compiled guess_chunk_;
  Compiled restore_;
  std::map<Variant, Compiled> programs_;
};

}  // namespace weft::inference
