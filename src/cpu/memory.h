#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "cpu/matrix.h"
#include "cpu/simd/products.h"

namespace weft::cpu {

/// Uninitialised memory that starts on a cache line.
class Allocation {
 public:
  Allocation() = default;
  explicit Allocation(std::uint64_t bytes);

  [[nodiscard]] std::byte* data() const { return data_.get(); }
  [[nodiscard]] std::uint64_t bytes() const { return data_ ? data_.get_deleter().bytes : 0; }

 private:
  struct Free {
    std::uint64_t bytes;
    void operator()(std::byte* data) const;
  };
  std::unique_ptr<std::byte, Free> data_;
};

/// A kernel's temporary memory, for as long as a scope. Each thread reuses its own, which therefore
/// is already mapped and mostly cached.
class Scratch {
 public:
  explicit Scratch(std::uint64_t bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  std::byte* data_;
};

template <class T>
class ScratchArray {
 public:
  explicit ScratchArray(std::int64_t count) : scratch_(count * sizeof(T)) {}
  [[nodiscard]] T* data() const { return reinterpret_cast<T*>(scratch_.data()); }
  T& operator[](std::int64_t index) const { return data()[index]; }

 private:
  Scratch scratch_;
};

/// Copies a matrix of halves or f32, of any strides, to an f32 one with contiguous rows.
void widen(const Matrix& from, const Matrix& to);

/// An f32 matrix in scratch memory, with contiguous rows that have room for a product's tiles.
class ScratchMatrix : public Matrix {
 public:
  ScratchMatrix(std::int64_t row_count, std::int64_t column_count);
  /// Copies a matrix of halves or f32 to the top left corner, and returns that corner.
  Matrix load(const Matrix& from) const;
  /// The matrix where it lies if it is f32 with contiguous rows, else `load(from)`.
  [[nodiscard]] Matrix view(const Matrix& from) const;
  void clear() const;

 private:
  ScratchArray<float> floats_;
};

/// A matrix of halves or f32, packed into scratch memory as the right operand of products.
class ScratchPanels : public simd::Panels {
 public:
  explicit ScratchPanels(const Matrix& from);
  /// Room for a matrix of this size, for the caller to fill.
  ScratchPanels(std::int64_t rows, std::int64_t columns);

 private:
  ScratchArray<float> floats_;
};

}  // namespace weft::cpu
