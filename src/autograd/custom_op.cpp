#include <weft/transforms.h>

#include <utility>

#include "autograd/backward.h"
#include "ops/common.h"

namespace weft {
namespace {

/// Stands behind each result of a custom op's function. The arguments went in as constants, so a
/// reverse pass gets here only for the sake of something that the function captured.
struct Sealed final : ops::Identity {
  [[nodiscard]] Tensors gradient(const Tensors& /*inputs*/, const Tensors& /*outputs*/,
                                 const Tensors& /*cotangents*/) const override {
    fail(ErrorKind::InvalidArgument,
         "A custom op has no gradient for a tensor or a Variable that it captures; pass that as an "
         "argument, or through stop_gradient.");
  }
};

/// Passes on the function's results, and after them its arguments, which only the rule reads.
struct Custom final : ops::Identity {
  Custom(GradientRule rule, std::ptrdiff_t result_count)
      : rule(std::move(rule)), result_count(result_count) {}
  GradientRule rule;
  std::ptrdiff_t result_count;
  Precision precision = PrecisionScope::current();

  // The rule gets this op's outputs as the results, so a second derivative meets the rule again.
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override {
    const Tensors arguments(inputs.begin() + result_count, inputs.end());
    const Tensors results(outputs.begin(), outputs.begin() + result_count);
    Tensors all(cotangents.begin(), cotangents.begin() + result_count);
    Tensors filled = all;
    for (std::size_t i = 0; i < filled.size(); ++i) {
      if (!filled[i].defined()) filled[i] = zeros_like(results[i]);
    }

    const PrecisionScope as_in_the_call(precision);
    const Tensors gradients = rule(arguments, results, filled);
    autograd::require_one_each(gradients, arguments, "A custom op", "gradient", "argument");
    all.insert(all.end(), gradients.begin(), gradients.end());
    return all;
  }
};

}  // namespace

TensorFunction custom_op(TensorFunction function, GradientRule gradient) {
  require(function && gradient, "custom_op needs both a function and its gradient.");
  return [function = std::move(function), rule = std::move(gradient)](const Tensors& arguments) {
    Tensors constants;
    for (const Tensor& argument : arguments) constants.push_back(stop_gradient(argument));
    Tensors results = function(constants);
    require(!results.empty(), "A custom op's function must return at least one tensor.");

    Tensors inputs;
    for (const Tensor& result : results) inputs.push_back(graph::make<Sealed>({result}));
    inputs.insert(inputs.end(), arguments.begin(), arguments.end());
    const Tensors outputs =
        graph::apply(std::make_shared<Custom>(rule, std::ssize(results)), std::move(inputs));
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = ops::identity(outputs[i]);
    return results;
  };
}

}  // namespace weft
