#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <type_traits>
#include <vector>

#include "gpu/shader/ir.h"

namespace weft::gpu::shader {

/// A value in the shader that is being built, of a type known only at run time.
class Expr {
 public:
  Expr() = default;
  explicit Expr(Id id) : id_(id) {}

  [[nodiscard]] Id id() const { return id_; }
  [[nodiscard]] Type type() const;
  [[nodiscard]] int lanes() const { return type().lanes; }
  /// Its lower 32 bits, if it is a constant.
  [[nodiscard]] std::optional<std::uint32_t> constant() const;

 private:
  Id id_ = kNone;
};

Expr emit(Code code, Type type, std::initializer_list<Expr> arguments = {},
          std::uint32_t immediate = 0);
Expr literal(Type type, std::uint64_t bits);
/// Gives a value a name in the printed shader.
void label(Expr value, std::string_view name);

/// An operator or function whose arguments share a type. A scalar among vectors fills every lane.
Expr apply(Code code, Expr a);
Expr apply(Code code, Expr a, Expr b);
Expr choose(Expr condition, Expr if_true, Expr if_false);
Expr splat(Expr value, int lanes);
Expr lane(Expr vector, Expr index);
/// One vector of all the lanes of `parts`.
Expr join(const std::vector<Expr>& parts);

/// A scalar or a vector of up to four `T`. Kernels are written once for any number of lanes.
template <Element Kind, class T>
class Value : public Expr {
 public:
  static constexpr Element kElement = Kind;
  using Host = T;
  using Bits = std::conditional_t<is_wide(Kind), std::uint64_t, std::uint32_t>;

  Value() = default;
  explicit Value(Expr value) : Expr(value) {}
  template <class Number>
    requires std::integral<Number> || (std::floating_point<Number> && std::floating_point<T>)
  Value(Number number)  // NOLINT(google-explicit-constructor)
      : Expr(literal({Kind, 1}, std::bit_cast<Bits>(static_cast<T>(number)))) {}

  [[nodiscard]] static Value zeros(int lanes) { return Value(literal({Kind, lanes}, 0)); }
  [[nodiscard]] static Value of(const std::vector<Value>& parts) {
    return Value(join({parts.begin(), parts.end()}));
  }
  /// The number converted, or with `from_bits` its bits unchanged.
  [[nodiscard]] static Value from(Expr x) {
    return Value(emit(Code::Convert, {Kind, x.lanes()}, {x}));
  }
  [[nodiscard]] static Value from_bits(Expr x) {
    return Value(emit(Code::Bitcast, {Kind, x.lanes()}, {x}));
  }

  [[nodiscard]] Value named(std::string_view name) const {
    label(*this, name);
    return *this;
  }
  Value operator[](int index) const { return Value(lane(*this, literal({}, index))); }

  using Bool = Value<Element::Bool, std::uint32_t>;
  friend Value operator+(Value a, Value b) { return Value(apply(Code::Add, a, b)); }
  friend Value operator-(Value a, Value b) { return Value(apply(Code::Subtract, a, b)); }
  friend Value operator*(Value a, Value b) { return Value(apply(Code::Multiply, a, b)); }
  friend Value operator/(Value a, Value b) { return Value(apply(Code::Divide, a, b)); }
  friend Value operator%(Value a, Value b) { return Value(apply(Code::Remainder, a, b)); }
  friend Value operator&(Value a, Value b) { return Value(apply(Code::BitAnd, a, b)); }
  friend Value operator|(Value a, Value b) { return Value(apply(Code::BitOr, a, b)); }
  friend Value operator^(Value a, Value b) { return Value(apply(Code::BitXor, a, b)); }
  friend Value operator<<(Value a, Value b) { return Value(apply(Code::ShiftLeft, a, b)); }
  friend Value operator>>(Value a, Value b) { return Value(apply(Code::ShiftRight, a, b)); }
  friend Value operator&&(Value a, Value b) { return Value(apply(Code::And, a, b)); }
  friend Value operator||(Value a, Value b) { return Value(apply(Code::Or, a, b)); }
  friend Value operator-(Value a) { return Value(apply(Code::Negate, a)); }
  friend Value operator!(Value a) { return Value(apply(Code::Not, a)); }
  friend Bool operator<(Value a, Value b) { return Bool(apply(Code::Less, a, b)); }
  friend Bool operator<=(Value a, Value b) { return Bool(apply(Code::LessEqual, a, b)); }
  friend Bool operator>(Value a, Value b) { return b < a; }
  friend Bool operator>=(Value a, Value b) { return b <= a; }
  friend Bool equal(Value a, Value b) { return Bool(apply(Code::Equal, a, b)); }
  friend Bool not_equal(Value a, Value b) { return Bool(apply(Code::NotEqual, a, b)); }
  friend Value min(Value a, Value b) { return Value(apply(Code::Min, a, b)); }
  friend Value max(Value a, Value b) { return Value(apply(Code::Max, a, b)); }
  friend Value abs(Value a) { return Value(apply(Code::Abs, a)); }
  friend Value select(Bool condition, Value if_true, Value if_false) {
    return Value(choose(condition, if_true, if_false));
  }
};

using Bool = Value<Element::Bool, std::uint32_t>;
using U32 = Value<Element::U32, std::uint32_t>;
using I32 = Value<Element::I32, std::int32_t>;
using F32 = Value<Element::F32, float>;
using I64 = Value<Element::I64, std::int64_t>;
using F64 = Value<Element::F64, double>;
/// Needs `Capabilities::f16`.
using F16 = Value<Element::F16, float>;

/// Whether an index is provably a multiple of `factor`.
[[nodiscard]] bool is_multiple(U32 index, std::int64_t factor);
/// `index`, where a guard has made sure that it is below `end`, so that later checks fall away.
[[nodiscard]] U32 assume_below(U32 index, U32 end);
/// first, first + 1, and so on.
[[nodiscard]] U32 count_from(U32 first, int lanes);
/// The lanes of a vector combined by `Code::Add`, `Min` or `Max`.
[[nodiscard]] Expr fold_lanes(Code combine, Expr vector);

}  // namespace weft::gpu::shader
