#pragma once

#include <weft/types.h>

#include <cstdint>
#include <type_traits>

namespace weft::cpu {

/// Calls `body` with a zero of the type in which an `Array` hands out the values of `dtype`.
template <class Body>
auto with_value_type(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::F64: return body(double{});
    case DType::I32: return body(std::int32_t{});
    case DType::I64: return body(std::int64_t{});
    case DType::U32:
    case DType::Bool: return body(std::uint32_t{});
    default: return body(float{});
  }
}

/// The same, but with unsigned integers, whose sums wrap around.
template <class Body>
auto with_sum_type(DType dtype, const Body& body) {
  return with_value_type(dtype, [&]<class T>(T zero) {
    if constexpr (std::is_integral_v<T>) {
      return body(std::make_unsigned_t<T>{});
    } else {
      return body(zero);
    }
  });
}

}  // namespace weft::cpu
