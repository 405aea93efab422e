#include <weft/transforms.h>

#include "autograd/backward.h"
#include "autograd/early_reads.h"
#include "ops/common.h"
#include "ops/variable.h"

namespace weft {

using graph::Scope;

namespace {

/// Each target is a new node, so that other uses of the same tensor count as constants.
Tensors targets_for(Tensors arguments) {
  for (Tensor& argument : arguments) argument = ops::identity(argument);
  return arguments;
}

Tensors gradients_of_scalar(const Tensor& value, const Tensors& targets, const Scope& scope) {
  require(value.count() == 1 && is_floating(value.dtype()),
          "A gradient needs a function that returns one float, not ", graph::type_of(value),
          "; take a sum or a mean, or use vjp.");
  const Tensor one = full(value.shape(), 1, value.dtype(), value.device());
  return autograd::backward({value}, {one}, targets, scope);
}

}  // namespace

std::function<std::pair<Tensor, Tensor>(const Tensor&)> value_and_grad(
    std::function<Tensor(const Tensor&)> function) {
  return [function = std::move(function)](const Tensor& x) {
    const auto [value, gradients] =
        value_and_grad([&](const Tensors& arguments) { return function(arguments[0]); }, {x});
    return std::pair(value, gradients[0]);
  };
}

std::pair<Tensor, Tensors> value_and_grad(const std::function<Tensor(const Tensors&)>& function,
                                          const Tensors& arguments) {
  const Scope scope(Scope::Kind::Gradient);
  const Tensors targets = targets_for(arguments);
  const Tensor value = function(targets);
  return {value, gradients_of_scalar(value, targets, scope)};
}

std::pair<Tensor, Tensors> value_and_grad(const std::function<Tensor()>& function,
                                          const std::vector<Variable>& variables) {
  Scope scope(Scope::Kind::Gradient);
  Tensors targets;
  for (const Variable& variable : variables) {
    const auto holder = ops::holder_of(ops::state_of(variable));
    targets.push_back(scope.bind(holder, ops::identity(Scope::read(holder))).first);
  }
  const Tensor value = function();
  Tensors gradients = gradients_of_scalar(value, targets, scope);
  autograd::refuse_early_reads(value, variables, scope);
  for (std::size_t i = 0; i < variables.size(); ++i) {
    gradients[i] = ops::part_of(*ops::state_of(variables[i]), gradients[i]);
  }
  return {value, gradients};
}

std::function<Tensor(const Tensor&)> grad(std::function<Tensor(const Tensor&)> function) {
  return [both = value_and_grad(std::move(function))](const Tensor& x) { return both(x).second; };
}

Tensors grad(const std::function<Tensor(const Tensors&)>& function, const Tensors& arguments) {
  return value_and_grad(function, arguments).second;
}

Tensors grad(const std::function<Tensor()>& function, const std::vector<Variable>& variables) {
  return value_and_grad(function, variables).second;
}

std::pair<Tensors, Tensors> vjp(const TensorFunction& function, const Tensors& arguments,
                                const Tensors& cotangents) {
  const Scope scope(Scope::Kind::Gradient);
  const Tensors targets = targets_for(arguments);
  const Tensors results = function(targets);
  autograd::require_one_each(cotangents, results, "vjp", "cotangent", "result");
  return {results, autograd::backward(results, cotangents, targets, scope)};
}

// The reverse pass is the linear map u → Jᵀu, so its own reverse pass is t → Jt, whatever u is.
// Nothing of the first pass is left to compute, since the second never needs a value of u.
std::pair<Tensors, Tensors> jvp(const TensorFunction& function, const Tensors& arguments,
                                const Tensors& tangents) {
  require(!arguments.empty(), "jvp needs at least one argument to move along its tangent.");
  autograd::require_one_each(tangents, arguments, "jvp", "tangent", "argument");
  const Scope scope(Scope::Kind::Gradient);
  const Tensors targets = targets_for(arguments);
  const Tensors results = function(targets);

  const auto pull_back = [&](const Tensors& u) {
    return autograd::backward(results, u, targets, scope);
  };
  Tensors any_u;
  for (const Tensor& result : results) any_u.push_back(zeros_like(result));
  return {results, vjp(pull_back, any_u, tangents).second};
}

Tensor recompute(const std::function<Tensor(const Tensor&)>& function, const Tensor& x) {
  const std::uint64_t start = graph::next_sequence();
  return graph::make<autograd::Recomputed>({function(x)}, start);
}

}  // namespace weft
