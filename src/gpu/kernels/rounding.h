#pragma once

#include <vector>

#include "gpu/kernels/lowering.h"
#include "ops/packed.h"

// Floats as small levels times one f32 scale for each group of neighbours, so that a product can
// sum a group in integers or in f16. The scale keeps f32's range, and an outlier coarsens only its
// own group.

namespace weft::gpu {

/// A group of floats in signed bytes, four to a word: x ≈ scale · level.
struct ByteGroup {
  /// Rounds the vectors of four that a team holds. The scale is not finite unless all values are.
  explicit ByteGroup(const std::vector<F32>& quads, Team team = {});

  std::vector<U32> words;
  F32 scale;
};

/// A group in levels of two signed bytes: x ≈ scale · (256 · upper + lower).
struct TwoByteGroup {
  explicit TwoByteGroup(const std::vector<F32>& quads, Team team = {});

  /// Of this thread's levels.
  [[nodiscard]] I32 sum() const;

  std::vector<U32> upper, lower;
  F32 scale;
};

/// The sum of the signed bytes in some words.
[[nodiscard]] I32 sum_of_bytes(const std::vector<U32>& words);
/// The four signed bytes of a word.
[[nodiscard]] F32 byte_values(U32 word);

/// How the rows of a matrix lie once they are rounded. A row's words are the levels of all its
/// groups, and then the factors of each: its scale, and perhaps the sum of its rounded values.
struct Rounding {
  bool is_bytes = true;  ///< Else the levels are f16, from -1 to 1.
  int group = quant::kUnit;
  bool has_sums = false;  ///< Which the offsets of quantised weights multiply.

  [[nodiscard]] int levels_per_word() const { return is_bytes ? 4 : 2; }
  [[nodiscard]] int factors() const { return has_sums ? 2 : 1; }
};

/// One operand of rounded rows, as a kernel sees it. What lies beyond it reads as zeros.
class RoundedRows {
 public:
  RoundedRows(Operand words, const Rounding& rounding, std::int64_t width);

  /// Four words of levels, from a column that starts such a vector.
  [[nodiscard]] U32 levels(U32 row, U32 column) const;
  [[nodiscard]] F32 factors(U32 row, U32 group) const;
  /// Rounds and stores one group, of which each member of a team has a stretch.
  void store(U32 row, U32 group, const std::vector<F32>& quads, Team team = {}) const;

 private:
  Operand words_;
  Rounding rounding_;
  std::int64_t groups_;
};

/// Adds a pass that rounds the rows of `matrix`, and returns their words.
[[nodiscard]] View round_rows(Lowering& lowering, const View& matrix, const Rounding& rounding);
/// The same for the columns of quantised rows, in bytes with groups of 32.
[[nodiscard]] View round_columns(Lowering& lowering, const ops::Packing& packing, const View& rows);

}  // namespace weft::gpu
