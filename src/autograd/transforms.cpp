#include <weft/transforms.h>

#include "autograd/backward.h"
#include "ops/variable.h"

namespace weft {

using graph::Scope;

std::function<std::pair<Tensor, Tensor>(const Tensor&)> value_and_grad(
    std::function<Tensor(const Tensor&)> function) {
  return [function = std::move(function)](const Tensor& x) {
    const auto [value, gradients] =
        value_and_grad([&](const Tensors& arguments) { return function(arguments[0]); }, {x});
    return std::pair(value, gradients[0]);
  };
}

// Each target is a new node, so that other uses of the same tensor count as constants.
std::pair<Tensor, Tensors> value_and_grad(const std::function<Tensor(const Tensors&)>& function,
                                          const Tensors& arguments) {
  const Scope scope(Scope::Kind::Gradient);
  Tensors targets;
  for (const Tensor& argument : arguments) targets.push_back(ops::identity(argument));
  const Tensor value = function(targets);
  return {value, autograd::backward(value, targets, scope)};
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
  Tensors gradients = autograd::backward(value, targets, scope);
  for (std::size_t i = 0; i < variables.size(); ++i) {
    gradients[i] = ops::part_of(*ops::state_of(variables[i]), gradients[i]);
  }
  return {value, gradients};
}

Tensor recompute(const std::function<Tensor(const Tensor&)>& function, const Tensor& x) {
  const std::uint64_t start = graph::next_sequence();
  return graph::make<autograd::Recomputed>({function(x)}, start);
}

}  // namespace weft
