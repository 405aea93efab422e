#include "ops/variable.h"

#include <algorithm>
#include <unordered_set>

#include "ops/common.h"
#include "ops/view.h"

namespace weft {

using graph::Access;
using graph::State;

namespace {

/// Members whose size is a multiple of this come first, so that they all start aligned.
constexpr std::int64_t kPackAlignment = 128;

auto lock_of(const State& state) { return Access::context(state.device)->lock(); }

/// `value` as a Variable holds it: as it is if it is all computed, else marked for keeping.
Tensor held(const Tensor& value) {
  const graph::Node& node = graph::node_of(value);
  const auto lock = node.context->lock();
  if (!node.op && node.types.size() == 1) return value;
  Tensor marked = ops::identity(value);
  graph::node_of(marked).is_state = true;
  return marked;
}

/// The one node that cuts `value` into the members' parts. Its gradient is then one concatenation.
std::shared_ptr<graph::Node> split_of(State& flat, const Tensor& value) {
  std::shared_ptr<graph::Node> split = flat.split.lock();
  if (!split || graph::id_of(split->inputs[0]) != graph::id_of(value)) {
    split = Access::node(graph::make<ops::Split>({value}, 0, flat.part_sizes));
    flat.split = split;
  }
  return split;
}

/// The states of `members` in the order of their parts.
std::vector<std::shared_ptr<State>> packing_order(const std::vector<Variable>& members) {
  std::vector<std::shared_ptr<State>> states;
  std::unordered_set<const State*> seen;
  for (const Variable& member : members) {
    const auto& state = ops::state_of(member);
    require(seen.insert(state.get()).second, "pack got one Variable twice; list each only once.");
    states.push_back(state);
    require(state->type.dtype == states[0]->type.dtype && state->device == states[0]->device,
            "pack needs Variables of one type on one device, but got ", states[0]->type, " and ",
            state->type, ".");
  }
  std::stable_partition(states.begin(), states.end(), [](const auto& state) {
    return element_count(state->type.shape) % kPackAlignment == 0;
  });
  return states;
}

bool are_packed(const std::vector<std::shared_ptr<State>>& states) {
  const auto& flat = states[0]->flat;
  if (!flat || flat->part_sizes.size() != states.size()) return false;
  int part = 0;
  return std::all_of(states.begin(), states.end(), [&](const auto& state) {
    return state->flat == flat && state->part == part++;
  });
}

}  // namespace

namespace ops {

const std::shared_ptr<State>& state_of(const Variable& variable) {
  require(static_cast<bool>(variable), "A Variable is missing; give it a value before use.");
  return Access::state(variable);
}

std::shared_ptr<State> holder_of(std::shared_ptr<State> state) {
  const auto lock = lock_of(*state);
  while (state->flat) state = state->flat;
  return state;
}

Tensor part_of(const State& state, const Tensor& whole) {
  const auto lock = lock_of(state);
  if (!state.flat) return whole;
  const Tensor flat = part_of(*state.flat, whole);
  // The shared node has an output for every member. Only a gradient or a trace gains by it, and
  // elsewhere making it anew for each member would take quadratic time.
  if (!graph::Scope::is_open()) {
    const std::int64_t end = state.first + element_count(state.type.shape);
    return reshape(slice(flat, 0, state.first, end), state.type.shape);
  }
  const auto split = split_of(*state.flat, flat);
  return reshape(Access::tensor(split, state.part), state.type.shape);
}

}  // namespace ops

Variable::Variable(const Tensor& initial) {
  graph::forbid_in_trace("make a Variable");
  state_ = std::make_shared<State>(State{initial.device(), graph::type_of(initial), held(initial)});
}

Tensor Variable::value() const {
  const auto lock = lock_of(*ops::state_of(*this));
  Tensor value = ops::part_of(*state_, graph::Scope::read(ops::holder_of(state_)));
  graph::node_of(value).read_from = state_;
  return value;
}

void Variable::assign(const Tensor& value) const {
  const auto lock = lock_of(*ops::state_of(*this));
  require(graph::type_of(value) == state_->type, "A Variable of ", state_->type,
          " cannot be assigned ", graph::type_of(value), "; its shape and type are fixed.");
  require(value.device() == state_->device,
          "A Variable cannot be assigned a tensor of another device; move it with to_device.");
  if (!state_->flat) {
    graph::Scope::write(state_, held(value));
    return;
  }
  const Variable flat = Access::variable(state_->flat);
  Tensors parts = graph::outputs_of(split_of(*state_->flat, flat.value()));
  parts[state_->part] = reshape(value, {value.count()});
  flat.assign(concatenate(parts, 0));
}

Variable Variable::pack(const std::vector<Variable>& members) {
  graph::forbid_in_trace("pack Variables");
  require(!members.empty(), "pack needs at least one Variable.");
  const auto states = packing_order(members);
  const auto lock = lock_of(*states[0]);
  if (are_packed(states)) return Access::variable(states[0]->flat);

  Tensors parts;
  for (const auto& state : states) {
    parts.push_back(reshape(Access::variable(state).value(), {element_count(state->type.shape)}));
  }
  Variable flat(concatenate(parts, 0));
  std::int64_t first = 0;
  for (int part = 0; part < std::ssize(states); ++part) {
    State& member = *states[part];
    ++ops::holder_of(states[part])->layout;
    member.value = {};
    member.home.reset();
    member.flat = flat.state_;
    member.part = part;
    member.first = first;
    first += parts[part].count();
    flat.state_->part_sizes.push_back(parts[part].count());
  }
  return flat;
}

void ops::mark_sparsely_read(const Variable& variable) {
  const Tensor value = variable.value();
  evaluate({value});
  graph::node_of(value).context->mark_sparsely_read(*graph::data_of(value));
}

}  // namespace weft
