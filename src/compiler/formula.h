#pragma once

// Tools for the formulas and views of tasks. Within the compiler, every view in a formula is
// coalesced, so two name the same elements in the same order exactly if they are equal.

#include <cstdint>
#include <vector>

#include "compiler/task.h"

namespace weft::compiler {

/// Whether `op` becomes terms and views, and so needs no kernel of its own.
[[nodiscard]] bool is_structural(const graph::Op& op);

/// Whether two views may share an element. It compares the ranges that they span.
[[nodiscard]] bool may_overlap(const View& a, const View& b);

[[nodiscard]] Term load_term(const View& view);
/// Adds the terms `more` to `formula`, sharing those that it has, and reading what it stores from
/// the stored term. Returns the index of the last.
int merge_terms(Formula& formula, const std::vector<Term>& more);
/// Removes the terms that no store needs.
void drop_unused_terms(Formula& formula);

[[nodiscard]] Task copy_task(const View& from, const View& to);
/// The bindings that `task` needs, by the rule in `Target`.
[[nodiscard]] int binding_count(const Task& task, const Target& target);

/// How a task uses a view. Only an epilogue's loads and stores go element by element.
enum class Role : std::uint8_t { Input, Output, Load, Store };

[[nodiscard]] constexpr bool is_write(Role role) {
  return role == Role::Output || role == Role::Store;
}

/// Calls `visit(view, role)` for each view of `task` that has a slot.
template <class SomeTask, class Visit>
void for_each_view(SomeTask& task, const Visit& visit) {
  const auto offer = [&](auto& view, Role role) {
    if (view.exists()) visit(view, role);
  };
  for (auto& view : task.inputs) offer(view, Role::Input);
  for (auto& view : task.outputs) offer(view, Role::Output);
  if (task.norm) {
    offer(task.norm->gain, Role::Input);
    offer(task.norm->bias, Role::Input);
  }
  if (task.prologue) {
    for (auto& term : task.prologue->terms) offer(term.view, Role::Input);
  }
  if (task.epilogue) {
    for (auto& term : task.epilogue->terms) offer(term.view, Role::Load);
    for (auto& store : task.epilogue->stores) offer(store.view, Role::Store);
  }
}

}  // namespace weft::compiler
