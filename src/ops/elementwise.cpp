#include "ops/elementwise.h"

#include <array>
#include <numbers>

#include "ops/common.h"

namespace weft {
namespace ops {
namespace {

bool is_comparison(Scalar function) {
  return function >= Scalar::Equal && function <= Scalar::LessEqual;
}

/// Whether `function` is defined for arguments of `dtype`.
bool takes(Scalar function, DType dtype) {
  switch (function) {
    case Scalar::Cast:
    case Scalar::Equal:
    case Scalar::NotEqual:
    case Scalar::Where: return true;
    case Scalar::Narrow: return dtype == DType::F32;
    case Scalar::Negate:
    case Scalar::Abs: return is_floating(dtype) || dtype == DType::I32 || dtype == DType::I64;
    case Scalar::Not:
    case Scalar::And:
    case Scalar::Or: return dtype == DType::Bool;
    case Scalar::ShiftRight:
    case Scalar::Hash: return dtype == DType::U32;
    case Scalar::Add:
    case Scalar::Subtract:
    case Scalar::Multiply:
    case Scalar::Divide:
    case Scalar::Minimum:
    case Scalar::Maximum:
    case Scalar::Less:
    case Scalar::LessEqual: return dtype != DType::Bool;
    default: return is_floating(dtype);
  }
}

DType promoted(DType a, DType b, Scalar function) {
  if (is_floating(a) != is_floating(b)) return is_floating(a) ? a : b;
  if (size_of(a) != size_of(b)) return size_of(a) > size_of(b) ? a : b;
  if (is_half(a) && a != b) return DType::F32;
  require(a == b || a == DType::Bool || b == DType::Bool, to_string(function), " cannot mix ", a,
          " and ", b, "; cast one of them.");
  return a == DType::Bool ? b : a;
}

/// The type in which `function` sees two operands. Arithmetic counts bools as i32.
DType common_type(Scalar function, const Operand& a, const Operand& b) {
  if (!a.tensor().defined() && !b.tensor().defined()) return DType::F32;
  const DType dtype = promoted((a.tensor().defined() ? a : b).tensor().dtype(),
                               (b.tensor().defined() ? b : a).tensor().dtype(), function);
  const bool counts = !takes(function, DType::Bool) && takes(function, DType::I32);
  return dtype == DType::Bool && counts ? DType::I32 : dtype;
}

Shape shape_of(const Operand& operand) {
  return operand.tensor().defined() ? operand.tensor().shape() : Shape{};
}

/// A constant is a double, so an i64 that none holds is the sum of two.
Tensor number_as(const Operand& number, const Type& type, const Device& device) {
  const auto constant = [&](auto value) {
    return full(type.shape, static_cast<double>(value), type.dtype, device);
  };
  constexpr std::int64_t kLargestExact = std::int64_t{1} << 53U;
  const std::int64_t whole = type.dtype == DType::I64 ? number.integer().value_or(0) : 0;
  if (-kLargestExact <= whole && whole <= kLargestExact) return constant(number.number());
  const std::int64_t low_bits = whole % 1024;
  return constant(whole - low_bits) + constant(low_bits);
}

// A float is converted before it is broadcast, so that its gradient is summed in the wider type.
// Any other is converted afterwards, where that joins the kernel that uses it.
Tensor conformed(const Operand& operand, const Type& type, const Device& device) {
  const Tensor& x = operand.tensor();
  if (!x.defined()) return number_as(operand, type, device);
  if (is_floating(x.dtype())) return broadcast_to(cast(x, type.dtype), type.shape);
  return cast(broadcast_to(x, type.shape), type.dtype);
}

Tensor unary(Scalar function, const Tensor& x) {
  return graph::make<Elementwise>({x}, function, x.dtype());
}

/// The gradients of `y`, which picked one of `a` and `b`. A tie splits `g` evenly.
Tensors choice_gradient(const Tensor& a, const Tensor& b, const Tensor& y, const Tensor& g) {
  const Tensor share = where(equal(a, b), g * 0.5, g);
  return {where(equal(a, y), share, 0), where(equal(b, y), share, 0)};
}

Tensors power_gradient(const Tensor& base, const Tensor& exponent, const Tensor& y,
                       const Tensor& g) {
  const Tensor lower = pow(base, where(equal(exponent, 0), 1, exponent - 1));
  return {g * exponent * lower, g * y * log(where(base > 0, base, 1))};
}

/// The second derivative of x · sigmoid(u(x)), given u and its first two derivatives.
Tensor gated_curvature(const Tensor& x, const Tensor& u, const Operand& du, const Operand& ddu) {
  const Tensor gate = sigmoid(u);
  return gate * (1 - gate) * ((2 + x * (1 - 2 * gate) * du) * du + x * ddu);
}

// GELU is x · sigmoid(a x + b x³). It is straight long before the bound, which avoids 0 · ∞.
Tensor gelu_curvature(const Tensor& unbounded) {
  constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715 * kLinear;
  const Tensor x = clamp(widen(unbounded), -100, 100);
  return gated_curvature(x, x * (kLinear + kCubic * x * x), kLinear + 3 * kCubic * x * x,
                         6 * kCubic * x);
}

}  // namespace

std::string_view to_string(Scalar function) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"cast",        "narrow",  "negate",    "abs",        "floor",      "sqrt",       "rsqrt",
       "exp",         "expm1",   "log",       "log1p",      "sin",        "cos",        "tanh",
       "erf",         "sigmoid", "silu",      "silu_slope", "gelu",       "gelu_slope", "is_finite",
       "not",         "add",     "subtract",  "multiply",   "divide",     "pow",        "minimum",
       "maximum",     "equal",   "not_equal", "less",       "less_equal", "and",        "or",
       "shift_right", "hash",    "where"});
  static_assert(kNames.size() == static_cast<std::size_t>(Scalar::Where) + 1);
  return kNames[static_cast<std::size_t>(function)];
}

std::string Elementwise::describe() const { return concat(to_string(function), "(", dtype, ")"); }

Types Elementwise::infer(const Types& inputs) const {
  require(takes(function, inputs.back().dtype), to_string(function), " is not defined for ",
          inputs.back().dtype, "; cast the tensor first.");
  return {{inputs[0].shape, dtype}};
}

Tensors Elementwise::gradient(const Tensors& inputs, const Tensors& outputs,
                              const Tensors& cotangents) const {
  const Tensor& x = inputs[0];
  const Tensor& y = outputs[0];
  const Tensor& g = cotangents[0];
  switch (function) {
    case Scalar::Cast:
    case Scalar::Narrow: return {convert(g, x.dtype())};
    case Scalar::Negate: return {-g};
    case Scalar::Abs: return {where(x < 0, -g, where(x > 0, g, 0))};
    case Scalar::Floor: return {Tensor()};
    case Scalar::Sqrt: return {0.5 * g / y};
    case Scalar::Rsqrt: return {-0.5 * g * y / x};
    case Scalar::Exp: return {g * y};
    case Scalar::Expm1: return {g * exp(x)};
    case Scalar::Log: return {g / x};
    case Scalar::Log1p: return {g / (1 + x)};
    case Scalar::Sin: return {g * cos(x)};
    case Scalar::Cos: return {-g * sin(x)};
    case Scalar::Tanh: return {g * (1 - y * y)};
    case Scalar::Erf: return {g * exp(-x * x) * (2 * std::numbers::inv_sqrtpi)};
    case Scalar::Sigmoid: return {g * y * (1 - y)};
    case Scalar::Silu: return {g * unary(Scalar::SiluSlope, x)};
    case Scalar::SiluSlope: return {g * gated_curvature(x, x, 1, 0)};
    case Scalar::Gelu: return {g * unary(Scalar::GeluSlope, x)};
    case Scalar::GeluSlope: return {convert(g * gelu_curvature(x), x.dtype())};
    case Scalar::Add: return {g, g};
    case Scalar::Subtract: return {g, -g};
    case Scalar::Multiply: return {g * inputs[1], g * x};
    case Scalar::Divide: return {g / inputs[1], -g * y / inputs[1]};
    case Scalar::Power: return power_gradient(x, inputs[1], y, g);
    case Scalar::Minimum:
    case Scalar::Maximum: return choice_gradient(x, inputs[1], y, g);
    case Scalar::Where: return {Tensor(), where(x, g, 0), where(x, 0, g)};
    default: return Op::gradient(inputs, outputs, cotangents);
  }
}

Tensor binary(Scalar function, const Operand& a, const Operand& b) {
  require(a.tensor().defined() || b.tensor().defined(), to_string(function),
          " needs at least one tensor.");
  const Device device = (a.tensor().defined() ? a : b).tensor().device();
  const Type type{broadcast_shape(shape_of(a), shape_of(b), to_string(function)),
                  common_type(function, a, b)};
  return graph::make<Elementwise>({conformed(a, type, device), conformed(b, type, device)},
                                  function, is_comparison(function) ? DType::Bool : type.dtype);
}

bool is_conversion(const Tensor& x, DType from, DType to) {
  const auto* op = graph::made_by<Elementwise>(x);
  return op != nullptr && (op->function == Scalar::Cast || op->function == Scalar::Narrow) &&
         x.dtype() == to && graph::node_of(x).inputs[0].dtype() == from;
}

}  // namespace ops

using ops::binary;
using ops::Scalar;
using ops::unary;

Operand::Operand(Tensor tensor) : tensor_(std::move(tensor)) {
  static_cast<void>(graph::node_of(tensor_));  // A missing tensor must not pass for the number 0.
}

Tensor cast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : graph::make<ops::Elementwise>({x}, Scalar::Cast, dtype);
}

Tensor operator+(const Operand& a, const Operand& b) { return binary(Scalar::Add, a, b); }
Tensor operator-(const Operand& a, const Operand& b) { return binary(Scalar::Subtract, a, b); }
Tensor operator*(const Operand& a, const Operand& b) { return binary(Scalar::Multiply, a, b); }
Tensor operator/(const Operand& a, const Operand& b) { return binary(Scalar::Divide, a, b); }
Tensor operator-(const Tensor& x) { return unary(Scalar::Negate, x); }
Tensor minimum(const Operand& a, const Operand& b) { return binary(Scalar::Minimum, a, b); }
Tensor maximum(const Operand& a, const Operand& b) { return binary(Scalar::Maximum, a, b); }
Tensor pow(const Operand& base, const Operand& exponent) {
  return binary(Scalar::Power, base, exponent);
}

Tensor& operator+=(Tensor& a, const Operand& b) { return a = a + b; }
Tensor& operator-=(Tensor& a, const Operand& b) { return a = a - b; }
Tensor& operator*=(Tensor& a, const Operand& b) { return a = a * b; }
Tensor& operator/=(Tensor& a, const Operand& b) { return a = a / b; }

Tensor operator<(const Operand& a, const Operand& b) { return binary(Scalar::Less, a, b); }
Tensor operator<=(const Operand& a, const Operand& b) { return binary(Scalar::LessEqual, a, b); }
Tensor operator>(const Operand& a, const Operand& b) { return b < a; }
Tensor operator>=(const Operand& a, const Operand& b) { return b <= a; }
Tensor operator==(const Operand& a, const Operand& b) { return equal(a, b); }
Tensor operator!=(const Operand& a, const Operand& b) { return not_equal(a, b); }
Tensor equal(const Operand& a, const Operand& b) { return binary(Scalar::Equal, a, b); }
Tensor not_equal(const Operand& a, const Operand& b) { return binary(Scalar::NotEqual, a, b); }

Tensor logical_and(const Tensor& a, const Tensor& b) { return binary(Scalar::And, a, b); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return binary(Scalar::Or, a, b); }
Tensor logical_not(const Tensor& x) { return unary(Scalar::Not, x); }

Tensor logical_xor(const Tensor& a, const Tensor& b) {
  ops::require_inputs(a.dtype() == DType::Bool && b.dtype() == DType::Bool, "xor", "bools",
                      graph::types_of({a, b}));
  return not_equal(a, b);
}

Tensor operator&(const Tensor& a, const Tensor& b) { return logical_and(a, b); }
Tensor operator|(const Tensor& a, const Tensor& b) { return logical_or(a, b); }
Tensor operator^(const Tensor& a, const Tensor& b) { return logical_xor(a, b); }
Tensor operator~(const Tensor& x) { return logical_not(x); }

Tensor is_finite(const Tensor& x) {
  if (!is_floating(x.dtype())) return full(x.shape(), 1, DType::Bool, x.device());
  return graph::make<ops::Elementwise>({x}, Scalar::IsFinite, DType::Bool);
}

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  ops::require_inputs(condition.dtype() == DType::Bool, "where", "a bool condition",
                      {graph::type_of(condition)});
  const Shape values =
      ops::broadcast_shape(ops::shape_of(if_true), ops::shape_of(if_false), "where");
  const graph::Type type{ops::broadcast_shape(condition.shape(), values, "where"),
                         ops::common_type(Scalar::Where, if_true, if_false)};
  const Device device = condition.device();
  return graph::make<ops::Elementwise>(
      {broadcast_to(condition, type.shape), ops::conformed(if_true, type, device),
       ops::conformed(if_false, type, device)},
      Scalar::Where, type.dtype);
}

Tensor abs(const Tensor& x) { return x.dtype() == DType::U32 ? x : unary(Scalar::Abs, x); }
Tensor floor(const Tensor& x) { return is_floating(x.dtype()) ? unary(Scalar::Floor, x) : x; }
Tensor square(const Tensor& x) { return x * x; }
Tensor sqrt(const Tensor& x) { return unary(Scalar::Sqrt, x); }
Tensor rsqrt(const Tensor& x) { return unary(Scalar::Rsqrt, x); }
Tensor exp(const Tensor& x) { return unary(Scalar::Exp, x); }
Tensor expm1(const Tensor& x) { return unary(Scalar::Expm1, x); }
Tensor log(const Tensor& x) { return unary(Scalar::Log, x); }
Tensor log1p(const Tensor& x) { return unary(Scalar::Log1p, x); }
Tensor sin(const Tensor& x) { return unary(Scalar::Sin, x); }
Tensor cos(const Tensor& x) { return unary(Scalar::Cos, x); }
Tensor tanh(const Tensor& x) { return unary(Scalar::Tanh, x); }
Tensor erf(const Tensor& x) { return unary(Scalar::Erf, x); }
Tensor sigmoid(const Tensor& x) { return unary(Scalar::Sigmoid, x); }
Tensor silu(const Tensor& x) { return unary(Scalar::Silu, x); }
Tensor gelu(const Tensor& x) { return unary(Scalar::Gelu, x); }

}  // namespace weft
