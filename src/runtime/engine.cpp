#include "runtime/engine.h"

#include <algorithm>

#include "graph/node.h"
#include "runtime/storage.h"

namespace weft::runtime {
namespace {

constexpr std::size_t kProgramsKept = 256;

/// A target that denies having kernels, so that only those of primitive ops are used.
class CompositesOnly final : public compiler::Target {
 public:
  explicit CompositesOnly(const Target& target) : target_(target) {}

  [[nodiscard]] bool has_kernel(const graph::Op& /*op*/,
                                const std::vector<graph::Type>& /*inputs*/) const override {
    return false;
  }
  [[nodiscard]] bool takes_epilogue(const graph::Op& op) const override {
    return target_.takes_epilogue(op);
  }
  [[nodiscard]] bool takes_norm(const graph::Type& a, const graph::Type& b) const override {
    return target_.takes_norm(a, b);
  }
  [[nodiscard]] bool takes_prologue(const graph::Type& a, const graph::Type& b) const override {
    return target_.takes_prologue(a, b);
  }
  [[nodiscard]] int max_bindings() const override { return target_.max_bindings(); }
  [[nodiscard]] std::uint64_t binding_bytes() const override { return target_.binding_bytes(); }

 private:
  const Target& target_;
};

std::uint32_t bit_of(DType dtype) { return 1U << static_cast<unsigned>(dtype); }

}  // namespace

Engine::Engine(std::unique_ptr<Backend> backend, const EngineOptions& options)
    : backend_(std::move(backend)),
      options_(options),
      binding_bytes_(backend_->binding_bytes()),
      memory_(*backend_,
              options.memory_budget > 0 ? options.memory_budget : backend_->memory_bytes(),
              options.on_overflow),
      workspace_(memory_) {
  for (const DType dtype : {DType::F16, DType::BF16, DType::F32, DType::F64, DType::I32, DType::U32,
                            DType::I64, DType::Bool}) {
    if (backend_->supports(dtype)) supported_types_ |= bit_of(dtype);
  }
}

Engine& Engine::of(const Device& device) {
  return static_cast<Engine&>(*graph::Access::context(device));
}

bool Engine::supports(DType dtype) const { return (supported_types_ & bit_of(dtype)) != 0; }

std::unique_ptr<graph::Data> Engine::upload(std::span<const std::byte> bytes) {
  if (bytes.size() <= kHostTensorBytes) return std::make_unique<Storage>(*this, bytes);
  const auto held = lock();
  auto allocation = memory_.allocate(bytes.size());
  backend_->write(*allocation->buffer, bytes);
  backend_->submit();  // Else a whole model would pile up in staging memory.
  return std::make_unique<Storage>(*this, std::move(allocation));
}

void Engine::mark_sparsely_read(graph::Data& data) {
  const auto held = lock();
  if (Allocation* allocation = static_cast<Storage&>(data).allocation()) {
    allocation->is_sparsely_read = true;
  }
}

void Engine::read(graph::Data& data, std::span<std::byte> bytes) {
  const auto held = lock();
  static_cast<Storage&>(data).read(bytes);
}

DeviceStats Engine::stats() const {
  DeviceStats stats = backend_->stats();
  stats.bytes = memory_.bytes();
  stats.peak_bytes = memory_.peak_bytes();
  stats.overflow_bytes = memory_.overflow_bytes();
  stats.dispatches = dispatches_;
  return stats;
}

compiler::Schedule Engine::schedule(const compiler::Function& function) const {
  if (options_.composites_only) return compiler::schedule(function, CompositesOnly(*backend_));
  return compiler::schedule(function, *backend_);
}

std::shared_ptr<const Program> Engine::compile(const compiler::Schedule& schedule) {
  backend_->prepare(schedule.tasks, schedule.slots, memory_.room());
  return std::make_shared<Program>(schedule, *backend_);
}

std::shared_ptr<const Program> Engine::cached(std::string key, const compiler::Function& function) {
  if (const auto known = program_index_.find(key); known != program_index_.end()) {
    programs_.splice(programs_.begin(), programs_, known->second);
  } else {
    programs_.emplace_front(std::move(key), compile(schedule(function)));
    program_index_[programs_.front().first] = programs_.begin();
  }
  if (programs_.size() > kProgramsKept) {
    program_index_.erase(programs_.back().first);
    programs_.pop_back();
  }
  return programs_.front().second;
}

// A word of ones is NaN in every floating type.
void Engine::prepare(Allocation& allocation) {
  if (!options_.poison) return;
  backend_->write(*allocation.buffer, std::vector(allocation.bytes, std::byte{0xFF}));
}

void Engine::launch(const Kernels& kernels, const Executable& executable) {
  if (kernels.empty()) return;
  dispatches_ += kernels.size();
  if (!profile_) {
    backend_->run(executable);
    return;
  }
  const std::vector<double> seconds = backend_->run_timed(executable);
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    KernelProfile& totals = (*profile_)[kernels[i]->name];
    ++totals.calls;
    totals.seconds += seconds.at(i);
    totals.flops += kernels[i]->flops;
    totals.bytes += kernels[i]->bytes;
  }
}

std::vector<KernelProfile> Engine::stop_profile() {
  std::vector<KernelProfile> kernels;
  if (!profile_) return kernels;
  for (const auto& [name, totals] : *profile_) {
    kernels.push_back(totals);
    kernels.back().name = name;
  }
  profile_.reset();
  std::stable_sort(kernels.begin(), kernels.end(),
                   [](const auto& a, const auto& b) { return a.seconds > b.seconds; });
  return kernels;
}

void Engine::pin_tuning(std::string_view choices) {
  backend_->pin_tuning(choices);
  program_index_.clear();
  programs_.clear();
}

}  // namespace weft::runtime
