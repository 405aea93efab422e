#pragma once

#include <weft/language_model.h>
#include <weft/tensor.h>

#include <cstdint>
#include <span>
#include <vector>

namespace weft::train {

/// Sequences of one length, row after row, and the token that follows each position.
struct Batch {
  static constexpr std::int32_t kNoTarget = -1;

  /// A batch of padding, which adds nothing to a loss.
  Batch(std::int64_t rows, std::int64_t context, bool packed = false);
  /// Uniform tokens, for measuring speed.
  [[nodiscard]] static Batch random(std::int64_t rows, std::int64_t context,
                                    std::int64_t vocabulary, std::uint32_t seed = 0);

  [[nodiscard]] std::int64_t target_count() const;

  /// `count` rows from `first` on, for `summed_loss`. Those from `end` on are padding, so that
  /// every part of a batch has one shape, and runs one program.
  [[nodiscard]] Tensors upload(std::int64_t first, std::int64_t end, std::int64_t count,
                               const Device& device) const;
  /// The positions that the head must run on for any `count` rows. Each answer costs a program, so
  /// it is a whole number of quarters of their positions.
  [[nodiscard]] std::int64_t head_positions(std::int64_t count) const;

  std::int64_t rows;
  std::int64_t context;
  bool packed;  ///< Whether a row may hold several examples.
  std::vector<std::int32_t> ids;
  std::vector<std::int32_t> targets;
  // As in `LossOptions`, and empty unless `packed`.
  std::vector<std::int32_t> sequence_ids;
  std::vector<std::int32_t> positions;
};

/// The loss of the rows that `Batch::upload` gave, summed over their targets.
[[nodiscard]] Tensor summed_loss(const LanguageModel& model, std::span<const Tensor> rows,
                                 LossOptions options = {});

}  // namespace weft::train
