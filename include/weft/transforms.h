#pragma once

#include <weft/tensor.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <utility>
#include <vector>

namespace weft {

/// A function from any number of tensors to any number.
using TensorFunction = std::function<Tensors(const Tensors&)>;

// Derivatives. They are graph like any other, so they nest, and work inside `compile`.

/// Turns a function with a scalar result into one that returns that result and its gradient.
[[nodiscard]] WEFT_API std::function<std::pair<Tensor, Tensor>(const Tensor&)> value_and_grad(
    std::function<Tensor(const Tensor&)> function);

/// The same for several arguments. An argument that does not matter, or is not floating, gets
/// zeros.
[[nodiscard]] WEFT_API std::pair<Tensor, Tensors> value_and_grad(
    const std::function<Tensor(const Tensors&)>& function, const Tensors& arguments);

/// Calls `function`, and returns its scalar result and the gradient for each of `variables`.
/// A tensor from before the call is a constant, so the function must read the Variables itself. It
/// throws if the result uses none of them, or uses one only through a value that was read earlier.
[[nodiscard]] WEFT_API std::pair<Tensor, Tensors> value_and_grad(
    const std::function<Tensor()>& function, const std::vector<Variable>& variables);

/// Each `value_and_grad` without the value.
[[nodiscard]] WEFT_API std::function<Tensor(const Tensor&)> grad(
    std::function<Tensor(const Tensor&)> function);
[[nodiscard]] WEFT_API Tensors grad(const std::function<Tensor(const Tensors&)>& function,
                                    const Tensors& arguments);
[[nodiscard]] WEFT_API Tensors grad(const std::function<Tensor()>& function,
                                    const std::vector<Variable>& variables);

/// Reverse mode: the results, and for each argument the gradient of Σ cotangent · result. There is
/// one cotangent per result, of its shape; no tensor stands for zeros.
[[nodiscard]] WEFT_API std::pair<Tensors, Tensors> vjp(const TensorFunction& function,
                                                       const Tensors& arguments,
                                                       const Tensors& cotangents);

/// Forward mode: the results, and how fast each changes as the arguments move along `tangents`.
/// There is one tangent per argument, of its shape; no tensor stands for zeros.
[[nodiscard]] WEFT_API std::pair<Tensors, Tensors> jvp(const TensorFunction& function,
                                                       const Tensors& arguments,
                                                       const Tensors& tangents);

/// Gives one gradient per argument, of its shape, from one cotangent per result. It may return no
/// tensor in place of zeros.
using GradientRule = std::function<Tensors(const Tensors& arguments, const Tensors& results,
                                           const Tensors& cotangents)>;

/// `function` with `gradient` in place of its own. Higher derivatives and `jvp` follow from the
/// rule. To differentiate for a tensor or a Variable that `function` captures is an error.
[[nodiscard]] WEFT_API TensorFunction custom_op(TensorFunction function, GradientRule gradient);

/// The settings of `check_gradients`.
struct GradientCheckOptions {
  /// How far an element moves each way, times its magnitude if that is above 1. 0 takes 1e-6 if
  /// all floats are f64, and otherwise 4e-3.
  double step = 0;
  /// The largest `GradientCheck::error` that passes. 0 takes 1e-6 for f64, and otherwise 1e-2.
  double tolerance = 0;
  /// If positive, only this many elements of each argument are tried, drawn at random.
  std::int64_t elements = 0;
};

/// The verdict of `check_gradients`, and the element at which the two sides differ most.
struct GradientCheck {
  bool passed = true;        ///< Whether `error` is within the tolerance.
  std::size_t argument = 0;  ///< Its place among the arguments.
  std::int64_t element = 0;  ///< In row-major order.
  double gradient = 0;       ///< What autodiff gives there.
  double estimate = 0;       ///< What central differences give.
  /// Their difference, less the estimate's uncertainty, over the argument's largest gradient.
  double error = 0;
};

/// Writes the verdict, and where the gradient is worst.
WEFT_API std::ostream& operator<<(std::ostream& stream, const GradientCheck& check);

/// Compares the gradient of a randomly weighted sum of the results with central differences, for
/// each element of each floating argument. Use f64 where you can, and stay away from kinks.
[[nodiscard]] WEFT_API GradientCheck check_gradients(const TensorFunction& function,
                                                     const Tensors& arguments,
                                                     const GradientCheckOptions& options = {});

/// Returns `function(x)`, but keeps none of its intermediate values for the backward pass, which
/// computes them again. Gradients also reach the tensors and variables that `function` captures.
[[nodiscard]] WEFT_API Tensor recompute(const std::function<Tensor(const Tensor&)>& function,
                                        const Tensor& x);

/// Sets the precision of the products and the attention that this thread builds while it lives.
class WEFT_API PrecisionScope {
 public:
  /// Takes effect at once. Scopes nest.
  explicit PrecisionScope(Precision precision);
  /// Brings back the precision from before.
  ~PrecisionScope();
  PrecisionScope(const PrecisionScope&) = delete;
  PrecisionScope& operator=(const PrecisionScope&) = delete;

  /// That of this thread's innermost scope, or `F32` if it has none.
  [[nodiscard]] static Precision current();

 private:
  Precision previous_;
};

/// A function that is traced once for each set of argument shapes and types, and then replayed.
///
/// The Variables that it reads and assigns are read and assigned at each call; any other tensor
/// that it captures is a constant. Reading a value while it is traced throws. A call returns
/// without waiting for the device, and its results stay valid through later calls. Copies share
/// the traces.
class WEFT_API Compiled {
 public:
  /// No function. Calling it throws.
  Compiled() = default;
  /// Runs the function, after tracing it if these shapes and types, or the precision, are new.
  Tensors operator()(const Tensors& arguments = {}) const;

  /// The device memory that a call needs beyond its arguments and Variables. Nothing runs, and
  /// nothing is allocated.
  [[nodiscard]] std::uint64_t planned_bytes(const Tensors& arguments = {}) const;

 private:
  friend WEFT_API Compiled compile(TensorFunction function);
  struct WEFT_PRIVATE Traces;
  std::shared_ptr<Traces> traces_;
};

/// Keeps `function` to trace at later calls, so what it captures by reference must outlive those.
[[nodiscard]] WEFT_API Compiled compile(TensorFunction function);

}  // namespace weft
