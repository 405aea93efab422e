#include <algorithm>
#include <utility>

#include "compiler/formula.h"
#include "compiler/passes.h"

namespace weft::compiler {
namespace {

/// Every use of every slot, in the order of the tasks.
class Uses {
 public:
  struct Use {
    int task = 0;
    View* view = nullptr;
    Role role = Role::Input;
  };

  explicit Uses(Schedule& schedule) : uses_(schedule.slots.count()) {
    for (int task = 0; task < std::ssize(schedule.tasks); ++task) {
      for_each_view(schedule.tasks[task], [&](View& view, Role role) {
        uses_[view.slot].push_back({task, &view, role});
      });
    }
  }

  [[nodiscard]] const std::vector<Use>& of(Slot slot) const { return uses_[slot]; }

  void rename(Slot from, Slot to) {
    for (const Use& use : uses_[from]) {
      use.view->slot = to;
      uses_[to].push_back(use);
    }
    uses_[from].clear();
  }

 private:
  std::vector<std::vector<Use>> uses_;
};

/// For each slot, that of its update if it is an input that has one, else -1.
std::vector<Slot> updates_by_input(const Schedule& schedule, const Function& function) {
  std::vector<Slot> updates(schedule.slots.count(), -1);
  for (std::size_t i = 0; i < function.updates.size(); ++i) {
    updates[function.updates[i].input] = update_slot(function, i);
  }
  return updates;
}

/// Gives each overwriting op one slot for its input and its output: by merging the two if the op is
/// the last to need the input, else by copying the input first.
void merge_overwrites(Schedule& schedule, const Function& function) {
  const std::vector<Slot> updates = updates_by_input(schedule, function);
  const Slot temporaries = first_temporary(function);
  Uses uses(schedule);
  std::vector<int> copiers;
  for (int index = 0; index < std::ssize(schedule.tasks); ++index) {
    Task& task = schedule.tasks[index];
    const auto overwrite = task.op ? task.op->overwrite() : std::nullopt;
    if (!overwrite) continue;
    const View& in = task.inputs[overwrite->input];
    const View& out = task.outputs[overwrite->output];
    const bool is_spent =
        in.is_dense() && schedule.slots.bytes(in.slot) == schedule.slots.bytes(out.slot) &&
        std::all_of(uses.of(in.slot).begin(), uses.of(in.slot).end(),
                    [&](const Uses::Use& use) { return use.task < index || use.view == &in; });
    if (is_spent && in.slot >= temporaries) {
      uses.rename(in.slot, out.slot);
    } else if (is_spent && updates[in.slot] >= 0 &&
               (out.slot >= temporaries || out.slot == updates[in.slot])) {
      uses.rename(out.slot, in.slot);
    } else {
      copiers.push_back(index);
    }
  }
  std::for_each(copiers.rbegin(), copiers.rend(), [&](int index) {
    Task& task = schedule.tasks[index];
    const auto [input, output] = *task.op->overwrite();
    const View from = std::exchange(task.inputs[input], task.outputs[output]);
    schedule.tasks.insert(schedule.tasks.begin() + index, copy_task(from, task.inputs[input]));
  });
}

/// Whether what is written to `update` could go straight to `variable`: each old element has been
/// used by then, or is loaded by the very step that replaces it.
bool can_replace(const Uses& uses, Slot variable, Slot update) {
  for (const Uses::Use& write : uses.of(update)) {
    if (!is_write(write.role)) continue;
    View target = *write.view;
    target.slot = variable;
    for (const Uses::Use& use : uses.of(variable)) {
      if (use.task < write.task || !may_overlap(*use.view, target)) continue;
      const bool is_same_step = use.task == write.task && use.role == Role::Load &&
                                write.role == Role::Store && *use.view == target;
      if (!is_same_step) return false;
    }
  }
  return true;
}

/// Removes each store of an element onto itself, and the maps that are left with none.
void drop_idle_stores(std::vector<Task>& tasks) {
  for (Task& task : tasks) {
    if (!task.epilogue) continue;
    Formula& formula = *task.epilogue;
    std::erase_if(formula.stores,
                  [&](const Store& store) { return formula.terms[store.term].view == store.view; });
    drop_unused_terms(formula);
  }
  std::erase_if(tasks, [](const Task& task) { return !task.op && task.epilogue->stores.empty(); });
}

}  // namespace

void write_in_place(Schedule& schedule, const Function& function) {
  merge_overwrites(schedule, function);
  Uses uses(schedule);
  std::vector<Task> copies;
  for (std::size_t i = 0; i < function.updates.size(); ++i) {
    const auto& [variable, value] = function.updates[i];
    const Slot update = update_slot(function, i);
    if (can_replace(uses, variable, update)) {
      uses.rename(update, variable);
    } else {
      copies.push_back(copy_task(View::dense(update, value.dtype(), value.shape()),
                                 View::dense(variable, value.dtype(), value.shape())));
    }
  }
  schedule.tasks.insert(schedule.tasks.end(), copies.begin(), copies.end());
  drop_idle_stores(schedule.tasks);
}

}  // namespace weft::compiler
