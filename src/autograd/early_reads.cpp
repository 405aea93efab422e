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

  // The walk ends where no gradient would pass, and at the values of the wanted Variables. What
  // another Variable held before the call is a constant too, however it was computed.
  const auto wanted_source = [&](const Tensor& x) {
    const std::shared_ptr<State> state = graph::node_of(x).read_from.lock();
    return state && is_floating(x.dtype()) && wanted.overlaps(*state) ? state : nullptr;
  };
  const auto is_early = [&](const Tensor& x) { return scope.is_after(graph::node_of(x)); };
  const Tensors ends =
      graph::subgraph({result}, [&](const Tensor& x) {
        return !is_floating(x.dtype()) || graph::made_by<ops::StopGradient>(x) != nullptr ||
               wanted_source(x) || (is_early(x) && !graph::node_of(x).read_from.expired());
      }).inputs;
  VariableSet read_within;
  for (const Tensor& end : ends) {
    if (const auto state = wanted_source(end); state && !is_early(end)) read_within.add(*state);
  }
  for (const Tensor& end : ends) {
    const std::shared_ptr<State> state = wanted_source(end);
    if (!state || read_within.overlaps(*state)) continue;
    fail(ErrorKind::InvalidArgument, "A Variable of ", state->type,
         " was read before its gradient was asked for, so that gradient would be zero; read it "
         "within the function, or pass the earlier value through stop_gradient.");
  }
  // A result that was evaluated beforehand no longer shows what it was computed from.
  require(std::ranges::any_of(scope.bindings(), &graph::Scope::Binding::is_read),
          "The function reads none of the Variables, so all gradients would be zero; compute its "
          "result within it, and not before.");
}

}  // namespace weft::autograd
