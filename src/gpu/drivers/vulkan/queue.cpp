#include "gpu/drivers/vulkan/queue.h"

#include <array>
#include <limits>

#include "gpu/drivers/vulkan/buffer.h"
#include "gpu/drivers/vulkan/commands.h"

namespace weft::gpu::vulkan {

Queue::Queue(const Context& context)
    : context_(&context),
      pool_(context.create_command_pool(VK_COMMAND_POOL_CREATE_TRANSIENT_BIT |
                                        VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT)) {
  context.vk().vkGetDeviceQueue(context.device(), context.physical().queue_family(), 0, &queue_);
}

void Queue::open_copies() {
  if (spare_commands_.empty()) spare_commands_.push_back(context_->allocate_commands(pool_.get()));
  VkCommandBuffer commands = spare_commands_.back();
  begin_commands(*context_, commands, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, kCopies);
  spare_commands_.pop_back();
  next_.copy_commands.push_back(commands);
  gathered_.push_back(commands);
  copies_.commands = commands;
}

void Queue::close_copies() {
  if (copies_.commands == VK_NULL_HANDLE) return;
  // A fence alone does not make writes visible to the host.
  if (copies_.host_reads) barrier(*context_, copies_.commands, kCopies, kHost);
  end_commands(*context_, copies_.commands);
  copies_ = {};
}

void Queue::copy(const BufferRange& from, const Buffer& to, std::uint64_t offset) {
  if (copies_.commands == VK_NULL_HANDLE) open_copies();
  const std::array accesses{Access{from}, Access{{&to, offset, from.bytes}, /*writes=*/true}};
  if (copies_.hazards.needs_barrier(accesses)) {
    barrier(*context_, copies_.commands, kCopies, kCopies);
  }
  const VulkanBuffer& target = VulkanBuffer::of(to);
  const VkBufferCopy region{from.offset, offset, from.bytes};
  context_->vk().vkCmdCopyBuffer(copies_.commands, VulkanBuffer::of(*from.buffer).handle(),
                                 target.handle(), 1, &region);
  if (target.host_access() == HostAccess::Read) copies_.host_reads = true;
}

void Queue::run(VkCommandBuffer recorded) {
  close_copies();
  gathered_.push_back(recorded);
}

Owned<VkFence> Queue::take_fence() {
  const DeviceFunctions& vk = context_->vk();
  if (spare_fences_.empty()) {
    const VkFenceCreateInfo info{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    return context_->create(vk.vkCreateFence, vk.vkDestroyFence, info, "create a fence");
  }
  Owned<VkFence> fence = std::move(spare_fences_.back());
  spare_fences_.pop_back();
  VkFence handle = fence.get();
  check(vk.vkResetFences(context_->device(), 1, &handle), "reset a fence");
  return fence;
}

void Queue::submit() {
  close_copies();
  next_.fence = take_fence();
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = static_cast<std::uint32_t>(gathered_.size()),
                          .pCommandBuffers = gathered_.data()};
  check(context_->vk().vkQueueSubmit(queue_, 1, &info, next_.fence.get()), "submit work");
  in_flight_.push_back(std::exchange(next_, {}));
  gathered_.clear();
}

void Queue::retire_oldest() {
  Flight& flight = in_flight_.front();
  spare_fences_.push_back(std::move(flight.fence));
  spare_commands_.insert(spare_commands_.end(), flight.copy_commands.begin(),
                         flight.copy_commands.end());
  in_flight_.pop_front();
  ++finished_;
}

std::uint64_t Queue::poll() {
  while (!in_flight_.empty()) {
    const VkResult status =
        context_->vk().vkGetFenceStatus(context_->device(), in_flight_.front().fence.get());
    check(status, "ask for the state of its work");
    if (status != VK_SUCCESS) break;
    retire_oldest();
  }
  return finished_;
}

void Queue::await(std::uint64_t count) {
  constexpr std::uint64_t kForever = std::numeric_limits<std::uint64_t>::max();
  while (finished_ < count) {
    VkFence fence = in_flight_.front().fence.get();
    const VkResult status =
        context_->vk().vkWaitForFences(context_->device(), 1, &fence, VK_TRUE, kForever);
    check(status, "wait for its work");
    if (status == VK_SUCCESS) retire_oldest();
  }
}

}  // namespace weft::gpu::vulkan
