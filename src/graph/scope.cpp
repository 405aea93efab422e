#include "graph/scope.h"

#include "base/fail.h"

namespace weft::graph {
namespace {

thread_local Scope* innermost = nullptr;

}  // namespace

Scope::Scope(Kind kind) : kind_(kind), start_(next_sequence()), outer_(innermost) {
  innermost = this;
}

Scope::~Scope() { innermost = outer_; }

const Scope* Scope::outermost(Kind kind) {
  const Scope* found = nullptr;
  for (const Scope* scope = innermost; scope != nullptr; scope = scope->outer_) {
    if (scope->kind_ == kind) found = scope;
  }
  return found;
}

bool Scope::is_open() { return innermost != nullptr; }

Tensor Scope::read(const std::shared_ptr<State>& state) {
  for (Scope* scope = innermost; scope != nullptr; scope = scope->outer_) {
    if (Binding* binding = scope->find(state)) {
      binding->is_read = true;
      return binding->current;
    }
  }
  const auto lock = Access::context(state->device)->lock();
  return state->value;
}

void Scope::write(const std::shared_ptr<State>& state, const Tensor& value) {
  for (Scope* scope = innermost; scope != nullptr; scope = scope->outer_) {
    if (Binding* binding = scope->find(state)) binding->current = value;
    if (scope->kind_ == Kind::Trace) return;
  }
  const auto lock = Access::context(state->device)->lock();
  state->value = value;
}

Scope::Binding& Scope::bind(const std::shared_ptr<State>& state, const Tensor& value) {
  const auto [entry, is_new] = index_.try_emplace(state.get(), bindings_.size());
  if (is_new) bindings_.push_back({state, value, value});
  return bindings_[entry->second];
}

Scope::Binding* Scope::find(const std::shared_ptr<State>& state) {
  const auto entry = index_.find(state.get());
  if (entry != index_.end()) return &bindings_[entry->second];
  return kind_ == Kind::Trace ? &bind(state, leaf(state->type, state->device)) : nullptr;
}

void forbid_in_trace(const char* action) {
  require(Scope::outermost(Scope::Kind::Trace) == nullptr, "A function cannot ", action,
          " while compile traces it; do that before or after the call.");
}

}  // namespace weft::graph
