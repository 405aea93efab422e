#include "cpu/simd/maps.h"

#include <array>
#include <cmath>
#include <concepts>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/half.h"
#include "base/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/maps.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::simd::HWY_NAMESPACE {
namespace {

using ops::Scalar;
using Word = std::uint32_t;

template <class T>
using Vector = hn::Vec<hn::ScalableTag<T>>;

template <class T, class Function>
void map_vectors(const void* a, const void* b, const void* /*c*/, void* out, std::int64_t count) {
  const hn::ScalableTag<T> d;
  HWY_UNROLL(2)
  for (std::int64_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto x = hn::LoadU(d, static_cast<const T*>(a) + i);
    if constexpr (std::invocable<Function, Vector<T>>) {
      hn::StoreU(Function{}(x), d, static_cast<T*>(out) + i);
    } else {
      const auto y = hn::LoadU(d, static_cast<const T*>(b) + i);
      hn::StoreU(Function{}(x, y), d, static_cast<T*>(out) + i);
    }
  }
}

/// A group has a fixed size and aliases nothing, so compilers vectorise the simple functions.
template <class T, class Function>
void map_elements(const void* a, const void* b, const void* /*c*/, void* out, std::int64_t count) {
  const auto element = [&](std::int64_t i) {
    if constexpr (std::invocable<Function, T>) {
      return Function{}(static_cast<const T*>(a)[i]);
    } else {
      return Function{}(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]);
    }
  };
  using Result = decltype(element(0));
  for (std::int64_t i = 0; i < count; i += kMapGroup) {
    std::array<Result, kMapGroup> group;
    for (std::int64_t j = 0; j < kMapGroup; ++j) group[j] = element(i + j);
    std::memcpy(static_cast<Result*>(out) + i, group.data(), sizeof group);
  }
}

template <class T, class Function>
Map vectors(Function /*function*/) {
  return map_vectors<T, Function>;
}

template <class T, class Function>
Map elements(Function /*function*/) {
  return map_elements<T, Function>;
}

template <class T>
void select(const void* conditions, const void* a, const void* b, void* out, std::int64_t count) {
  const hn::ScalableTag<T> d;
  const hn::Rebind<Word, decltype(d)> words;
  for (std::int64_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto condition = hn::LoadU(words, static_cast<const Word*>(conditions) + i);
    const auto if_true = hn::LoadU(d, static_cast<const T*>(a) + i);
    const auto if_false = hn::LoadU(d, static_cast<const T*>(b) + i);
    if constexpr (sizeof(T) == sizeof(Word)) {
      const auto is_false = hn::RebindMask(d, condition == hn::Zero(words));
      hn::StoreU(hn::IfThenElse(is_false, if_false, if_true), d, static_cast<T*>(out) + i);
    } else {
      const auto is_false = hn::PromoteTo(d, condition) == hn::Zero(d);
      hn::StoreU(hn::IfThenElse(is_false, if_false, if_true), d, static_cast<T*>(out) + i);
    }
  }
}

/// As a shader converts: a float saturates, and an integer wraps.
template <class To, class From>
To convert(From x) {
  if constexpr (std::integral<To> && std::floating_point<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(x)) return 0;
    if (x <= static_cast<From>(Limits::min())) return Limits::min();
    if (x >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(x);
}

template <class T>
Map to_float() {
  return elements<T>([](T x) { return static_cast<float>(x); });
}

template <class T, DType Half>
void round_to_half(const void* a, const void* b, const void* c, void* out, std::int64_t count) {
  to_float<T>()(a, b, c, out, count);
  for (std::int64_t i = 0; i < count; i += kMapGroup) {
    const std::span group(static_cast<float*>(out) + i, kMapGroup);
    std::array<std::uint16_t, kMapGroup> halves;
    Half == DType::F16 ? f32_to_f16(group, halves) : f32_to_bf16(group, halves);
    Half == DType::F16 ? f16_to_f32(halves, group) : bf16_to_f32(halves, group);
  }
}

template <class T>
Map cast_map(DType result) {
  switch (result) {
    case DType::F16: return round_to_half<T, DType::F16>;
    case DType::BF16: return round_to_half<T, DType::BF16>;
    case DType::F32: return to_float<T>();
    case DType::F64: return elements<T>([](T x) { return static_cast<double>(x); });
    case DType::I32: return elements<T>([](T x) { return convert<std::int32_t>(x); });
    case DType::U32: return elements<T>([](T x) { return convert<Word>(x); });
    case DType::I64: return elements<T>([](T x) { return convert<std::int64_t>(x); });
    case DType::Bool: return elements<T>([](T x) -> Word { return x != 0; });
  }
  return nullptr;
}

template <std::floating_point T>
Map arithmetic_map(Scalar function) {
  using V = Vector<T>;
  switch (function) {
    case Scalar::Negate: return vectors<T>([](V x) HWY_ATTR { return hn::Neg(x); });
    case Scalar::Abs: return vectors<T>([](V x) HWY_ATTR { return hn::Abs(x); });
    case Scalar::Floor: return vectors<T>([](V x) HWY_ATTR { return hn::Floor(x); });
    case Scalar::Sqrt: return vectors<T>([](V x) HWY_ATTR { return hn::Sqrt(x); });
    case Scalar::Rsqrt: return vectors<T>([](V x) HWY_ATTR { return all<V>(1) / hn::Sqrt(x); });
    case Scalar::Exp: return vectors<T>([](V x) HWY_ATTR { return exp(x); });
    case Scalar::Log: return vectors<T>([](V x) HWY_ATTR { return log(x); });
    case Scalar::Expm1: return vectors<T>([](V x) HWY_ATTR { return expm1(x); });
    case Scalar::Log1p: return vectors<T>([](V x) HWY_ATTR { return log1p(x); });
    case Scalar::Erf: return vectors<T>([](V x) HWY_ATTR { return erf(x); });
    case Scalar::Tanh: return vectors<T>([](V x) HWY_ATTR { return tanh(x); });
    case Scalar::Sigmoid: return vectors<T>([](V x) HWY_ATTR { return sigmoid(x); });
    case Scalar::Silu: return vectors<T>([](V x) HWY_ATTR { return x * sigmoid(x); });
    case Scalar::SiluSlope: return vectors<T>([](V x) HWY_ATTR { return gated_slope(x, x); });
    case Scalar::Gelu: return vectors<T>([](V x) HWY_ATTR { return gelu(x); });
    case Scalar::GeluSlope: return vectors<T>([](V x) HWY_ATTR { return gelu_slope(x); });
    case Scalar::Add: return vectors<T>([](V a, V b) HWY_ATTR { return a + b; });
    case Scalar::Subtract: return vectors<T>([](V a, V b) HWY_ATTR { return a - b; });
    case Scalar::Multiply: return vectors<T>([](V a, V b) HWY_ATTR { return a * b; });
    case Scalar::Divide: return vectors<T>([](V a, V b) HWY_ATTR { return a / b; });
    case Scalar::Minimum: return vectors<T>([](V a, V b) HWY_ATTR { return minimum(a, b); });
    case Scalar::Maximum: return vectors<T>([](V a, V b) HWY_ATTR { return maximum(a, b); });
    // Highway's sine and cosine are accurate only for arguments smaller than RoPE's.
    case Scalar::Sin: return elements<T>([](T x) { return std::sin(x); });
    case Scalar::Cos: return elements<T>([](T x) { return std::cos(x); });
    case Scalar::Power: return elements<T>([](T a, T b) { return std::pow(a, b); });
    case Scalar::IsFinite: return elements<T>([](T x) -> Word { return std::isfinite(x); });
    default: return nullptr;
  }
}

/// Results are computed as unsigned numbers, which wrap.
template <std::integral T>
Map arithmetic_map(Scalar function) {
  using U = std::make_unsigned_t<T>;
  switch (function) {
    case Scalar::Negate: return elements<U>([](U x) { return -x; });
    case Scalar::Abs: return elements<T>([](T x) { return x > 0 ? U(x) : -U(x); });
    case Scalar::IsFinite: return elements<U>([](U) { return Word{1}; });
    case Scalar::Not: return elements<Word>([](Word x) -> Word { return x == 0; });
    case Scalar::Add: return elements<U>([](U a, U b) { return a + b; });
    case Scalar::Subtract: return elements<U>([](U a, U b) { return a - b; });
    case Scalar::Multiply: return elements<U>([](U a, U b) { return a * b; });
    case Scalar::Divide:
      return elements<T>([](T a, T b) {
        if (std::is_signed_v<T> && b == T(-1)) return -U(a);  // The lowest would trap.
        return U(b == 0 ? a : a / b);
      });
    case Scalar::Minimum: return elements<T>([](T a, T b) { return a < b ? a : b; });
    case Scalar::Maximum: return elements<T>([](T a, T b) { return a < b ? b : a; });
    case Scalar::And: return elements<Word>([](Word a, Word b) { return a & b; });
    case Scalar::Or: return elements<Word>([](Word a, Word b) { return a | b; });
    case Scalar::ShiftRight: return elements<Word>([](Word a, Word b) { return a >> (b % 32); });
    case Scalar::Hash: return elements<Word>([](Word a, Word b) { return hash(a, b); });
    default: return nullptr;
  }
}

template <class T>
Map typed_map(Scalar function, DType result) {
  switch (function) {
    case Scalar::Cast: return cast_map<T>(result);
    case Scalar::Narrow: return to_float<T>();
    case Scalar::Equal: return elements<T>([](T a, T b) -> Word { return a == b; });
    case Scalar::NotEqual: return elements<T>([](T a, T b) -> Word { return a != b; });
    case Scalar::Less: return elements<T>([](T a, T b) -> Word { return a < b; });
    case Scalar::LessEqual: return elements<T>([](T a, T b) -> Word { return a <= b; });
    case Scalar::Where: return select<hwy::MakeUnsigned<T>>;
    default: return arithmetic_map<T>(function);
  }
}

Map find_map(Scalar function, DType argument, DType result) {
  switch (argument) {
    case DType::F16:
    case DType::BF16:
    case DType::F32: return typed_map<float>(function, result);
    case DType::F64: return typed_map<double>(function, result);
    case DType::I32: return typed_map<std::int32_t>(function, result);
    case DType::I64: return typed_map<std::int64_t>(function, result);
    case DType::U32:
    case DType::Bool: return typed_map<Word>(function, result);
  }
  return nullptr;
}

}  // namespace
}  // namespace weft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu::simd {

HWY_EXPORT(find_map);

Map find_map(ops::Scalar function, DType argument, DType result) {
  const Map map = HWY_DYNAMIC_DISPATCH(find_map)(function, argument, result);
  if (map == nullptr) {
    fail(ErrorKind::Unsupported, "There is no ", function, " of ", argument,
         "; cast the argument first.");
  }
  return map;
}

}  // namespace weft::cpu::simd
#endif
