#include "runtime/program.h"

#include <numeric>

#include "compiler/memory_plan.h"

namespace weft::runtime {

Program::Program(const compiler::Schedule& schedule, Backend& backend)
    : inputs(schedule.inputs), results(schedule.results), slots(schedule.slots) {
  for (const compiler::Task& task : schedule.tasks) {
    const Kernels lowered = backend.lower(task, slots);
    kernels.insert(kernels.end(), lowered.begin(), lowered.end());
  }

  is_used.resize(slots.count());
  std::vector<compiler::Lifetime> lives(slots.count());
  for (int step = 0; step < std::ssize(kernels); ++step) {
    for (const compiler::Slot slot : kernels[step]->slots) {
      if (!is_used[slot]) lives[slot] = {slots.bytes(slot), step};
      is_used[slot] = true;
      lives[slot].last = step;
    }
  }

  std::vector<compiler::Lifetime> planned;
  for (compiler::Slot slot = inputs + results; slot < slots.count(); ++slot) {
    if (!is_used[slot]) continue;
    temporaries.push_back({slot});
    planned.push_back(lives[slot]);
  }
  compiler::MemoryPlan plan = compiler::plan_memory(planned);
  for (std::size_t i = 0; i < temporaries.size(); ++i) temporaries[i].buffer = plan.buffer_of[i];
  buffer_bytes = std::move(plan.buffer_bytes);
}

std::uint64_t Program::planned_bytes() const {
  std::uint64_t bytes = std::accumulate(buffer_bytes.begin(), buffer_bytes.end(), std::uint64_t{0});
  for (int i = 0; i < results; ++i) bytes += slots.bytes(inputs + i);
  return bytes;
}

}  // namespace weft::runtime
