#pragma once

#include <cstdint>
#include <string_view>

namespace weft::ops {

/// The functions that elementwise ops apply. The arguments of one call share a type, where the
/// halves and f32 count as one, since halves are computed in f32. Exceptions are noted.
enum class Scalar : std::uint8_t {
  // One argument.
  Cast,    ///< From any type to the result's. It rounds to a half at once.
  Narrow,  ///< From f32 to a half, for mixed precision. It need round only when the value is
           ///< stored.
  Negate,
  Abs,
  Floor,
  Sqrt,
  Rsqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  Tanh,
  Erf,
  Sigmoid,
  Silu,
  SiluSlope,
  Gelu,
  GeluSlope,
  IsFinite,  ///< Gives a bool.
  Not,
  // Two arguments.
  Add,
  Subtract,
  Multiply,
  Divide,
  Power,
  Minimum,
  Maximum,
  Equal,  ///< This and the next three give a bool.
  NotEqual,
  Less,
  LessEqual,
  And,
  Or,
  ShiftRight,  ///< Of u32.
  Hash,        ///< `weft::hash` of a u32 key and a u32 counter.
  // Three arguments.
  Where,  ///< A bool, the value if it is true, and the value if it is false.
};

[[nodiscard]] constexpr int arity(Scalar function) {
  if (function < Scalar::Add) return 1;
  return function < Scalar::Where ? 2 : 3;
}

[[nodiscard]] std::string_view to_string(Scalar function);

}  // namespace weft::ops
