#include <weft/tensor.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <ostream>
#include <type_traits>

#include "base/fail.h"
#include "base/half.h"
#include "graph/node.h"
#include "graph/scope.h"

namespace weft {
namespace {

template <class T>
constexpr DType dtype_of() {
  if (std::is_same_v<T, float>) return DType::F32;
  if (std::is_same_v<T, double>) return DType::F64;
  if (std::is_same_v<T, std::int64_t>) return DType::I64;
  return std::is_signed_v<T> ? DType::I32 : DType::U32;
}

/// A float that an integer type cannot hold becomes the nearest that it can, and NaN becomes 0.
template <class To, class From>
To converted(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool> &&
                std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

template <class To, class Stored>
std::vector<To> read_as(const Tensor& tensor) {
  std::vector<Stored> stored(tensor.count());
  tensor.read(std::as_writable_bytes(std::span(stored)));
  if constexpr (std::is_same_v<To, Stored>) {
    return stored;
  } else {
    std::vector<To> values(stored.size());
    [[maybe_unused]] const bool is_f16 = tensor.dtype() == DType::F16;
    std::transform(stored.begin(), stored.end(), values.begin(), [&](Stored value) {
      if constexpr (std::is_same_v<Stored, std::uint16_t>) {
        return converted<To>(is_f16 ? f16_to_f32(value) : bf16_to_f32(value));
      } else {
        return converted<To>(value);
      }
    });
    return values;
  }
}

bool holds_only_bits(std::span<const std::byte> bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(std::uint32_t)) {
    std::uint32_t word = 0;
    std::memcpy(&word, &bytes[at], sizeof word);
    if (word > 1) return false;
  }
  return true;
}

/// Nested brackets, with the middle of each long axis left out.
template <class T>
void print(std::ostream& stream, std::span<const T> values, std::span<const std::int64_t> shape,
           DType dtype) {
  constexpr std::int64_t kLongest = 10;
  constexpr std::int64_t kEdge = 3;
  if (shape.empty()) {
    stream << (dtype != DType::Bool ? concat(values[0]) : values[0] != 0 ? "true" : "false");
    return;
  }
  stream << '[';
  for (std::int64_t i = 0; i < shape[0]; ++i) {
    if (i > 0) stream << ", ";
    if (shape[0] > kLongest && i == kEdge) {
      stream << "..., ";
      i = shape[0] - kEdge;
    }
    const std::size_t stride = values.size() / shape[0];
    print(stream, values.subspan(i * stride, stride), shape.subspan(1), dtype);
  }
  stream << ']';
}

template <class T>
std::ostream& print_as(std::ostream& stream, const Tensor& tensor) {
  const std::vector<T> values = tensor.to_vector<T>();
  stream << to_string(graph::type_of(tensor)) << ' ';
  print<T>(stream, values, tensor.shape(), tensor.dtype());
  return stream;
}

}  // namespace

const Shape& Tensor::shape() const { return graph::type_of(*this).shape; }
int Tensor::rank() const { return static_cast<int>(shape().size()); }
std::int64_t Tensor::count() const { return element_count(shape()); }
DType Tensor::dtype() const { return graph::type_of(*this).dtype; }
Device Tensor::device() const { return graph::Access::device(graph::node_of(*this).context); }

std::int64_t Tensor::size(int axis) const {
  require(axis >= -rank() && axis < rank(), "The shape ", shape(), " has no axis ", axis, ".");
  return shape()[axis < 0 ? axis + rank() : axis];
}

template <HostElement T>
std::vector<T> Tensor::to_vector() const {
  evaluate({*this});  // What is too large for the device fails before the host makes room for it.
  switch (dtype()) {
    case DType::F16:
    case DType::BF16: return read_as<T, std::uint16_t>(*this);
    case DType::F32: return read_as<T, float>(*this);
    case DType::F64: return read_as<T, double>(*this);
    case DType::I32: return read_as<T, std::int32_t>(*this);
    case DType::I64: return read_as<T, std::int64_t>(*this);
    default: return read_as<T, std::uint32_t>(*this);
  }
}

template <HostElement T>
T Tensor::item() const {
  require(count() == 1, "item needs a tensor with one element, not the shape ", shape(),
          "; use to_vector.");
  return to_vector<T>()[0];
}

void Tensor::read(std::span<std::byte> bytes) const {
  const graph::Type& type = graph::type_of(*this);
  require(bytes.size() == bytes_of(type), "Reading ", type, " takes ", bytes_of(type),
          " bytes, not ", bytes.size(), ".");
  evaluate({*this});
  const auto lock = node_->context->lock();
  node_->context->read(*graph::data_of(*this), bytes);
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  if (!tensor.defined()) return stream << "(no tensor)";
  return is_floating(tensor.dtype()) ? print_as<double>(stream, tensor)
                                     : print_as<std::int64_t>(stream, tensor);
}

Tensor tensor(const std::vector<float>& values, const Shape& shape, const Device& device) {
  return tensor<float>(values, shape, device);
}

template <HostElement T>
Tensor tensor(const std::vector<T>& values, const Shape& shape, const Device& device) {
  require(std::ssize(values) == element_count(shape), "A tensor of shape ", shape, " needs ",
          element_count(shape), " values, not ", values.size(), ".");
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<std::uint32_t> words(values.begin(), values.end());
    return from_bytes(std::as_bytes(std::span(words)), shape, DType::Bool, device);
  } else {
    return from_bytes(std::as_bytes(std::span(values)), shape, dtype_of<T>(), device);
  }
}

Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                  const Device& device) {
  const graph::Type type{shape, dtype};
  graph::Context& context = *graph::Access::context(device);
  check_type(type, context);
  require(bytes.size() == bytes_of(type), "A tensor ", type, " needs ", bytes_of(type),
          " bytes, not ", bytes.size(), ".");
  require(dtype != DType::Bool || holds_only_bits(bytes), "Each bool must be a 32-bit 0 or 1.");
  return graph::leaf(type, device, context.upload(bytes));
}

void evaluate(const Tensors& tensors) {
  graph::forbid_in_trace("read or evaluate a tensor");
  for (Tensors rest = tensors; !rest.empty();) {
    const auto context = graph::node_of(rest[0]).context;
    Tensors here;
    Tensors elsewhere;
    for (const Tensor& tensor : rest) {
      (graph::node_of(tensor).context == context ? here : elsewhere).push_back(tensor);
    }
    rest = std::move(elsewhere);
    context->evaluate(here);
  }
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_HOST_TYPE(T)                               \
  template std::vector<T> Tensor::to_vector<T>() const; \
  template T Tensor::item<T>() const;                   \
  template Tensor tensor<T>(const std::vector<T>&, const Shape&, const Device&);
// NOLINTEND(bugprone-macro-parentheses)
WEFT_HOST_TYPE(float)
WEFT_HOST_TYPE(double)
WEFT_HOST_TYPE(std::int32_t)
WEFT_HOST_TYPE(std::uint32_t)
WEFT_HOST_TYPE(std::int64_t)
WEFT_HOST_TYPE(bool)
#undef WEFT_HOST_TYPE

}  // namespace weft
