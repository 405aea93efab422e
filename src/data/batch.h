#pragma once

#include <weft/language_model.h>
#include <weft/tensor.h>

#include <cstdint>
#include <span>
#include <vector>

namespace weft::data {

/// What a row of a batch holds.
enum class Layout : std::uint8_t {
  Window,  ///< One sequence.
  Packed,  ///< Several examples, side by side in one sequence.
  Pair,    ///< Two sequences: the chosen side of a preference, and then the rejected one.
};

[[nodiscard]] constexpr std::int64_t sequences_per_row(Layout layout) {
  return layout == Layout::Pair ? 2 : 1;
}

/// Sequences of one length, row after row, and the token that follows each position.
struct Batch {
  static constexpr std::int32_t kNoTarget = -1;

  /// A batch of padding, which adds nothing to a loss.
  Batch(std::int64_t rows, std::int64_t context, Layout layout = Layout::Window);
  /// Uniform tokens, for measuring speed.
  [[nodiscard]] static Batch random(std::int64_t rows, std::int64_t context,
                                    std::int64_t vocabulary, std::uint32_t seed = 0);

  [[nodiscard]] std::int64_t target_count() const;
  /// The positions of a sequence up to its last target.
  [[nodiscard]] std::int64_t length_of(std::int64_t sequence) const;
  /// The positions that a step computes, but for the little padding that packed pairs get.
  [[nodiscard]] std::int64_t token_count() const;
  /// The positions of a row.
  [[nodiscard]] std::int64_t row_size() const { return sequences_per_row(layout) * context; }

  /// `count` rows from `first` on, for `DeviceBatch`. Those from `end` on are padding, so that
  /// every part of a batch has one shape, and runs one program. Pairs need `pack_pairs` first.
  [[nodiscard]] Tensors upload(std::int64_t first, std::int64_t end, std::int64_t count,
                               const Device& device) const;
  /// The positions that the head must run on for any `count` rows. Each answer costs a program, so
  /// it is a whole number of quarters of their positions.
  [[nodiscard]] std::int64_t head_positions(std::int64_t count) const;

  std::int64_t rows;
  std::int64_t context;
  Layout layout;
  std::vector<std::int32_t> ids;
  std::vector<std::int32_t> targets;
  // As in `LossOptions`, and empty unless the rows are packed.
  std::vector<std::int32_t> sequence_ids;
  std::vector<std::int32_t> positions;
  /// If the rows are pairs: the number of each among all pairs of the run.
  std::vector<std::int64_t> pairs{};
};

/// The arguments of a model's loss, from what `Batch::upload` gave.
struct DeviceBatch {
  explicit DeviceBatch(std::span<const Tensor> uploaded, LossOptions given = {});

  Tensor ids;
  Tensor targets;
  LossOptions options;
};

}  // namespace weft::data
