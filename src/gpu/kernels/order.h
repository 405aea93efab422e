#pragma once

#include <cstdint>
#include <limits>

#include "gpu/shader/math.h"

// Floats are ordered by integer keys, which no GPU flushes to zero or assumes to be finite. A key
// is the float's magnitude, as bits, with its sign. So the order is total, and both zeros are one.

namespace weft::gpu {

/// Where NaN lies, beyond the infinities.
enum class NanIs : std::uint8_t { Largest, Smallest };

template <class Integer>
[[nodiscard]] Integer key_of_float(shader::Expr value, NanIs nan) {
  constexpr auto kLargest = std::numeric_limits<typename Integer::Host>::max();
  const Integer bits = Integer::from_bits(value);
  const Integer magnitude = bits & kLargest;
  return select(shader::is_nan(value), Integer(nan == NanIs::Largest ? kLargest : -kLargest),
                select(bits < 0, 0 - magnitude, magnitude));
}

template <class Float, class Integer>
[[nodiscard]] Float float_of_key(Integer key) {
  constexpr auto kLargest = std::numeric_limits<typename Integer::Host>::max();
  // Flipping the bits of largest - magnitude gives the magnitude, under a sign bit.
  return Float::from_bits(select(key < 0, (kLargest + key) ^ -1, key));
}

/// An integer is its own key.
[[nodiscard]] inline shader::Expr order_key(shader::Expr value, NanIs nan = NanIs::Largest) {
  using shader::Element;
  if (value.type().element == Element::F32) return key_of_float<shader::I32>(value, nan);
  if (value.type().element == Element::F64) return key_of_float<shader::I64>(value, nan);
  return value;
}

/// The `element` that has this key.
[[nodiscard]] inline shader::Expr from_order_key(shader::Expr key, shader::Element element) {
  if (element == shader::Element::F32) return float_of_key<shader::F32>(shader::I32(key));
  if (element == shader::Element::F64) return float_of_key<shader::F64>(shader::I64(key));
  return key;
}

}  // namespace weft::gpu
