#pragma once

#include "gpu/drivers/vulkan/context.h"

namespace weft::gpu::vulkan {

/// One side of a barrier.
struct Scope {
  VkPipelineStageFlags stages;
  VkAccessFlags reads;
  VkAccessFlags writes;
};

inline constexpr Scope kShaders{VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_READ_BIT,
                                VK_ACCESS_SHADER_WRITE_BIT};
inline constexpr Scope kCopies{VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_READ_BIT,
                               VK_ACCESS_TRANSFER_WRITE_BIT};
inline constexpr Scope kHost{VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT, 0};
inline constexpr Scope kAllWork{kShaders.stages | kCopies.stages, kShaders.reads | kCopies.reads,
                                kShaders.writes | kCopies.writes};

/// A barrier over all memory. GPUs flush whole caches, so naming buffers would gain nothing.
inline void barrier(const Context& context, VkCommandBuffer commands, const Scope& before,
                    const Scope& after) {
  const VkMemoryBarrier memory{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                               .srcAccessMask = before.writes,
                               .dstAccessMask = after.reads | after.writes};
  context.vk().vkCmdPipelineBarrier(commands, before.stages, after.stages, 0, 1, &memory, 0,
                                    nullptr, 0, nullptr);
}

/// A command buffer cannot know what runs before it, so its work of kind `own` waits for all that.
inline void begin_commands(const Context& context, VkCommandBuffer commands,
                           VkCommandBufferUsageFlags usage, const Scope& own) {
  const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = usage};
  check(context.vk().vkBeginCommandBuffer(commands, &info), "begin a command buffer");
  barrier(context, commands, kAllWork, own);
}

inline void end_commands(const Context& context, VkCommandBuffer commands) {
  check(context.vk().vkEndCommandBuffer(commands), "end a command buffer");
}

}  // namespace weft::gpu::vulkan
