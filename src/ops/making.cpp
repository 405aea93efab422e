// The ways to make a tensor that are functions of `full` and `arange`.

#include <algorithm>
#include <cmath>

#include "ops/common.h"

namespace weft {

Tensor ones(const Shape& shape, DType dtype, const Device& device) {
  return full(shape, 1, dtype, device);
}

Tensor full(const Shape& shape, double value, const Device& device) {
  return full(shape, value, DType::F32, device);
}
Tensor zeros(const Shape& shape, const Device& device) { return full(shape, 0, device); }
Tensor ones(const Shape& shape, const Device& device) { return full(shape, 1, device); }
Tensor arange(std::int64_t count, const Device& device) {
  return arange(count, DType::I32, device);
}
Tensor eye(std::int64_t size, const Device& device) { return eye(size, DType::F32, device); }
Tensor linspace(double first, double last, std::int64_t count, const Device& device) {
  return linspace(first, last, count, DType::F32, device);
}

Tensor full_like(const Tensor& x, double value) {
  return full(x.shape(), value, x.dtype(), x.device());
}
Tensor zeros_like(const Tensor& x) { return full_like(x, 0); }
Tensor ones_like(const Tensor& x) { return full_like(x, 1); }

Tensor scalar(double value, DType dtype, const Device& device) {
  static_cast<void>(full({}, value, dtype, device));  // Refuses what the type cannot hold.
  const auto upload = [&](auto number) {
    return cast(tensor(std::vector{number}, {}, device), dtype);
  };
  if (dtype == DType::F64) return upload(value);
  if (is_floating(dtype)) return upload(static_cast<float>(value));
  if (dtype == DType::I64) return upload(static_cast<std::int64_t>(value));
  if (dtype == DType::U32) return upload(static_cast<std::uint32_t>(value));
  return upload(static_cast<std::int32_t>(value));
}

Tensor arange(double start, double stop, double step, DType dtype, const Device& device) {
  const double steps = std::ceil((stop - start) / step);
  require(std::isfinite(step) && std::isfinite(steps) && steps <= 0x1p32 && dtype != DType::Bool,
          "arange cannot count from ", start, " to ", stop, " in steps of ", step, " as ", dtype,
          "; it takes finite numbers, and makes at most 2^32 of them.");
  const auto count = static_cast<std::int64_t>(std::max(steps, 0.0));
  if (count > 0) {  // The type must hold the last element too.
    static_cast<void>(full({}, start + static_cast<double>(count - 1) * step, dtype, device));
  }
  // An unsigned type holds no negative step.
  const Tensor distance = arange(count, ops::widened(dtype), device) * std::abs(step);
  return cast(step > 0 ? start + distance : start - distance, dtype);
}

// Each half counts from its own end, so that both ends are exact.
Tensor linspace(double first, double last, std::int64_t count, DType dtype, const Device& device) {
  require(count >= 0 && is_floating(dtype) && std::isfinite(last - first), "linspace cannot make ",
          count, " values of ", dtype, " from ", first, " to ", last,
          "; it takes finite ends, a count from 0 on, and a floating type.");
  const double step = (last - first) / static_cast<double>(std::max<std::int64_t>(count - 1, 1));
  const Tensor index = arange(count, DType::U32, device);
  const auto distance = [&](const Tensor& steps) {
    return cast(steps, ops::widened(dtype)) * step;
  };
  const Tensor from_last = last - distance(std::max<std::int64_t>(count - 1, 0) - index);
  return cast(where(index < (count + 1) / 2, first + distance(index), from_last), dtype);
}

Tensor eye(std::int64_t size, DType dtype, const Device& device) {
  return eye(size, size, dtype, device);
}

Tensor eye(std::int64_t rows, std::int64_t columns, DType dtype, const Device& device) {
  require(rows >= 0 && columns >= 0, "eye cannot make ", Shape{rows, columns},
          "; extents are at least 0.");
  return one_hot(arange(rows, DType::I32, device), columns, dtype);
}

}  // namespace weft
