#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// The type of a tensor's elements. Arithmetic on `F16` is done in f32. `F64` needs the CPU.
/// A `Bool` is stored as a 32-bit 0 or 1, the narrowest word that every GPU can write.
enum class DType : std::uint8_t { F16, F32, F64, I32, U32, Bool };

/// The extent of each axis, outermost first. A scalar has none.
using Shape = std::vector<std::int64_t>;

/// How matrix products and attention hold their operands. In `Mixed` they are f16, while sums,
/// norms, softmax statistics and weights stay f32.
enum class Precision : std::uint8_t { F32, Mixed };

[[nodiscard]] constexpr std::size_t size_of(DType dtype) {
  if (dtype == DType::F16) return 2;
  return dtype == DType::F64 ? 8 : 4;
}

[[nodiscard]] constexpr bool is_floating(DType dtype) {
  return dtype == DType::F16 || dtype == DType::F32 || dtype == DType::F64;
}

[[nodiscard]] std::int64_t element_count(const Shape& shape);

/// "f32", "i32" and so on.
[[nodiscard]] std::string_view to_string(DType dtype);
/// "[2, 3]".
[[nodiscard]] std::string to_string(const Shape& shape);

}  // namespace weft
