#pragma once

#include <vector>

#include "gpu/tuner.h"
#include "gpu/workbench.h"

namespace weft::gpu {

/// Some variants of one problem, each lowered, to be timed against one another.
class Trial {
 public:
  Trial(const Choice& choice, const std::vector<const Variant*>& variants,
        const Capabilities& device, const std::optional<TileLayout>& layout,
        compiler::Slots& slots);

  [[nodiscard]] const std::string& problem() const { return problem_; }
  [[nodiscard]] const std::string& kind() const { return kind_; }
  [[nodiscard]] bool streams() const { return streams_; }
  /// Those of all variants.
  [[nodiscard]] const runtime::Kernels& kernels() const { return all_kernels_; }

  /// Takes at most `room` bytes. That must be enough for its kernels. The GPU `is_idle` if nothing
  /// has run since the shaders were compiled.
  [[nodiscard]] std::vector<Tuner::Timing> time(Driver& driver, Linker& linker,
                                                const Capabilities& device,
                                                const compiler::Slots& slots, std::uint64_t room,
                                                bool is_idle) const;

 private:
  std::string problem_;
  std::string kind_;
  bool streams_;
  std::vector<Choice::Input> inputs_;
  std::vector<Tuner::Timing> timings_;
  std::vector<runtime::Kernels> kernels_;
  runtime::Kernels all_kernels_;
};

}  // namespace weft::gpu
