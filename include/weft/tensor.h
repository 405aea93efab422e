#pragma once

#include <weft/device.h>
#include <weft/types.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace weft {

namespace graph {
struct Node;
struct State;
}  // namespace graph

/// The C++ types from which tensors are made, and as which they are read.
template <class T>
concept HostElement =
    std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, std::int32_t> ||
    std::same_as<T, std::uint32_t> || std::same_as<T, std::int64_t> || std::same_as<T, bool>;

/// A lazy value that never changes. An op checks shapes and types at once; the arithmetic happens
/// when the value is read, which waits for the device. Copies are cheap.
class WEFT_API Tensor {
 public:
  /// No tensor: the value of an optional argument that is left out. Any other use of it throws.
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  ~Tensor() = default;
  /// Makes this name another tensor. `a[0] = b` does not compile, since it would change nothing;
  /// see `slice_update`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;

  /// Whether there is a tensor.
  [[nodiscard]] bool defined() const { return node_ != nullptr; }
  /// `if (a < b)` does not compile. Ask for the value with `item<bool>()`, which waits for the
  /// device, or whether there is a tensor with `defined()`.
  explicit operator bool() const = delete;

  /// The extent of each axis.
  [[nodiscard]] const Shape& shape() const;
  /// The number of axes.
  [[nodiscard]] int rank() const;
  /// The extent of one axis. Here and everywhere, a negative axis counts from the last.
  [[nodiscard]] std::int64_t size(int axis) const;
  /// The number of elements.
  [[nodiscard]] std::int64_t count() const;
  /// The type of the elements.
  [[nodiscard]] DType dtype() const;
  /// Where the value lives, and is computed.
  [[nodiscard]] Device device() const;

  /// The part at one index of the first axis, as `select` gives it.
  [[nodiscard]] Tensor operator[](std::int64_t index) const;
  /// The parts at integer `indices` of the first axis, where a negative one counts from the end.
  /// One beyond the axis throws if its value is known already, and else gives NaN, or 0 in
  /// integers.
  [[nodiscard]] Tensor operator[](const Tensor& indices) const;

  /// The elements in row-major order, converted to `T` as `cast` would.
  template <HostElement T>
  [[nodiscard]] std::vector<T> to_vector() const;
  /// The only element, converted as by `to_vector`.
  template <HostElement T>
  [[nodiscard]] T item() const;
  /// Copies the elements as they are stored into `bytes`, which must have exactly their size.
  void read(std::span<std::byte> bytes) const;

 private:
  friend struct graph::Access;
  Tensor(std::shared_ptr<graph::Node> node, int output) : node_(std::move(node)), output_(output) {}

  std::shared_ptr<graph::Node> node_;
  int output_ = 0;
};

/// Several arguments or results.
using Tensors = std::vector<Tensor>;

/// Computes the tensor, and writes its type, shape and values, less the middle of a long axis.
WEFT_API std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

/// State that outlives a step: a parameter, an optimiser's moment, a KV cache. Copies share the
/// state. It is updated in place whenever no live Tensor needs its old value.
class WEFT_API Variable {
 public:
  /// No Variable. Any use of it throws.
  Variable() = default;
  /// New state, with the shape, type and device of `initial` for good. Throws within `compile`.
  explicit Variable(const Tensor& initial);
  /// Whether there is a Variable.
  explicit operator bool() const { return state_ != nullptr; }

  /// The current value. A later `assign` does not change the tensor that this gave.
  [[nodiscard]] Tensor value() const;
  /// An op takes a Variable for its current value, as in `matmul(x, weight)`.
  operator Tensor() const { return value(); }  // NOLINT(google-explicit-constructor)
  /// Replaces the value with one of the same shape, type and device.
  void assign(const Tensor& value) const;

  /// Moves `members`, which share a type and a device, into one flat Variable and returns it. Each
  /// member becomes a view of its part, so one kernel can update them all. The order of the parts
  /// depends only on the order and the sizes of the members.
  [[nodiscard]] static Variable pack(const std::vector<Variable>& members);

  /// Whether both are the same state. It does not compare values.
  bool operator==(const Variable&) const = default;

 private:
  friend struct graph::Access;
  std::shared_ptr<graph::State> state_;
};

/// An f32 tensor with a copy of `values`, in row-major order. They must fill `shape` exactly.
[[nodiscard]] WEFT_API Tensor tensor(const std::vector<float>& values, const Shape& shape,
                                     const Device& device);
/// The same for other elements, whose type becomes the tensor's.
template <HostElement T>
[[nodiscard]] WEFT_API Tensor tensor(const std::vector<T>& values, const Shape& shape,
                                     const Device& device);
/// A tensor with a copy of `bytes`, laid out as `Tensor::read` gives them. They need no alignment.
[[nodiscard]] WEFT_API Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape,
                                         DType dtype, const Device& device);

/// Computes `tensors` together, so that they share their common work. It does not wait.
WEFT_API void evaluate(const Tensors& tensors);

}  // namespace weft
