#include "gpu/drivers/vulkan/recording.h"

#include <algorithm>

#include "gpu/drivers/vulkan/buffer.h"
#include "gpu/drivers/vulkan/commands.h"
#include "gpu/drivers/vulkan/hazards.h"
#include "gpu/drivers/vulkan/pipeline.h"

namespace weft::gpu::vulkan {
namespace {

Owned<VkDescriptorPool> create_descriptor_pool(const Context& context,
                                               std::span<const Dispatch> dispatches) {
  std::uint32_t bindings = 0;
  for (const Dispatch& dispatch : dispatches) bindings += dispatch.bindings.size();
  const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, std::max(bindings, 1U)};
  const VkDescriptorPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                        .maxSets = static_cast<std::uint32_t>(dispatches.size()),
                                        .poolSizeCount = 1,
                                        .pPoolSizes = &size};
  return context.create(context.vk().vkCreateDescriptorPool, context.vk().vkDestroyDescriptorPool,
                        info, "create a descriptor pool");
}

std::vector<Access> accesses_of(const Dispatch& dispatch) {
  std::vector<Access> accesses(dispatch.bindings.size());
  for (std::size_t i = 0; i < accesses.size(); ++i) {
    accesses[i] = {dispatch.bindings[i], VulkanPipeline::of(dispatch).writable[i]};
  }
  return accesses;
}

}  // namespace

VulkanRecording::VulkanRecording(const Context& context, std::span<const Dispatch> dispatches,
                                 const Buffer* timestamps)
    : context_(&context),
      descriptor_pool_(create_descriptor_pool(context, dispatches)),
      command_pool_(context.create_command_pool(0)),
      commands_(context.allocate_commands(command_pool_.get())) {
  begin_commands(context, commands_, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT, kShaders);
  if (timestamps == nullptr) {
    record_with_fewest_barriers(dispatches);
  } else {
    record_timed(dispatches, *timestamps);
  }
  end_commands(context, commands_);
}

void VulkanRecording::record_with_fewest_barriers(std::span<const Dispatch> dispatches) {
  Hazards hazards;
  for (const Dispatch& dispatch : dispatches) {
    if (hazards.needs_barrier(accesses_of(dispatch))) {
      barrier(*context_, commands_, kShaders, kShaders);
    }
    record_dispatch(dispatch);
  }
}

void VulkanRecording::record_timed(std::span<const Dispatch> dispatches, const Buffer& timestamps) {
  const DeviceFunctions& vk = context_->vk();
  const auto count = static_cast<std::uint32_t>(2 * dispatches.size());
  const VkQueryPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                   .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                   .queryCount = count};
  query_pool_ =
      context_->create(vk.vkCreateQueryPool, vk.vkDestroyQueryPool, info, "create a query pool");
  vk.vkCmdResetQueryPool(commands_, query_pool_.get(), 0, count);

  std::uint32_t query = 0;
  const auto stamp_when_all_is_done = [&] {
    vk.vkCmdWriteTimestamp(commands_, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, query_pool_.get(),
                           query++);
  };
  for (const Dispatch& dispatch : dispatches) {
    stamp_when_all_is_done();
    record_dispatch(dispatch);
    stamp_when_all_is_done();
    barrier(*context_, commands_, kShaders, kShaders);
  }
  vk.vkCmdCopyQueryPoolResults(commands_, query_pool_.get(), 0, count,
                               VulkanBuffer::of(timestamps).handle(), 0, sizeof(std::uint64_t),
                               VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
}

void VulkanRecording::record_dispatch(const Dispatch& dispatch) {
  const DeviceFunctions& vk = context_->vk();
  const VulkanPipeline& pipeline = VulkanPipeline::of(dispatch);
  VkDescriptorSet set = describe_bindings(dispatch);
  vk.vkCmdBindPipeline(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.pipeline.get());
  vk.vkCmdBindDescriptorSets(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.layout.get(), 0, 1,
                             &set, 0, nullptr);
  vk.vkCmdDispatch(commands_, dispatch.grid[0], dispatch.grid[1], 1);
}

VkDescriptorSet VulkanRecording::describe_bindings(const Dispatch& dispatch) {
  VkDescriptorSetLayout layout = VulkanPipeline::of(dispatch).set_layout.get();
  const VkDescriptorSetAllocateInfo info{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                         .descriptorPool = descriptor_pool_.get(),
                                         .descriptorSetCount = 1,
                                         .pSetLayouts = &layout};
  VkDescriptorSet set = VK_NULL_HANDLE;
  check(context_->vk().vkAllocateDescriptorSets(context_->device(), &info, &set),
        "allocate a descriptor set");

  for (std::uint32_t i = 0; i < dispatch.bindings.size(); ++i) {
    const auto& [buffer, offset, bytes] = dispatch.bindings[i];
    const VkDescriptorBufferInfo range{VulkanBuffer::of(*buffer).handle(), offset, bytes};
    const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                     .dstSet = set,
                                     .dstBinding = i,
                                     .descriptorCount = 1,
                                     .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                     .pBufferInfo = &range};
    context_->vk().vkUpdateDescriptorSets(context_->device(), 1, &write, 0, nullptr);
  }
  return set;
}

}  // namespace weft::gpu::vulkan
