#pragma once

#include <memory>
#include <span>
#include <vector>

#include "gpu/linker.h"
#include "gpu/paged_buffer.h"

namespace weft::gpu {

/// Runs kernels outside any program, on buffers of its own, to probe or to time them.
class Workbench {
 public:
  /// Makes a buffer for each slot that the kernels use, and `copies` for the largest. Runs on
  /// different copies share their outputs, and so wait for each other as a program's kernels do.
  Workbench(Driver& driver, Linker& linker, const Capabilities& device,
            const compiler::Slots& slots, const runtime::Kernels& kernels, int copies = 1);

  /// The memory that it takes with one copy.
  [[nodiscard]] static std::uint64_t bytes(const compiler::Slots& slots,
                                           const runtime::Kernels& kernels);

  /// Fills the start of a slot in every copy, unless no kernel uses it.
  void write(compiler::Slot slot, std::span<const std::byte> bytes) const;
  /// A dense f32 view of the first copy.
  [[nodiscard]] std::vector<float> read(const compiler::View& view) const;

  /// Some of those kernels, once on each copy.
  [[nodiscard]] std::unique_ptr<Recordings> link(const runtime::Kernels& kernels) const;
  /// The seconds of one of `repeats` runs in a row, by the host's clock.
  [[nodiscard]] double time(const Recordings& recordings, int repeats) const;
  /// Keeps the GPU busy until it has had time to raise its clocks.
  void warm_up(const Recordings& recordings) const;
  /// How many runs take so long that waking the GPU and the host hardly counts.
  [[nodiscard]] int repeats_for(const Recordings& recordings) const;

 private:
  Driver& driver_;
  Linker& linker_;
  const Capabilities& device_;
  int copies_;
  int slots_;
  std::vector<std::shared_ptr<PagedBuffer>> buffers_;  ///< By copy and then by slot.
};

}  // namespace weft::gpu
