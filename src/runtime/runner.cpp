#include "runtime/runner.h"

#include <algorithm>
#include <map>

#include "runtime/engine.h"

namespace weft::runtime {
namespace {

/// A replay sends results up to this size to the host unasked.
constexpr std::uint64_t kSmallResultBytes = 64U << 10U;
/// A caller that holds one result while it asks for the next makes two buffers alternate.
constexpr std::size_t kBuffersPerResult = 2;
constexpr std::size_t kBindingsKept = 4;

}  // namespace

Runner::Runner(Engine& engine, std::shared_ptr<const Program> program, Use use)
    : engine_(engine),
      program_(std::move(program)),
      use_(use),
      stages_(cut_into_stages()),
      owned_(program_->inputs + program_->results),
      buffers_(program_->slots.count()),
      ids_(program_->slots.count()) {}

Runner::~Runner() {
  const auto lock = engine_.lock();
  release();
  stages_.clear();
  program_.reset();
}

std::vector<std::unique_ptr<Storage>> Runner::run(std::span<Storage* const> inputs) {
  try {
    if (use_ != Use::Once && !has_claim_) {
      engine_.workspace().claim(program_->buffer_bytes);
      has_claim_ = true;
    }
    make_room();
    const Allocations temporaries = set_temporaries();
    const std::uint64_t run = engine_.next_run();
    set_inputs(inputs, run);
    Allocations outputs = set_results(run);
    const Binding& bound = binding();

    std::vector<std::unique_ptr<Storage>> results(outputs.size());
    for (std::size_t i = 0; i < stages_.size(); ++i) {
      engine_.launch(stages_[i].kernels, *bound.stages[i]);
      for (const int done : stages_[i].results) results[done] = result(std::move(outputs[done]));
      engine_.backend().submit();
    }
    return results;
  } catch (...) {
    release();  // Smaller work can then still run.
    throw;
  }
}

/// A stream's stage ends with the last kernel that touches a result. Any other run is one stage.
std::vector<Runner::Stage> Runner::cut_into_stages() const {
  const Kernels& kernels = program_->kernels;
  std::map<std::ptrdiff_t, std::vector<int>> results_by_end{{std::ssize(kernels), {}}};
  for (int i = 0; i < program_->results; ++i) {
    auto last = kernels.rbegin();
    if (use_ == Use::Stream) {
      last = std::find_if(last, kernels.rend(), [&](const auto& kernel) {
        return std::ranges::count(kernel->slots, program_->inputs + i) > 0;
      });
    }
    results_by_end[kernels.rend() - last].push_back(i);
  }

  std::vector<Stage> stages;
  auto begin = kernels.begin();
  for (const auto& [end, results] : results_by_end) {
    stages.push_back({{begin, kernels.begin() + end}, results});
    begin = kernels.begin() + end;
  }
  return stages;
}

/// Fails before the first allocation, so that the error names the whole need. Tensors move here or
/// not at all, since the run is about to take the addresses of their buffers.
void Runner::make_room() const {
  std::uint64_t results = 0;
  for (int i = 0; i < program_->results; ++i) {
    if (!spare(program_->inputs + i)) results += program_->slots.bytes(program_->inputs + i);
  }
  engine_.memory().make_room(engine_.workspace().missing_bytes(program_->buffer_bytes), results);
}

/// One of this runner's buffers for the slot that no tensor holds, or null.
std::shared_ptr<Allocation> Runner::spare(compiler::Slot slot) const {
  for (const auto& allocation : owned_[slot]) {
    if (allocation.use_count() == 1) return allocation;
  }
  return nullptr;
}

std::shared_ptr<Allocation> Runner::own_buffer(compiler::Slot slot) {
  if (auto allocation = spare(slot)) return allocation;
  Allocations& owned = owned_[slot];
  if (owned.size() == kBuffersPerResult) owned.erase(owned.begin());
  return owned.emplace_back(engine_.memory().allocate(program_->slots.bytes(slot)));
}

void Runner::set(compiler::Slot slot, const Allocation& allocation) {
  buffers_[slot] = allocation.buffer.get();
  ids_[slot] = allocation.id;
}

// An input is bound where it lies, unless that is on the host, or is bound for another input too.
void Runner::set_inputs(std::span<Storage* const> inputs, std::uint64_t run) {
  for (compiler::Slot slot = 0; slot < program_->inputs; ++slot) {
    if (!program_->is_used[slot]) continue;
    Allocation* allocation = inputs[slot]->allocation();
    if (allocation == nullptr || allocation->last_run == run) {
      allocation = own_buffer(slot).get();
      inputs[slot]->copy_to(*allocation->buffer);
    }
    allocation->last_run = run;
    set(slot, *allocation);
  }
}

Runner::Allocations Runner::set_results(std::uint64_t run) {
  Allocations results(program_->results);
  for (int i = 0; i < program_->results; ++i) {
    const compiler::Slot slot = program_->inputs + i;
    if (program_->slots.bytes(slot) == 0) continue;
    results[i] = own_buffer(slot);
    results[i]->last_run = run;
    engine_.prepare(*results[i]);
    set(slot, *results[i]);
  }
  return results;
}

Runner::Allocations Runner::set_temporaries() {
  Allocations buffers(program_->buffer_bytes.size());
  for (std::size_t rank = 0; rank < buffers.size(); ++rank) {
    buffers[rank] = engine_.workspace().buffer(rank, program_->buffer_bytes[rank]);
    engine_.prepare(*buffers[rank]);
  }
  for (const auto& [slot, buffer] : program_->temporaries) set(slot, *buffers[buffer]);
  return buffers;
}

const Runner::Binding& Runner::binding() {
  const auto known = std::find_if(bindings_.begin(), bindings_.end(),
                                  [&](const Binding& binding) { return binding.ids == ids_; });
  if (known != bindings_.end()) {
    bindings_.splice(bindings_.begin(), bindings_, known);
  } else {
    Binding fresh{ids_, {}};
    for (const Stage& stage : stages_) {
      fresh.stages.push_back(engine_.backend().bind(stage.kernels, buffers_));
    }
    bindings_.push_front(std::move(fresh));
    if (bindings_.size() > kBindingsKept) bindings_.pop_back();
  }
  return bindings_.front();
}

std::unique_ptr<Storage> Runner::result(std::shared_ptr<Allocation> allocation) {
  if (!allocation) return std::make_unique<Storage>(engine_, std::span<const std::byte>());
  if (use_ == Use::Once || (use_ == Use::Replay && allocation->bytes > kSmallResultBytes)) {
    return std::make_unique<Storage>(engine_, std::move(allocation));
  }
  return std::make_unique<Storage>(
      engine_, engine_.backend().download(*allocation->buffer, allocation->bytes), allocation);
}

void Runner::release() {
  bindings_.clear();
  for (Allocations& owned : owned_) owned.clear();
  if (has_claim_) engine_.workspace().release(program_->buffer_bytes);
  has_claim_ = false;
}

}  // namespace weft::runtime
