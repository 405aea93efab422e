#include "compiler/task_list.h"

#include <algorithm>

#include "compiler/formula.h"

namespace weft::compiler {
namespace {

/// A map of at most this many elements costs a dispatch but no memory to speak of, so it may move
/// far from its place in the graph.
constexpr std::int64_t kSmallCount = 4096;
/// Beyond this, a shader takes long to compile and runs out of registers.
constexpr std::size_t kMostTaskTerms = 192;

}  // namespace

void TaskList::add_op(Task task) {
  Indices writers;
  for_each_view(task, [&](const View& view, Role role) {
    if (is_write(role)) return;
    add_writers(view, writers);
    hold(view.slot, 1);
  });
  for (const int writer : writers) place(writer);
  while (!open_maps_.empty() && open_maps_.rbegin()->first > kSmallCount) {
    place(open_maps_.rbegin()->second);
  }

  const int index = static_cast<int>(entries_.size());
  for_each_view(task, [&](const View& view, Role role) {
    if (is_write(role)) writes_[view.slot].push_back({index, view.coalesced()});
  });
  entries_.push_back({std::move(task), Position{step_++}});
}

void TaskList::add_store(const Expression& expression, const View& view, bool is_update) {
  Indices writers;
  for (const Term& term : expression.terms) add_writers(term.view, writers);
  const auto open = open_maps_.find(view.count());
  const int open_map = open != open_maps_.end() ? open->second : -1;

  if (!writers.contains(open_map)) {
    for (const int host : placed_hosts(writers, view.count(), is_update)) {
      if (entries_[host].position->step >= expression.earliest && can_follow(host, writers) &&
          try_to_join(host, expression, view)) {
        record(host, expression, view, writers);
        return;
      }
    }
  }
  if (open_map >= 0) {
    if (try_to_join(open_map, expression, view)) {
      record(open_map, expression, view, writers);
      return;
    }
    place(open_map);
  }
  const int index = open_maps_[view.count()] = static_cast<int>(entries_.size());
  entries_.push_back({Task{.epilogue = Formula{.count = view.count()}}});
  extend(*entries_.back().task.epilogue, expression, view);
  record(index, expression, view, writers);
}

void TaskList::hold(const Expression& expression, int change) {
  for (const Term& term : expression.terms) {
    if (term.kind == Term::Kind::Load) hold(term.view.slot, change);
  }
}

bool TaskList::is_written(const View& view) const {
  const auto writes = writes_.find(view.slot);
  const View flat = view.coalesced();
  return writes != writes_.end() &&
         std::any_of(writes->second.begin(), writes->second.end(),
                     [&](const Write& write) { return write.view == flat; });
}

std::vector<Task> TaskList::finish() && {
  while (!open_maps_.empty()) place(open_maps_.begin()->second);
  std::sort(entries_.begin(), entries_.end(),
            [](const Entry& a, const Entry& b) { return a.position < b.position; });
  std::vector<Task> tasks;
  for (Entry& entry : entries_) {
    if (auto& epilogue = entry.task.epilogue) {
      drop_dead_stores(*epilogue, -1);
      drop_unused_terms(*epilogue);
    }
    tasks.push_back(std::move(entry.task));
  }
  return tasks;
}

void TaskList::add_writers(const View& view, Indices& writers) const {
  const auto writes = writes_.find(view.slot);
  if (writes == writes_.end()) return;
  // Writes are disjoint, so one that is exactly this view is the only one to touch it.
  const bool is_exact = is_written(view);
  const View flat = view.coalesced();
  for (const Write& write : writes->second) {
    if (is_exact ? write.view == flat : may_overlap(write.view, flat)) writers.insert(write.task);
  }
}

/// The placed tasks that a store might join, the best first.
std::vector<int> TaskList::placed_hosts(const Indices& writers, std::int64_t count,
                                        bool is_update) const {
  int latest = -1;
  for (const int writer : writers) {
    const auto& position = entries_[writer].position;
    if (position && (latest < 0 || position > entries_[latest].position)) latest = writer;
  }
  const bool is_small = count <= kSmallCount;
  std::vector<int> hosts;
  if (latest >= 0 && (entries_[latest].task.op || !is_small || !is_update)) hosts.push_back(latest);
  const auto last_map = last_maps_.find(count);
  if (is_small && !is_update && last_map != last_maps_.end()) hosts.push_back(last_map->second);
  return hosts;
}

/// Whether each of `writers` is the placed `host`, runs before it, or can still be moved there.
bool TaskList::can_follow(int host, const Indices& writers) const {
  const Position position = *entries_[host].position;
  return std::all_of(writers.begin(), writers.end(), [&](int writer) {
    const Entry& entry = entries_[writer];
    if (entry.position) return *entry.position <= position;
    return position.rank == Position::kLast && entry.after < position;
  });
}

bool TaskList::try_to_join(int host, const Expression& expression, const View& view) {
  const auto& epilogue = entries_[host].task.epilogue;
  if (!epilogue || epilogue->count != view.count()) return false;
  // Stores of one constant add no terms, and each try copies the host with all of them.
  if (epilogue->stores.size() >= kMostTaskTerms) return false;
  // What the host writes can be had only from the same element's term.
  for (const Term& term : expression.terms) {
    Indices writers;
    add_writers(term.view, writers);
    if (writers.contains(host) &&
        std::none_of(epilogue->stores.begin(), epilogue->stores.end(),
                     [&](const Store& store) { return store.view == term.view; })) {
      return false;
    }
  }
  Task joined = entries_[host].task;
  extend(*joined.epilogue, expression, view);
  if (joined.epilogue->terms.size() > kMostTaskTerms ||
      binding_count(joined, target_) > target_.max_bindings()) {
    return false;
  }
  entries_[host].task = std::move(joined);
  return true;
}

void TaskList::extend(Formula& formula, const Expression& expression, const View& view) {
  const int term = merge_terms(formula, expression.terms);
  formula.stores.push_back({term, view.coalesced()});
  drop_dead_stores(formula, view.slot);
}

/// Notes that `task` has taken a store, and puts the open maps that it needs ahead of it.
void TaskList::record(int task, const Expression& expression, const View& view,
                      const Indices& writers) {
  Entry& entry = entries_[task];
  entry.after = std::max(entry.after, Position{expression.earliest - 1});
  for (const int writer : writers) {
    if (writer == task) continue;
    place(writer, entry.position);
    entry.after = std::max(entry.after, *entries_[writer].position);
  }
  for (const Term& term : expression.terms) {
    Indices sources;
    add_writers(term.view, sources);
    if (term.kind == Term::Kind::Load && !sources.contains(task)) hold(term.view.slot, 1);
  }
  writes_[view.slot].push_back({task, view.coalesced()});
}

/// Closes `task` if it is an open map: it runs next, or just `before` another task.
void TaskList::place(int task, std::optional<Position> before) {
  Entry& entry = entries_[task];
  if (entry.position) return;
  entry.position = before ? Position{before->step, rank_++} : Position{step_++};
  open_maps_.erase(entry.task.epilogue->count);
  last_maps_[entry.task.epilogue->count] = task;
}

void TaskList::drop_dead_stores(Formula& formula, Slot except) {
  std::erase_if(formula.stores, [&](const Store& store) {
    return store.view.slot != except && holds_[store.view.slot] == 0;
  });
}

}  // namespace weft::compiler
