#pragma once

#include <span>

#include "gpu/drivers/driver.h"
#include "gpu/drivers/vulkan/context.h"

namespace weft::gpu::vulkan {

/// A command buffer that may be in flight many times over. It has pools of its own, so that any
/// thread may destroy it.
class VulkanRecording final : public Recording {
 public:
  /// `timestamps` is as for `NativeDevice::record`.
  VulkanRecording(const Context& context, std::span<const Dispatch> dispatches,
                  const Buffer* timestamps);

  [[nodiscard]] VkCommandBuffer commands() const { return commands_; }

 private:
  void record_with_fewest_barriers(std::span<const Dispatch> dispatches);
  void record_timed(std::span<const Dispatch> dispatches, const Buffer& timestamps);
  void record_dispatch(const Dispatch& dispatch);
  [[nodiscard]] VkDescriptorSet describe_bindings(const Dispatch& dispatch);

  const Context* context_;
  Owned<VkDescriptorPool> descriptor_pool_;
  Owned<VkQueryPool> query_pool_;
  Owned<VkCommandPool> command_pool_;
  VkCommandBuffer commands_;
};

}  // namespace weft::gpu::vulkan
