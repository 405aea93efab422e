#pragma once

#include <weft/block_type.h>
#include <weft/tensor.h>

#include <cstdint>

namespace weft {

/// A matrix [out, in] whose rows stay quantised on their device, and are decoded as they are used.
/// It has no gradient. Copies are cheap.
class WEFT_API QuantizedMatrix {
 public:
  /// No matrix.
  QuantizedMatrix() = default;
  /// Wraps the `packed()` rows of matrices with this type and width, in any order or number.
  QuantizedMatrix(Tensor packed, BlockType type, std::int64_t width);
  /// Whether there is a matrix.
  explicit operator bool() const { return packed_.defined(); }

  /// One row of u32 words for each row of weights, in a layout that may change between versions.
  [[nodiscard]] const Tensor& packed() const { return packed_; }
  /// How the rows are quantised.
  [[nodiscard]] BlockType type() const { return type_; }
  /// The extent `out`.
  [[nodiscard]] std::int64_t rows() const { return packed_.size(0); }
  /// The extent `in`.
  [[nodiscard]] std::int64_t width() const { return width_; }

 private:
  Tensor packed_;
  BlockType type_ = BlockType::Q8_0;
  std::int64_t width_ = 0;
};

/// Reads `weights` [out, in] and quantises them on the host, to Q4_0, Q5_0, Q8_0, Q4_K, Q5_K,
/// Q6_K or MXFP4. A row must be a whole number of blocks.
[[nodiscard]] WEFT_API QuantizedMatrix quantize(const Tensor& weights, BlockType type);
/// The f32 weights [out, in].
[[nodiscard]] WEFT_API Tensor dequantize(const QuantizedMatrix& matrix);

/// x [..., in] times the transpose of `weight` [out, in], plus an optional bias [out], as the
/// `project` of tensors. The result is f32, or a half in mixed precision.
[[nodiscard]] WEFT_API Tensor project(const Tensor& x, const QuantizedMatrix& weight,
                                      const Tensor& bias = {});
/// `linear` takes [in, out], which a quantised matrix never is. Use `project`.
Tensor linear(const Tensor& x, const QuantizedMatrix& weight, const Tensor& bias = {}) = delete;
/// The rows of `table` [V, C] at the i32 `ids` [...], as f32 [..., C]. An id outside the table
/// gives zeros.
[[nodiscard]] WEFT_API Tensor take_rows(const QuantizedMatrix& table, const Tensor& ids);

}  // namespace weft
