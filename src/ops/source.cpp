#include "ops/source.h"

#include <cmath>
#include <limits>

#include "ops/common.h"

namespace weft {
namespace ops {
namespace {

template <class Integer>
bool fits(double value) {
  using Limits = std::numeric_limits<Integer>;
  return value == std::trunc(value) && value >= static_cast<double>(Limits::min()) &&
         value < std::ldexp(1.0, Limits::digits);
}

bool can_hold(DType dtype, double value) {
  switch (dtype) {
    case DType::I32: return fits<std::int32_t>(value);
    case DType::U32: return fits<std::uint32_t>(value);
    case DType::I64: return fits<std::int64_t>(value);
    case DType::Bool: return fits<bool>(value);
    default: return true;
  }
}

}  // namespace

std::string Constant::describe() const {
  return concat("full(", graph::exact_text(value), ", ", type, ")");
}

Types Constant::infer(const Types& /*inputs*/) const {
  require(can_hold(type.dtype, value), "The number ", value, " is not a value of ", type.dtype,
          "; cast the tensor to a type that holds it.");
  return {type};
}

std::string Arange::describe() const { return concat("arange(", count, ", ", dtype, ")"); }

Types Arange::infer(const Types& /*inputs*/) const {
  require(count >= 0 && (count == 0 || can_hold(dtype, static_cast<double>(count - 1))),
          "arange cannot count to ", count, " in ", dtype, ".");
  return {{{count}, dtype}};
}

}  // namespace ops

Tensor full(const Shape& shape, double value, DType dtype, const Device& device) {
  return graph::apply(std::make_shared<ops::Constant>(value, graph::Type{shape, dtype}), {},
                      device)[0];
}

Tensor zeros(const Shape& shape, DType dtype, const Device& device) {
  return full(shape, 0, dtype, device);
}

Tensor arange(std::int64_t count, DType dtype, const Device& device) {
  const DType counter = dtype == DType::I32 ? DType::I32 : DType::U32;
  return cast(graph::apply(std::make_shared<ops::Arange>(count, counter), {}, device)[0], dtype);
}

Tensor to_device(const Tensor& x, const Device& device) {
  if (x.device() == device) return x;
  evaluate({x});
  std::vector<std::byte> bytes(bytes_of(graph::type_of(x)));
  x.read(bytes);
  return from_bytes(bytes, x.shape(), x.dtype(), device);
}

}  // namespace weft
