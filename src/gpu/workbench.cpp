#include "gpu/workbench.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "gpu/kernels/lowering.h"

namespace weft::gpu {
namespace {

std::set<compiler::Slot> used_slots(const runtime::Kernels& kernels) {
  std::set<compiler::Slot> used;
  for (const auto& kernel : kernels) used.insert(kernel->slots.begin(), kernel->slots.end());
  return used;
}

}  // namespace

Workbench::Workbench(Driver& driver, Linker& linker, const Capabilities& device,
                     const compiler::Slots& slots, const runtime::Kernels& kernels, int copies)
    : driver_(driver),
      linker_(linker),
      device_(device),
      copies_(copies),
      slots_(slots.count()),
      buffers_(static_cast<std::size_t>(copies) * slots_) {
  const std::set<compiler::Slot> used = used_slots(kernels);
  const compiler::Slot largest =
      std::ranges::max(used, {}, [&](auto slot) { return slots.bytes(slot); });
  for (const compiler::Slot slot : used) {
    for (int copy = 0; copy < copies; ++copy) {
      buffers_[(copy * slots_) + slot] =
          copy > 0 && slot != largest
              ? buffers_[slot]
              : std::make_shared<PagedBuffer>(driver, slots.bytes(slot), page_bytes(device));
    }
  }
}

std::uint64_t Workbench::bytes(const compiler::Slots& slots, const runtime::Kernels& kernels) {
  std::uint64_t total = 0;
  for (const compiler::Slot slot : used_slots(kernels)) total += slots.bytes(slot);
  return total;
}

void Workbench::write(compiler::Slot slot, std::span<const std::byte> bytes) const {
  for (int copy = 0; copy < copies_; ++copy) {
    if (const auto& buffer = buffers_[(copy * slots_) + slot]) buffer->write(bytes);
  }
}

std::vector<float> Workbench::read(const compiler::View& view) const {
  std::vector<float> values(view.count());
  const auto bytes = std::as_writable_bytes(std::span(values));
  buffers_[view.slot]->download(bytes.size())->finish(bytes);
  return values;
}

// Each copy's kernels get slots of their own, so that all copies make one recording.
std::unique_ptr<Recordings> Workbench::link(const runtime::Kernels& kernels) const {
  runtime::Kernels all;
  for (int copy = 0; copy < copies_; ++copy) {
    for (const auto& kernel : kernels) {
      const auto step = std::make_shared<Step>(static_cast<const Step&>(*kernel));
      for (Binding& binding : step->launch.bindings) binding.slot += copy * slots_;
      all.push_back(step);
    }
  }
  std::vector<runtime::Buffer*> buffers;
  buffers.reserve(buffers_.size());
  for (const auto& buffer : buffers_) buffers.push_back(buffer.get());
  return linker_.link(all, buffers, device_);
}

double Workbench::time(const Recordings& recordings, int repeats) const {
  using Clock = std::chrono::steady_clock;
  Pacer pacer(driver_);
  driver_.wait();
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < repeats; ++i) pacer.run(recordings);
  driver_.wait();
  return std::chrono::duration<double>(Clock::now() - start).count() / repeats;
}

void Workbench::warm_up(const Recordings& recordings) const {
  constexpr double kSeconds = 0.4;
  const int repeats = repeats_for(recordings);
  for (double spent = 0; spent < kSeconds;) spent += time(recordings, repeats) * repeats;
}

int Workbench::repeats_for(const Recordings& recordings) const {
  // Without timestamps this is a browser, where a wait passes between processes.
  const double enough = device_.timestamps ? 1e-3 : 16e-3;
  constexpr int kMostRepeats = 256;
  (void)time(recordings, 1);  // The first run also clears the buffers.
  int repeats = 1;
  while (repeats < kMostRepeats && time(recordings, repeats) * repeats < enough) repeats *= 4;
  return repeats;
}

}  // namespace weft::gpu
