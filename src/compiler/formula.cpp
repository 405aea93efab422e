#include "compiler/formula.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "ops/elementwise.h"
#include "ops/experts.h"
#include "ops/source.h"
#include "ops/view.h"

namespace weft::compiler {
namespace {

std::int64_t last_address(const View& view) {
  std::int64_t last = view.offset;
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    last += (view.shape[axis] - 1) * view.strides[axis];
  }
  return last;
}

std::span<int> arguments_of(Term& term) {
  return std::span(term.arguments).first(term.kind == Term::Kind::Apply ? arity(term.function) : 0);
}

bool are_same(const Term& a, const Term& b) {
  return a.kind == b.kind && a.dtype == b.dtype && a.function == b.function &&
         a.arguments == b.arguments && a.view == b.view &&
         std::bit_cast<std::uint64_t>(a.constant) == std::bit_cast<std::uint64_t>(b.constant);
}

int add_term(Formula& formula, const Term& term) {
  for (const Store& store : formula.stores) {
    if (term.kind == Term::Kind::Load && store.view == term.view) return store.term;
  }
  const auto same = std::find_if(formula.terms.begin(), formula.terms.end(),
                                 [&](const Term& other) { return are_same(term, other); });
  const auto index = static_cast<int>(same - formula.terms.begin());
  if (same == formula.terms.end()) formula.terms.push_back(term);
  return index;
}

}  // namespace

bool is_structural(const graph::Op& op) {
  return op.as<ops::Elementwise>() || op.as<ops::Reshape>() || op.as<ops::Constant>() ||
         op.as<ops::Broadcast>() || op.as<ops::Permute>() || op.as<ops::Split>() ||
         op.as<ops::Concatenate>() || op.as<ops::Arange>() || op.as<ops::Identity>();
}

bool may_overlap(const View& a, const View& b) {
  return a.slot == b.slot && a.offset <= last_address(b) && b.offset <= last_address(a);
}

Term load_term(const View& view) {
  return {.kind = Term::Kind::Load, .dtype = view.dtype, .view = view.coalesced()};
}

int merge_terms(Formula& formula, const std::vector<Term>& more) {
  std::vector<int> moved;
  moved.reserve(more.size());
  for (Term term : more) {
    for (int& argument : arguments_of(term)) argument = moved[argument];
    moved.push_back(add_term(formula, term));
  }
  return moved.back();
}

void drop_unused_terms(Formula& formula) {
  std::vector<bool> is_used(formula.terms.size());
  for (const Store& store : formula.stores) is_used[store.term] = true;
  for (std::size_t i = formula.terms.size(); i-- > 0;) {
    if (!is_used[i]) continue;
    for (const int argument : arguments_of(formula.terms[i])) is_used[argument] = true;
  }
  std::vector<int> moved(formula.terms.size());
  std::vector<Term> kept;
  for (std::size_t i = 0; i < formula.terms.size(); ++i) {
    if (!is_used[i]) continue;
    for (int& argument : arguments_of(formula.terms[i])) argument = moved[argument];
    moved[i] = static_cast<int>(kept.size());
    kept.push_back(std::move(formula.terms[i]));
  }
  formula.terms = std::move(kept);
  for (Store& store : formula.stores) store.term = moved[store.term];
}

Task copy_task(const View& from, const View& to) {
  return {.epilogue = Formula{to.count(), {load_term(from)}, {{0, to.coalesced()}}}};
}

// Without an op, a task can be run piece by piece, so a dense view costs one binding however long
// it is, or two if four neighbours can straddle a border. Any other view may reach all of its
// stretches from one piece.
int binding_count(const Task& task, const Target& target) {
  std::set<std::pair<Slot, std::uint64_t>> stretches;
  std::map<std::pair<Slot, std::int64_t>, int> long_views;
  for_each_view(task, [&](const View& view, Role /*role*/) {
    const auto stretch_of = [&](std::int64_t address) {
      return address * size_of(view.dtype) / target.binding_bytes();
    };
    const std::uint64_t first = stretch_of(view.offset);
    const std::uint64_t last = stretch_of(last_address(view));
    if (!task.op && first < last && view.is_dense()) {
      long_views[{view.slot, view.offset}] = view.offset % 4 == 0 ? 1 : 2;
      return;
    }
    for (std::uint64_t stretch = first; stretch <= last; ++stretch) {
      stretches.emplace(view.slot, stretch);
    }
  });
  auto count = static_cast<int>(stretches.size());
  for (const auto& [start, cost] : long_views) count += cost;
  const ops::Packing* packing = task.op ? ops::packing_in(*task.op) : nullptr;
  if (packing && packing->format.codebook != quant::Codebook::None) ++count;
  return count;
}

}  // namespace weft::compiler
