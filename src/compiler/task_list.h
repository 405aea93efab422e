#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "compiler/expression.h"
#include "compiler/task.h"

namespace weft::compiler {

/// The tasks of a schedule while it grows. It decides which task computes each stored expression.
///
/// An op's task is placed at once. A map, a task without an op, stays open to gather more stores of
/// its size: it is placed when another task needs its results or, if it is large, at the next op.
class TaskList {
 public:
  explicit TaskList(const Target& target) : target_(target) {}

  void add_op(Task task);
  /// Has some task store `expression` in `view`. If that is the new value of a Variable, it is
  /// better late than early: in place, it must come after the old value's readers.
  void add_store(const Expression& expression, const View& view, bool is_update);

  /// Counts the reasons to keep a slot. A store in a slot that has none is dropped.
  void hold(Slot slot, int change) { holds_[slot] += change; }
  void hold(const Expression& expression, int change);

  [[nodiscard]] bool is_written(const View& view) const;
  /// Grows with each task placed.
  [[nodiscard]] int step() const { return step_; }
  [[nodiscard]] std::vector<Task> finish() &&;

 private:
  /// Tasks run in this order. A map that is moved ahead of a task shares its step.
  struct Position {
    static constexpr int kLast = std::numeric_limits<int>::max();
    int step = -1;
    int rank = kLast;

    auto operator<=>(const Position&) const = default;
  };

  struct Entry {
    Task task;
    std::optional<Position> position{};  ///< None while it is open.
    Position after{};                    ///< While it is open: that of the last task that it needs.
  };

  struct Write {
    int task = 0;
    View view;
  };

  using Indices = std::set<int>;

  void add_writers(const View& view, Indices& writers) const;
  [[nodiscard]] std::vector<int> placed_hosts(const Indices& writers, std::int64_t count,
                                              bool is_update) const;
  [[nodiscard]] bool can_follow(int host, const Indices& writers) const;
  bool try_to_join(int host, const Expression& expression, const View& view);
  void extend(Formula& formula, const Expression& expression, const View& view);
  void record(int task, const Expression& expression, const View& view, const Indices& writers);
  void place(int task, std::optional<Position> before = std::nullopt);
  void drop_dead_stores(Formula& formula, Slot except);

  const Target& target_;
  std::vector<Entry> entries_;
  std::unordered_map<Slot, std::vector<Write>> writes_;
  std::unordered_map<Slot, int> holds_;
  std::map<std::int64_t, int> open_maps_;  ///< By their count.
  std::map<std::int64_t, int> last_maps_;  ///< The latest that was placed, by its count.
  int step_ = 0;
  int rank_ = 0;
};

}  // namespace weft::compiler
