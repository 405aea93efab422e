#include "gpu/kernels/formula.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "gpu/kernels/kernels.h"
#include "gpu/kernels/work.h"
#include "gpu/shader/derived.h"

namespace weft::gpu {
namespace {

using compiler::Term;
using ops::Scalar;

Expr constant(DType dtype, double number) {
  if (is_half(dtype))
    return round_to_half(F32(opaque(any_float(static_cast<float>(number)))), dtype);
  if (dtype == DType::F64) return any_double(number);
  if (is_floating(dtype)) return any_float(static_cast<float>(number));
  if (dtype == DType::I64) return I64(static_cast<std::int64_t>(number));
  return literal({element_of(dtype), 1},
                 static_cast<std::uint32_t>(static_cast<std::int64_t>(number)));
}

/// A bool is a u32 of 0 or 1, in a formula as in memory.
Expr truth(Expr condition) { return U32::from(condition); }

/// The nearest value that the integer holds, and 0 for NaN.
template <class Integer, class Float>
Integer saturated(Float x) {
  using Limits = std::numeric_limits<typename Integer::Host>;
  const Integer within =
      select(x <= static_cast<double>(Limits::min()), Limits::min(), Integer::from(x));
  return select(is_nan(x), 0, select(x >= std::ldexp(1.0, Limits::digits), Limits::max(), within));
}

template <class Float>
Expr to_integer(Float x, DType to) {
  if (to == DType::I64) return saturated<I64>(x);
  return to == DType::I32 ? Expr(saturated<I32>(x)) : saturated<U32>(x);
}

bool is_float(Expr x) {
  return x.type().element == Element::F32 || x.type().element == Element::F64;
}

/// A compiler may assume that there is no NaN. NVIDIA's turns `x <= 0 ? 0 : x` into a `max`.
Expr compare(Code code, Expr a, Expr b) {
  U32 result(truth(apply(code, a, b)));
  for (const Expr x : {a, b}) {
    if (is_float(x) && !x.constant()) result = select(is_nan(x), code == Code::NotEqual, result);
  }
  return result;
}

Expr convert(Expr x, DType to) {
  if (to == DType::Bool) return compare(Code::NotEqual, x, literal(x.type(), 0));
  if (!is_floating(to) && x.type().element == Element::F32) return to_integer(F32(x), to);
  if (!is_floating(to) && x.type().element == Element::F64) return to_integer(F64(x), to);
  const Expr converted = emit(Code::Convert, {element_of(to), x.lanes()}, {x});
  return is_half(to) ? round_to_half(F32(converted), to) : converted;
}

/// The languages' own `min` and `max` may drop a NaN.
Expr extreme(Code code, Expr a, Expr b) {
  Expr result = apply(code, a, b);
  for (const Expr x : {a, b}) {
    if (is_float(x) && !x.constant()) result = choose(is_nan(x), x, result);
  }
  return result;
}

Expr negate(Expr x) {
  if (is_float(x)) return apply(Code::Negate, x);
  return apply(Code::Subtract, literal(x.type(), 0), x);
}

/// GLSL leaves the division of an integer by 0 undefined, and that of the lowest by -1.
template <class Integer>
Integer quotient(Integer a, Integer b) {
  const Integer divisor = select(equal(b, 0), 1, b);
  if constexpr (std::is_unsigned_v<typename Integer::Host>) {
    return a / divisor;
  } else {
    const Bool negates = equal(b, -1);
    return select(negates, 0 - a, a / select(negates, 1, divisor));
  }
}

Expr divide(Expr a, Expr b) {
  if (is_float(b)) return apply(Code::Divide, a, b);
  if (b.type().element == Element::U32) return quotient(U32(a), U32(b));
  return b.type().element == Element::I32 ? Expr(quotient(I32(a), I32(b)))
                                          : quotient(I64(a), I64(b));
}

template <class Float>
Expr call_on_floats(Scalar function, Float a, Float b) {
  switch (function) {
    case Scalar::Floor: return apply(Code::Floor, a);
    case Scalar::Sqrt: return sqrt(a);
    case Scalar::Rsqrt: return rsqrt(a);
    case Scalar::Exp: return exp(a);
    case Scalar::Log: return log(a);
    case Scalar::Expm1: return expm1(a);
    case Scalar::Log1p: return log1p(a);
    case Scalar::Erf: return erf(a);
    case Scalar::Sin: return sin(a);
    case Scalar::Cos: return cos(a);
    case Scalar::Tanh: return tanh(a);
    case Scalar::Sigmoid: return sigmoid(a);
    case Scalar::Silu: return a * sigmoid(a);
    case Scalar::SiluSlope: return silu_slope(a);
    case Scalar::Gelu: return gelu(a);
    case Scalar::GeluSlope: return gelu_slope(a);
    case Scalar::IsFinite: return truth(is_finite(a));
    case Scalar::Power: return pow(a, b);
    default:
      fail(ErrorKind::Unsupported, "A GPU cannot compute ", function, "; use the cpu device.");
  }
}

Expr call(Scalar function, DType dtype, Expr a, Expr b, Expr c) {
  switch (function) {
    case Scalar::Cast: return convert(a, dtype);
    case Scalar::Narrow: return a;
    case Scalar::Negate: return negate(a);
    case Scalar::Abs: return a.type().element == Element::U32 ? a : apply(Code::Abs, a);
    case Scalar::Not: return U32(a) ^ 1U;
    case Scalar::Add: return apply(Code::Add, a, b);
    case Scalar::Subtract: return apply(Code::Subtract, a, b);
    case Scalar::Multiply: return apply(Code::Multiply, a, b);
    case Scalar::Divide: return divide(a, b);
    case Scalar::Minimum: return extreme(Code::Min, a, b);
    case Scalar::Maximum: return extreme(Code::Max, a, b);
    case Scalar::Equal: return compare(Code::Equal, a, b);
    case Scalar::NotEqual: return compare(Code::NotEqual, a, b);
    case Scalar::Less: return compare(Code::Less, a, b);
    case Scalar::LessEqual: return compare(Code::LessEqual, a, b);
    case Scalar::And: return U32(a) & U32(b);
    case Scalar::Or: return U32(a) | U32(b);
    case Scalar::ShiftRight: return U32(a) >> U32(b);
    case Scalar::Hash: return hash(U32(a), U32(b));
    case Scalar::Where: return choose(not_equal(U32(a), 0), b, c);
    default:
      return a.type().element == Element::F64 ? call_on_floats(function, F64(a), F64(b))
                                              : call_on_floats(function, F32(a), F32(b));
  }
}

/// Elements that a view repeats are loaded once, and all that follows from them stays scalar.
int lanes_of(const Term& term, int lanes) {
  const View flat = term.view.coalesced();
  return flat.strides.back() == 0 && flat.shape.back() % lanes == 0 ? 1 : lanes;
}

Expr index_term(const Term& term, U32 index, int lanes) {
  std::vector<U32> addresses(lanes);
  for (int i = 0; i < lanes; ++i) {
    addresses[i] = address_of(term.view.shape, term.view.strides, index + i) + term.view.offset;
  }
  return convert(U32::of(addresses), term.dtype);
}

}  // namespace

FormulaCode::FormulaCode(Kernel& k, const compiler::Formula& formula, Reach reach)
    : formula_(formula), loads_(formula.terms.size()) {
  for (std::size_t i = 0; i < formula.terms.size(); ++i) {
    const Term& term = formula.terms[i];
    if (term.kind == Term::Kind::Load) loads_[i] = k.operand("source", term.view, reach);
  }
  for (const auto& store : formula.stores)
    stores_.push_back(k.operand("result", store.view, reach));
}

std::vector<Expr> FormulaCode::terms(U32 index, int lanes, Expr result) const {
  std::vector<Expr> values;
  for (const Term& term : formula_.terms) {
    switch (term.kind) {
      case Term::Kind::Load:
        values.push_back(loads_[values.size()]->load_any(index, lanes_of(term, lanes)));
        break;
      case Term::Kind::Constant: values.push_back(constant(term.dtype, term.constant)); break;
      case Term::Kind::Index:
        values.push_back(index_term(term, index, lanes_of(term, lanes)));
        break;
      case Term::Kind::Result: values.push_back(result); break;
      case Term::Kind::Apply: {
        std::array<Expr, 3> arguments;
        bool all_constant = true;
        for (int i = 0; i < ops::arity(term.function); ++i) {
          arguments[i] = values[term.arguments[i]];
          all_constant = all_constant && arguments[i].constant();
        }
        if (all_constant) arguments[0] = opaque(arguments[0]);
        values.push_back(call(term.function, term.dtype, arguments[0], arguments[1], arguments[2]));
      }
    }
  }
  for (Expr& value : values) value = splat(value, lanes);
  return values;
}

void FormulaCode::finish(U32 index, Expr result) const {
  const std::vector<Expr> values = terms(index, result.lanes(), result);
  for (std::size_t i = 0; i < stores_.size(); ++i) {
    const int term = formula_.stores[i].term;
    const bool is_narrowed = formula_.terms[term].function == Scalar::Narrow;
    stores_[i].store(index, values[term], is_narrowed ? Tie::Either : Tie::ToEven);
  }
}

void FormulaCode::prefetch(U32 index, int lanes) const {
  shader::prefetch([&] {
    for (std::size_t i = 0; i < loads_.size(); ++i) {
      if (loads_[i]) (void)loads_[i]->load_any(index, lanes_of(formula_.terms[i], lanes));
    }
  });
}

std::string describe_epilogue(const compiler::Formula& formula) {
  constexpr std::size_t kMostShown = 4;
  std::vector<Scalar> shown;
  std::string text;
  for (const Term& term : formula.terms) {
    if (term.kind != Term::Kind::Apply || term.function <= Scalar::Narrow) continue;
    if (std::find(shown.begin(), shown.end(), term.function) != shown.end()) continue;
    if (shown.size() == kMostShown) return text + " …";
    shown.push_back(term.function);
    text += concat(" +", term.function);
  }
  return text;
}

void lower_map(Lowering& lowering, const compiler::Formula& formula) {
  lowering.add(concat("map ", formula.count, describe_epilogue(formula)), 0, [&](Kernel& k) {
    const int lanes = lanes_for(formula.count);
    const TeamItem item = launch_elements(k, formula.count, lanes);
    const FormulaCode code(k, formula);
    when(item.live, [&] { code.finish(item.index, F32::zeros(lanes)); });
  });
}

}  // namespace weft::gpu
