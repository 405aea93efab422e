#pragma once

#include <weft/detail/export.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// The type of a tensor's elements. Arithmetic on `F16` and `BF16` is done in f32. `F64` and `I64`
/// need the CPU, or a GPU that has "f64" or "i64" among its features.
/// A `Bool` is stored as a 32-bit 0 or 1, the narrowest word that every GPU can write.
enum class DType : std::uint8_t { F16, BF16, F32, F64, I32, U32, I64, Bool };

/// The extent of each axis, outermost first. A scalar has none.
using Shape = std::vector<std::int64_t>;

/// How matrix products and attention hold their operands. In `Mixed` they are f16, and in
/// `MixedBf16` they are bf16, which has fewer digits but the range of f32. Sums, norms, softmax
/// statistics and trained weights stay f32.
enum class Precision : std::uint8_t { F32, Mixed, MixedBf16 };

/// The type in which a precision holds f32 operands.
[[nodiscard]] constexpr DType operand_type(Precision precision) {
  if (precision == Precision::F32) return DType::F32;
  return precision == Precision::Mixed ? DType::F16 : DType::BF16;
}

/// Whether it is one of the two 16-bit floats.
[[nodiscard]] constexpr bool is_half(DType dtype) {
  return dtype == DType::F16 || dtype == DType::BF16;
}

/// The bytes of one element.
[[nodiscard]] constexpr std::size_t size_of(DType dtype) {
  if (is_half(dtype)) return 2;
  return dtype == DType::F64 || dtype == DType::I64 ? 8 : 4;
}

/// Whether it is F16, BF16, F32 or F64.
[[nodiscard]] constexpr bool is_floating(DType dtype) {
  return is_half(dtype) || dtype == DType::F32 || dtype == DType::F64;
}

/// The product of the extents. Throws if one is negative, or the product overflows.
[[nodiscard]] WEFT_API std::int64_t element_count(const Shape& shape);

/// "f32", "i32" and so on.
[[nodiscard]] WEFT_API std::string_view to_string(DType dtype);
/// "[2, 3]".
[[nodiscard]] WEFT_API std::string to_string(const Shape& shape);

}  // namespace weft
