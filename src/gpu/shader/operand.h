#pragma once

#include <cstdint>
#include <vector>

#include "gpu/shader/bindings.h"

namespace weft::gpu::shader {

/// The address of element `index`, in row-major order, of a view that starts at zero.
[[nodiscard]] U32 address_of(const Shape& shape, const Shape& strides, U32 index);

/// A tensor as a kernel sees it, with any strides and any type. Every access is safe: what lies
/// outside the tensor loads as zero, and is not stored.
class Operand {
 public:
  Operand(Array array, const compiler::View& view)
      : array_(std::move(array)), shape_(view.shape), strides_(view.strides), start_(view.offset) {}

  [[nodiscard]] DType dtype() const { return array_.dtype(); }
  [[nodiscard]] std::int64_t size(int axis) const { return shape_[axis]; }
  [[nodiscard]] std::int64_t stride(int axis) const { return strides_[axis]; }

  /// The part at one index of an axis, which it then lacks.
  [[nodiscard]] Operand at(int axis, U32 index) const;
  Operand operator[](U32 index) const { return at(0, index); }
  /// The part at a row-major index over the first `axes` axes.
  [[nodiscard]] Operand within(int axes, U32 index) const;
  [[nodiscard]] Operand transposed() const;
  /// The same tensor, but as if it were empty where `condition` is false.
  [[nodiscard]] Operand only_if(Bool condition) const;
  /// A matrix whose rows from `end` on count as outside it. They are then reached by `at` and by
  /// `load_patch` alone, one at a time, and so from any row.
  [[nodiscard]] Operand with_rows_below(U32 end) const;

  /// The elements from a row-major `index`, which is a multiple of `lanes`.
  [[nodiscard]] Expr load_any(U32 index, int lanes = 1) const;
  [[nodiscard]] F32 load(U32 index, int lanes = 1) const { return F32(load_any(index, lanes)); }
  /// An integer's bits, so that a negative id is beyond every range.
  [[nodiscard]] U32 load_bits(U32 index) const { return U32::from_bits(load_any(index)); }
  /// Eight floats as packed halves, from an index that is a multiple of eight.
  [[nodiscard]] U32 load_halves(U32 index, DType half) const;
  /// `count` floats in vectors of up to four, by the widest loads that the type allows.
  [[nodiscard]] std::vector<F32> load_run(U32 index, int count) const;
  /// The [rows][columns] scalars of a matrix from a corner, by wide loads along whichever axis is
  /// contiguous.
  [[nodiscard]] std::vector<std::vector<F32>> load_patch(U32 row, int rows, U32 column,
                                                         int columns) const;

  void store(U32 index, Expr value, Tie tie = Tie::ToEven) const;

 private:
  [[nodiscard]] std::int64_t count() const { return element_count(shape_); }
  /// The distance within each aligned run of `lanes` elements, if they all have the same.
  [[nodiscard]] std::optional<std::int64_t> run_stride(int lanes) const;
  [[nodiscard]] U32 address(U32 index, int lanes) const;
  [[nodiscard]] bool has_packed_run(U32 index) const;
  [[nodiscard]] Expr zero_outside(U32 index, Expr value) const;

  Array array_;
  Shape shape_;
  Shape strides_;
  U32 start_;
  Bool valid_ = true;
  int cut_axis_ = -1;  ///< The one that ends at `cut_`.
  U32 cut_;
};

}  // namespace weft::gpu::shader
