#include "autograd/early_reads.h"

#include <algorithm>
#include <unordered_set>

#include "base/fail.h"
#include "ops/variable.h"
#include "ops/view.h"

namespace weft::autograd {
namespace {

using graph::State;

/// Variables, of which a flat one stands for each of its members too.
class VariableSet {
 public:
  void add(const State& state) {
    own_.insert(&state);
    for (const State* flat = state.flat.get(); flat; flat = flat->flat.get()) holders_.insert(flat);
  }

  /// Whether `state` shares an element with any of them.
  [[nodiscard]] bool overlaps(const State& state) const {
    for (const State* each = &state; each; each = each->flat.get()) {
      if (own_.contains(each)) return true;
    }
    return holders_.contains(&state);
  }

 private:
  std::unordered_set<const State*> own_;
  std::unordered_set<const State*> holders_;
};

}  // namespace

void refuse_early_reads(const Tensor& result, const std::vector<Variable>& variables,
                        const graph::Scope& scope) {
  if (variables.empty()) return;
  const auto lock = graph::node_of(result).context->lock();
  VariableSet wanted;
  for (const Variable& variable : variables) wanted.add(*ops::state_of(variable));

  // The walk ends where no gradient would pass, and at the values of Variables from before.
  const graph::Subgraph used = graph::subgraph({result}, [&](const Tensor& x) {
    const graph::Node& node = graph::node_of(x);
    return !is_floating(x.dtype()) || graph::made_by<ops::StopGradient>(x) != nullptr ||
           (scope.is_after(node) && !node.read_from.expired());
  });
  VariableSet read_within;
  for (const auto& node : used.nodes) {
    if (const auto state = node->read_from.lock()) read_within.add(*state);
  }
  for (const Tensor& input : used.inputs) {
    const graph::Node& node = graph::node_of(input);
    const auto state = node.read_from.lock();
    if (!state || !scope.is_after(node) || !is_floating(input.dtype())) continue;
    require(!wanted.overlaps(*state) || read_within.overlaps(*state), "A Variable of ", state->type,
            " was read before its gradient was asked for, so that gradient would be zero; read it "
            "within the function, or pass the earlier value through stop_gradient.");
  }
  // A result that was evaluated beforehand no longer shows what it was computed from.
  require(std::ranges::any_of(scope.bindings(), &graph::Scope::Binding::is_read),
          "The function reads none of the Variables, so all gradients would be zero; compute its "
          "result within it, and not before.");
}

}  // namespace weft::autograd
