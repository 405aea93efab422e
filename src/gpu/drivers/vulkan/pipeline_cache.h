#pragma once

#include <atomic>
#include <chrono>
#include <string>

#include "gpu/drivers/vulkan/context.h"

namespace weft::gpu::vulkan {

/// The GPU compiler's results, kept in one file per GPU and driver version. The file only saves
/// time, so one that is damaged, foreign or cannot be written is no error.
class PipelineCache {
 public:
  /// An empty `folder` keeps nothing on disk.
  PipelineCache(const Context& context, const std::string& folder);
  PipelineCache(const PipelineCache&) = delete;
  PipelineCache& operator=(const PipelineCache&) = delete;
  ~PipelineCache() { save(); }

  [[nodiscard]] VkPipelineCache handle() const { return cache_.get(); }

  /// Any thread may call it.
  void note_compilation() { last_compilation_ = Clock::now(); }
  /// Saves once compiling has paused for a while: start-up is not held up, and a long job that is
  /// killed still leaves its pipelines.
  void save_if_settled();

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::time_point kNone = Clock::time_point::max();

  void save() noexcept;

  const Context* context_;
  std::string folder_;
  Owned<VkPipelineCache> cache_;
  std::size_t saved_bytes_ = 0;
  std::atomic<Clock::time_point> last_compilation_ = kNone;  ///< Since the last save.
};

}  // namespace weft::gpu::vulkan
