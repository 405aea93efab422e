#include <cmath>
#include <numbers>
#include <utility>

#include "base/arithmetic.h"
#include "ops/common.h"
#include "ops/elementwise.h"

namespace weft {
namespace {

using ops::Scalar;

/// hash(key, i) for each element i.
Tensor random_bits(const Shape& shape, const Tensor& key) {
  const graph::Type& type = graph::type_of(key);
  require(type == graph::Type{{}, DType::U32}, "A random key is a u32 scalar, not ", type,
          "; make one with random_key.");
  return ops::hash_of(key, reshape(arange(element_count(shape), DType::U32, key.device()), shape));
}

Tensor to_uniform(const Tensor& bits) {
  const Tensor top = ops::binary(Scalar::ShiftRight, bits, kUniformShift);
  return (cast(top, DType::F32) + 0.5) * kUniformStep;
}

}  // namespace

namespace ops {

Tensor hash_of(const Tensor& key, const Tensor& counter) {
  return binary(Scalar::Hash, key, counter);
}

Tensor drop_by(const Tensor& x, float rate, const Tensor& bits) {
  return where(bits >= dropout_threshold(rate), x * (1 / (1 - static_cast<double>(rate))), 0);
}

void require_dropout_rate(float rate) {
  require(rate >= 0 && rate < 1, "A dropout rate must be at least 0 and below 1, not ", rate, ".");
}

}  // namespace ops

// The key is data and not a constant, so that kernels are the same for every seed.
Tensor random_key(std::uint64_t seed, const Device& device) {
  return tensor(std::vector{key_of_seed(seed)}, {}, device);
}

Tensor fold_key(const Tensor& key, const Tensor& counter) {
  ops::require_inputs(key.dtype() == DType::U32 && !is_floating(counter.dtype()), "fold_key",
                      "a u32 key and an integer counter", graph::types_of({key, counter}));
  return ops::hash_of(key, cast(counter, DType::U32));
}

Tensor fold_key(const Tensor& key, std::uint32_t counter) {
  return fold_key(key, full({}, counter, DType::U32, key.device()));
}

Tensor uniform(const Shape& shape, const Tensor& key) {
  return to_uniform(random_bits(shape, key));
}

// Box and Muller's method. The angle lies in (-π, π), where a shader's cosine is accurate.
Tensor normal(const Shape& shape, const Tensor& key) {
  const Tensor bits = random_bits(shape, key);
  const Tensor radius = sqrt(maximum(-2 * log(to_uniform(bits)), 0));
  const Tensor angle = (to_uniform(ops::hash_of(key, bits)) - 0.5) * (2 * std::numbers::pi);
  return radius * cos(angle);
}

// Bits beyond the last whole multiple of the range would favour the low values, so they are drawn
// again, until the chance that they still lie there is below 2⁻²⁴.
Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, const Tensor& key) {
  require(low < high && std::in_range<std::int32_t>(low) && std::in_range<std::int32_t>(high - 1),
          "randint cannot draw from ", low, " up to ", high,
          "; give a range of i32 that is not empty.");
  constexpr std::int64_t kWords = std::int64_t{1} << 32U;
  const std::int64_t range = high - low;
  const std::int64_t spare = kWords % range;
  const double unlucky = static_cast<double>(spare) / kWords;
  Tensor bits = random_bits(shape, key);
  for (std::uint32_t draw = 1; std::pow(unlucky, draw) > 0x1p-24; ++draw) {
    bits = where(bits < kWords - spare, bits,
                 random_bits(shape, ops::hash_of(fold_key(key, draw), key)));
  }
  return cast(range == kWords ? bits : bits - bits / range * range, DType::I32) + low;
}

// The largest of the logits plus Gumbel noise, -ln(-ln u), falls on a class as often as its softmax
// says. Near 1, a shader's logarithm may give zero.
Tensor categorical(const Tensor& logits, const Tensor& key) {
  ops::require_inputs(is_floating(logits.dtype()) && logits.rank() > 0 && logits.size(-1) > 0,
                      "categorical", "floats [..., V] with V above 0", {graph::type_of(logits)});
  const Tensor waits = maximum(-log(uniform(logits.shape(), key)), kUniformStep / 2);
  return argmax(logits - log(waits), -1);
}

Tensor dropout(const Tensor& x, float rate, const Tensor& key) {
  ops::require_dropout_rate(rate);
  ops::require_inputs(is_floating(x.dtype()), "dropout", "floats", {graph::type_of(x)});
  return rate == 0 ? x : ops::drop_by(x, rate, random_bits(x.shape(), key));
}

}  // namespace weft
