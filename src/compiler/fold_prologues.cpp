#include <algorithm>

#include "compiler/formula.h"
#include "compiler/passes.h"
#include "ops/experts.h"
#include "ops/matmul.h"
#include "ops/packed.h"

namespace weft::compiler {
namespace {

/// Every workgroup of a product computes its prologue again, so only a short one pays.
constexpr std::size_t kMostPrologueTerms = 24;

/// Where a norm's task writes the norm, if it does nothing else, save for narrowing it.
std::optional<View> norm_output(const Task& task) {
  if (!task.epilogue) return task.outputs[0];
  const auto& [count, terms, stores] = *task.epilogue;
  const bool is_plain =
      terms.size() == 1 || (terms.size() == 2 && terms[1].function == ops::Scalar::Narrow);
  if (!is_plain || stores.size() != 1) return std::nullopt;
  return stores[0].view.reshaped(task.outputs[0].shape);
}

/// All that `task` writes, if it is a norm or a map that a product might compute instead.
std::optional<View> foldable_output(const Task& task) {
  if (task.op) return task.op->as<ops::Norm>() != nullptr ? norm_output(task) : std::nullopt;
  const auto& [count, terms, stores] = *task.epilogue;
  if (stores.size() != 1 || stores[0].view.dtype != DType::F32 ||
      terms.size() > kMostPrologueTerms) {
    return std::nullopt;
  }
  return stores[0].view;
}

bool is_bare_product(const Task& task) {
  if (!task.op || task.norm || task.prologue) return false;
  const auto* experts = task.op->as<ops::ExpertProduct>();
  return task.op->as<ops::Matmul>() || task.op->as<ops::PackedMatmul>() ||
         (experts && experts->kind == ops::ExpertProduct::Kind::Gathered);
}

/// `product` doing the work of `producer`, whose `output` it reads, if it can.
std::optional<Task> absorbed(Task product, const Task& producer, const View& output,
                             const Target& target) {
  if (!is_bare_product(product)) return std::nullopt;
  View& a = product.inputs[0];
  const graph::Type b{product.inputs[1].shape, product.inputs[1].dtype};
  if (a.coalesced() != output.coalesced()) return std::nullopt;
  if (producer.op) {
    const View& x = producer.inputs[0];
    if (a.shape != output.shape || !target.takes_norm({x.shape, x.dtype}, b)) return std::nullopt;
    a = x;
    product.norm = NormPrologue{producer.op->as<ops::Norm>()->spec, producer.inputs[1],
                                producer.inputs.size() > 2 ? producer.inputs[2] : View{}};
  } else {
    if (!target.takes_prologue({a.shape, a.dtype}, b)) return std::nullopt;
    a = View::dense(-1, a.dtype, a.shape);
    product.prologue = Formula{a.count(), producer.epilogue->terms, {}};
  }
  bool fits = binding_count(product, target) <= target.max_bindings();
  for_each_view(product,
                [&](const View& view, Role /*role*/) { fits &= view.slot != output.slot; });
  return fits ? std::optional(std::move(product)) : std::nullopt;
}

/// Changes all of `readers`, or none.
bool fold_into(const std::vector<Task*>& readers, const Task& producer, const View& output,
               const Target& target) {
  std::vector<Task> folded;
  for (const Task* reader : readers) {
    std::optional<Task> task = absorbed(*reader, producer, output, target);
    if (!task) return false;
    folded.push_back(std::move(*task));
  }
  for (std::size_t i = 0; i < readers.size(); ++i) *readers[i] = std::move(folded[i]);
  return !readers.empty();
}

}  // namespace

void fold_prologues(Schedule& schedule, const Function& function, const Target& target) {
  // Folding moves reads, so the walk goes backwards: a task's readers are final by its turn.
  std::vector<std::vector<Task*>> readers(schedule.slots.count());
  std::for_each(schedule.tasks.rbegin(), schedule.tasks.rend(), [&](Task& task) {
    const std::optional<View> output = foldable_output(task);
    const bool is_folded = output && output->slot >= first_temporary(function) &&
                           fold_into(readers[output->slot], task, *output, target);
    const std::vector<Task*> hosts = is_folded ? readers[output->slot] : std::vector{&task};
    for_each_view(task, [&](const View& view, Role role) {
      if (is_write(role)) return;
      readers[view.slot].insert(readers[view.slot].end(), hosts.begin(), hosts.end());
    });
    if (is_folded) task = {};
  });
  std::erase_if(schedule.tasks, [](const Task& task) { return !task.op && !task.epilogue; });
}

}  // namespace weft::compiler
