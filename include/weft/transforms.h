#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

namespace weft {

/// Turns a function with a scalar result into one that returns that result and its gradient.
[[nodiscard]] std::function<std::pair<Tensor, Tensor>(const Tensor&)> value_and_grad(
    std::function<Tensor(const Tensor&)> function);

/// The same for several arguments. An argument that does not matter, or is not floating, gets
/// zeros.
[[nodiscard]] std::pair<Tensor, Tensors> value_and_grad(
    const std::function<Tensor(const Tensors&)>& function, const Tensors& arguments);

/// Calls `function`, and returns its scalar result and the gradient for each of `variables`.
[[nodiscard]] std::pair<Tensor, Tensors> value_and_grad(const std::function<Tensor()>& function,
                                                        const std::vector<Variable>& variables);

/// Returns `function(x)`, but keeps none of its intermediate values for the backward pass, which
/// computes them again. Gradients also reach the tensors and variables that `function` captures.
[[nodiscard]] Tensor recompute(const std::function<Tensor(const Tensor&)>& function,
                               const Tensor& x);

/// Sets the precision of the products and the attention that this thread builds while it lives.
class PrecisionScope {
 public:
  explicit PrecisionScope(Precision precision);
  ~PrecisionScope();
  PrecisionScope(const PrecisionScope&) = delete;
  PrecisionScope& operator=(const PrecisionScope&) = delete;

  [[nodiscard]] static Precision current();

 private:
  Precision previous_;
};

/// A function that is traced once for each set of argument shapes and types, and then replayed.
///
/// The Variables that it reads and assigns are read and assigned at each call; any other tensor
/// that it captures is a constant. Reading a value while it is traced throws. A call returns
/// without waiting for the device, and its results stay valid through later calls.
class Compiled {
 public:
  Compiled() = default;
  Tensors operator()(const Tensors& arguments = {}) const;

  /// The device memory that a call needs beyond its arguments and Variables. Nothing runs, and
  /// nothing is allocated.
  [[nodiscard]] std::uint64_t planned_bytes(const Tensors& arguments = {}) const;

 private:
  friend Compiled compile(std::function<Tensors(const Tensors&)> function);
  struct Traces;
  std::shared_ptr<Traces> traces_;
};

[[nodiscard]] Compiled compile(std::function<Tensors(const Tensors&)> function);

}  // namespace weft
