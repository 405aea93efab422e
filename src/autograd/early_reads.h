#pragma once

#include <vector>

#include "graph/scope.h"

namespace weft::autograd {

/// Throws if the gradient of `result` would be zero only because the function did not read the
/// `variables` within `scope`. An earlier value of a Variable that it also reads itself is a proper
/// constant, such as a target in reinforcement learning.
void refuse_early_reads(const Tensor& result, const std::vector<Variable>& variables,
                        const graph::Scope& scope);

}  // namespace weft::autograd
