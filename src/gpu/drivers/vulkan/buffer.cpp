#include "gpu/drivers/vulkan/buffer.h"

#include "gpu/drivers/vulkan/vma.h"

namespace weft::gpu::vulkan {
namespace {

/// A buffer of more than half of this gets memory of its own, which is freed with it.
constexpr VkDeviceSize kBlockBytes = 64U << 20U;

VmaAllocationCreateInfo placement(HostAccess access, bool shares_host_memory) {
  if (access == HostAccess::None) {
    if (shares_host_memory) return {.usage = VMA_MEMORY_USAGE_AUTO_PREFER_DEVICE};
    // Required, since a silent fall back to the host's memory would be many times slower.
    return {.usage = VMA_MEMORY_USAGE_AUTO_PREFER_DEVICE,
            .requiredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};
  }
  if (access == HostAccess::Holds) return {.usage = VMA_MEMORY_USAGE_AUTO_PREFER_HOST};
  // Random access asks for memory that the host caches. Reading any other kind is very slow.
  const VmaAllocationCreateFlags pattern =
      access == HostAccess::Read ? VMA_ALLOCATION_CREATE_HOST_ACCESS_RANDOM_BIT
                                 : VMA_ALLOCATION_CREATE_HOST_ACCESS_SEQUENTIAL_WRITE_BIT;
  return {.flags = pattern | VMA_ALLOCATION_CREATE_MAPPED_BIT,
          .usage = VMA_MEMORY_USAGE_AUTO_PREFER_HOST};
}

VkBufferUsageFlags usage(HostAccess access) {
  switch (access) {
    case HostAccess::Write: return VK_BUFFER_USAGE_TRANSFER_SRC_BIT;
    case HostAccess::Read: return VK_BUFFER_USAGE_TRANSFER_DST_BIT;
    case HostAccess::None:
    case HostAccess::Holds: break;
  }
  return VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
         VK_BUFFER_USAGE_TRANSFER_DST_BIT;
}

}  // namespace

Allocator::Allocator(const Context& context)
    : shares_host_memory_(context.physical().shares_host_memory()) {
  const PhysicalDevice& physical = context.physical();
  const VmaVulkanFunctions functions{
      .vkGetInstanceProcAddr = physical.instance().vk().vkGetInstanceProcAddr,
      .vkGetDeviceProcAddr = physical.instance().vk().vkGetDeviceProcAddr};
  const VmaAllocatorCreateInfo info{.physicalDevice = physical.handle(),
                                    .device = context.device(),
                                    .preferredLargeHeapBlockSize = kBlockBytes,
                                    .pVulkanFunctions = &functions,
                                    .instance = physical.instance().handle(),
                                    .vulkanApiVersion = physical.version()};
  check(vmaCreateAllocator(&info, &allocator_), "set up its memory");
}

Allocator::~Allocator() { vmaDestroyAllocator(allocator_); }

VulkanBuffer::VulkanBuffer(const Allocator& allocator, std::uint64_t bytes, HostAccess access)
    : allocator_(allocator.get()), access_(access) {
  const VkBufferCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = bytes, .usage = usage(access)};
  const VmaAllocationCreateInfo where = placement(access, allocator.shares_host_memory());
  // Vulkan may align a buffer to as little as 4 bytes, which would split wide loads.
  check(vmaCreateBufferWithAlignment(allocator_, &info, &where, kBindingAlignment, &buffer_,
                                     &allocation_, nullptr),
        "allocate a buffer");
}

VulkanBuffer::~VulkanBuffer() { vmaDestroyBuffer(allocator_, buffer_, allocation_); }

void VulkanBuffer::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  check(vmaCopyMemoryToAllocation(allocator_, bytes.data(), allocation_, offset, bytes.size()),
        "write to a buffer");
}

void VulkanBuffer::read(std::span<std::byte> bytes) const {
  check(vmaCopyAllocationToMemory(allocator_, allocation_, 0, bytes.data(), bytes.size()),
        "read a buffer");
}

}  // namespace weft::gpu::vulkan
