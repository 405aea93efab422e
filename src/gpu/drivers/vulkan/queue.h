#pragma once

#include <deque>
#include <vector>

#include "gpu/drivers/vulkan/context.h"
#include "gpu/drivers/vulkan/hazards.h"

namespace weft::gpu::vulkan {

/// Gathers a submission as a list of command buffers: those of recordings, and between them short
/// ones for the copies. Those, and the fences, are used again once their submission has finished.
class Queue {
 public:
  explicit Queue(const Context& context);

  void copy(const BufferRange& from, const Buffer& to, std::uint64_t offset);
  void run(VkCommandBuffer recorded);

  void submit();
  /// How many submissions have finished.
  [[nodiscard]] std::uint64_t poll();
  /// Waits until the first `count` have.
  void await(std::uint64_t count);

 private:
  struct Flight {
    Owned<VkFence> fence;
    std::vector<VkCommandBuffer> copy_commands;
  };

  /// The command buffer that takes copies until the next recording or submission.
  struct OpenCopies {
    VkCommandBuffer commands = VK_NULL_HANDLE;
    Hazards hazards;
    bool host_reads = false;
  };

  void open_copies();
  void close_copies();
  [[nodiscard]] Owned<VkFence> take_fence();
  void retire_oldest();

  const Context* context_;
  VkQueue queue_ = VK_NULL_HANDLE;
  Owned<VkCommandPool> pool_;
  std::vector<VkCommandBuffer> spare_commands_;
  std::vector<Owned<VkFence>> spare_fences_;

  std::vector<VkCommandBuffer> gathered_;
  Flight next_;
  OpenCopies copies_;
  std::deque<Flight> in_flight_;
  std::uint64_t finished_ = 0;
};

}  // namespace weft::gpu::vulkan
