#include <algorithm>

#include "compiler/formula.h"
#include "compiler/passes.h"
#include "ops/matmul.h"

namespace weft::compiler {
namespace {

/// Where a norm's task writes the norm, if it does nothing else, save for narrowing it.
std::optional<View> plain_output(const Task& task) {
  if (!task.epilogue) return task.outputs[0];
  const auto& [count, terms, stores] = *task.epilogue;
  const bool is_plain =
      terms.size() == 1 || (terms.size() == 2 && terms[1].function == ops::Scalar::Narrow);
  if (!is_plain || stores.size() != 1) return std::nullopt;
  return stores[0].view.reshaped(task.outputs[0].shape);
}

/// Lets `product` do the work of `norm`, whose output `rows` it reads, if it can.
bool absorb(Task& product, const Task& norm, const View& rows, const Target& target) {
  if (!product.op || product.op->as<ops::Matmul>() == nullptr) return false;
  const View& a = product.inputs[0];
  const View& b = product.inputs[1];
  const View& x = norm.inputs[0];
  if (a.shape != rows.shape || a.coalesced() != rows.coalesced() ||
      !target.takes_norm({x.shape, x.dtype}, {b.shape, b.dtype})) {
    return false;
  }
  Task folded = product;
  folded.inputs[0] = x;
  folded.norm = NormPrologue{norm.op->as<ops::Norm>()->spec, norm.inputs[1],
                             norm.inputs.size() > 2 ? norm.inputs[2] : View{}};
  if (binding_count(folded, target) > target.max_bindings()) return false;
  product = std::move(folded);
  return true;
}

}  // namespace

void fold_norms(Schedule& schedule, const Function& function, const Target& target) {
  // Folding moves reads, so the walk goes backwards: a norm's readers are final by its turn.
  std::vector<std::vector<Task*>> readers(schedule.slots.count());
  std::for_each(schedule.tasks.rbegin(), schedule.tasks.rend(), [&](Task& task) {
    Task* reader = &task;
    bool is_folded = false;
    if (task.op && task.op->as<ops::Norm>() != nullptr) {
      const std::optional<View> rows = plain_output(task);
      is_folded = rows && rows->slot >= first_temporary(function) &&
                  readers[rows->slot].size() == 1 && !readers[rows->slot][0]->norm &&
                  absorb(*readers[rows->slot][0], task, *rows, target);
      if (is_folded) reader = readers[rows->slot][0];
    }
    for_each_view(task, [&](const View& view, Role role) {
      if (!is_write(role)) readers[view.slot].push_back(reader);
    });
    if (is_folded) task = {};
  });
  std::erase_if(schedule.tasks, [](const Task& task) { return !task.op && !task.epilogue; });
}

}  // namespace weft::compiler
