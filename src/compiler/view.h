#pragma once

#include <weft/types.h>

#include <cstdint>
#include <optional>

namespace weft::compiler {

/// Names one buffer of a program before memory is planned.
using Slot = int;

/// A strided window on a slot. Offsets and strides count elements; a stride of zero broadcasts.
struct View {
  Slot slot = -1;
  DType dtype = DType::F32;
  Shape shape;
  Shape strides;
  std::int64_t offset = 0;

  /// All of a slot, in row-major order.
  [[nodiscard]] static View dense(Slot slot, DType dtype, const Shape& shape);

  /// False for an output that nobody needs.
  [[nodiscard]] bool exists() const { return slot >= 0; }
  [[nodiscard]] std::int64_t count() const { return element_count(shape); }
  /// Whether the elements lie one after another, in row-major order.
  [[nodiscard]] bool is_dense() const;
  /// The same elements in the same order, over as few axes as possible and at least one.
  [[nodiscard]] View coalesced() const;
  /// The same elements in the same order under another shape, if strides can express that.
  [[nodiscard]] std::optional<View> reshaped(const Shape& new_shape) const;
  [[nodiscard]] View sliced(int axis, std::int64_t begin, std::int64_t end) const;
  [[nodiscard]] View transposed(int first, int second) const;

  bool operator==(const View&) const = default;
};

}  // namespace weft::compiler
