#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "compiler/view.h"
#include "cpu/matrix.h"
#include "cpu/range.h"

namespace weft::cpu {

/// The start of each slot of a program.
using Memory = std::span<std::byte* const>;

/// The size of an element while it is computed with: a half is then f32.
[[nodiscard]] constexpr std::int64_t value_bytes(DType dtype) {
  return size_of(dtype) == 8 ? 8 : 4;
}

/// A view tied to memory. It moves ranges of its elements, counted in row-major order, to and from
/// contiguous values of `value_bytes` each.
class Array {
 public:
  Array() = default;
  Array(const compiler::View& view, Memory memory);

  /// False for an output that nobody needs.
  [[nodiscard]] bool exists() const { return view_.exists(); }
  [[nodiscard]] DType dtype() const { return view_.dtype; }
  [[nodiscard]] std::int64_t size(int axis) const { return view_.shape[axis]; }
  /// Whether all its elements are one and the same.
  [[nodiscard]] bool is_uniform() const { return flat_.shape.size() == 1 && flat_.strides[0] == 0; }

  void read(Range range, void* values) const;
  /// Does nothing unless the array exists, or if `values` is what `borrow` gave.
  void write(Range range, const void* values) const;
  /// The values where they lie, or null if they must be gathered or widened.
  [[nodiscard]] void* borrow(Range range) const;
  /// The offset in the slot of each element.
  void addresses(Range range, std::uint32_t* values) const;

  /// The values where they lie if possible, else in `room`.
  template <class T>
  [[nodiscard]] const T* load(Range range, T* room) const {
    if (const void* values = borrow(range)) return static_cast<const T*>(values);
    read(range, room);
    return room;
  }

  template <class T>
  [[nodiscard]] T element(std::int64_t index) const {
    T value{};
    read(Range::sized(index, 1), &value);
    return value;
  }

  /// The matrix that two axes span from the element `first` on.
  [[nodiscard]] Matrix matrix(std::int64_t first, int row_axis, int column_axis) const;

 private:
  [[nodiscard]] std::int64_t address(std::int64_t index) const;
  [[nodiscard]] std::byte* pointer(std::int64_t index) const;
  template <class Body>
  void for_each_run(Range range, const Body& body) const;

  compiler::View view_;
  compiler::View flat_;
  std::byte* slot_ = nullptr;
};

/// Copies an f32 matrix with contiguous rows to one of halves or f32, unless that has no memory.
void store(const Matrix& from, const Matrix& to);

/// Sets `count` values of this type to the first of them.
void repeat_first(DType dtype, void* values, std::int64_t count);

}  // namespace weft::cpu
