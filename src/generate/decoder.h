#pragma once

#include <weft/generate.h>
#include <weft/transforms.h>

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "generate/block_pool.h"
#include "generate/sampling.h"
#include "models/architecture.h"
#include "ops/leeway.h"

namespace weft::inference {

/// Work that the device does or has done, and that the host has yet to read.
struct Output {
  struct Seat {
    std::size_t sequence = 0;
    std::size_t row = 0;
  };

  Tensor stream{};          ///< After a chunk of a prompt: its last token's, [1, C].
  Tensor tokens{};          ///< After a draw: for `read_tokens`.
  Tensors predicted{};      ///< For `read_predictions`, if any were asked for.
  std::vector<Seat> seats;  ///< Whom it is for.
};

/// The device's half of generation: a KV cache, the programs that fill it, and the state from which
/// each step knows what to do. A sequence joins or leaves between any two steps, and meanwhile has
/// a row of that state. A step takes only the first rows, into which the sequences move as others
/// leave. Nothing but `warm_up` waits for the device.
class Decoder {
 public:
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

  /// Stores `ids` from position `start` on, and returns the last one's stream [1, C].
  [[nodiscard]] Tensor prefill(std::span<const std::int32_t> ids, std::size_t sequence = 0,
                               std::int64_t start = 0) const;
  /// The same for one chunk, with the predictions of the tokens that follow each, `next_ids`.
  [[nodiscard]] Output score(std::span<const std::int32_t> ids,
                             std::span<const std::int32_t> next_ids, std::size_t sequence,
                             std::int64_t start) const;

  /// See `models::Cache`. Without that, a sequence can go back only to position 0 or to a snapshot.
  [[nodiscard]] bool can_rewind() const { return cache_.can_rewind(); }
  [[nodiscard]] Tensors snapshot(std::size_t sequence) const;
  void restore(std::size_t sequence, const Tensors& snapshot) const;

  /// Draws the first new token from the `stream` that `prompt` left, and lets the sequence join.
  [[nodiscard]] Output join(std::size_t sequence, const Tensor& stream,
                            std::span<const std::int32_t> prompt, const GenerateOptions& options,
                            const std::vector<std::int32_t>& eos_ids);
  /// Feeds each sequence that has joined the token that it drew last, and draws the next. One that
  /// has drawn one of its `eos_ids` leaves the cache alone, and its result means nothing.
  [[nodiscard]] Output step();
  /// Takes a sequence out of the steps, unless it is out already.
  void leave(std::size_t sequence);

  /// Takes the KV cache's memory, which otherwise happens at its first use.
  void allocate_cache() const;
  /// Makes all leave, and runs each program once, leaving the cache as it is.
  void warm_up();

 private:
  /// What the host knows of a row.
  struct Row {
    std::optional<std::size_t> sequence;
    bool is_paused = true;  ///< On the device. An empty row is paused before a step includes it.
    Extras extras;
    std::int64_t position = 0;  ///< Of the token that it feeds next, at most.
  };

  struct StepKind {
    std::int64_t rows = 1;
    bool is_far = false;  ///< Whether any row is far into its context.
    Extras extras;

    auto operator<=>(const StepKind&) const = default;
  };

  [[nodiscard]] Tensors chunk_arguments(std::span<const std::int32_t> ids, std::int64_t length,
                                        std::size_t sequence, std::int64_t start) const;
  [[nodiscard]] std::size_t first_free_row() const;
  void move(std::size_t from, std::size_t to);
  /// Brings all sequences into the first `count` rows, and pauses the others among those.
  void gather_rows(std::size_t count);
  void upload_table();
  [[nodiscard]] Tensors run_step(const StepKind& kind);

  // These are traced.
  [[nodiscard]] Tensor feed(const Tensor& ids, models::Pass pass, Precision precision) const;
  [[nodiscard]] Tensor feed_chunk(const Tensors& arguments, bool only_last) const;
  [[nodiscard]] Tensor logits(const Tensor& stream, Precision precision, bool predicts) const;
  [[nodiscard]] Tensors draw_and_predict(const Tensor& stream, Precision precision, RowState& state,
                                         bool predicts) const;
  [[nodiscard]] Tensors first_step(const Tensors& arguments, bool predicts) const;
  [[nodiscard]] Tensors next_step(const StepKind& kind) const;
  void set_row(std::size_t field, const Tensor& row, const Tensor& value) const;

  LanguageModel model_;
  std::int64_t classes_;
  std::int64_t context_;
  std::int64_t chunk_;
  Precision precision_;
  ops::Leeway leeway_;
  models::Cache cache_;
  std::vector<Blocks> blocks_;  ///< By sequence.
  std::vector<Row> rows_;
  std::vector<Variable> state_;  ///< The fields of a `RowState`.
  Variable table_;               ///< The blocks of each row.
  Variable slots_;               ///< The sequence of each row.
  bool is_table_current_ = false;

  Compiled prefill_chunk_;
  Compiled score_chunk_;
  Compiled pause_;
  Compiled restore_;
  std::map<bool, Compiled> first_steps_;  ///< By whether it predicts.
  std::map<bool, Compiled> moves_;        ///< By whether the row adjusts its logits.
  std::map<StepKind, Compiled> steps_;
};

}  // namespace weft::inference
