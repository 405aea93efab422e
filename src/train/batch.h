#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <vector>

namespace weft::train {

/// Sequences of one length, row after row, and the token that follows each position.
struct Batch {
  static constexpr std::int32_t kNoTarget = -1;

  /// A batch of padding, which adds nothing to a loss.
  Batch(std::int64_t rows, std::int64_t context);
  /// Uniform tokens, for measuring speed.
  [[nodiscard]] static Batch random(std::int64_t rows, std::int64_t context,
                                    std::int64_t vocabulary, std::uint32_t seed = 0);

  /// The ids and the targets of `count` rows from `first` on. Rows beyond the last are padding, so
  /// that every part of a batch has one shape, and runs one program.
  [[nodiscard]] Tensors upload(std::int64_t first, std::int64_t count, const Device& device) const;

  std::int64_t rows;
  std::int64_t context;
  std::vector<std::int32_t> ids;
  std::vector<std::int32_t> targets;
};

}  // namespace weft::train
