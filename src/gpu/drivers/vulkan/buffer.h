#pragma once

#include <span>

#include "gpu/drivers/driver.h"
#include "gpu/drivers/vulkan/context.h"

struct VmaAllocator_T;
struct VmaAllocation_T;

namespace weft::gpu::vulkan {

/// Cuts buffers out of large blocks of memory. Any thread may use it.
class Allocator {
 public:
  explicit Allocator(const Context& context);
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  ~Allocator();

  [[nodiscard]] VmaAllocator_T* get() const { return allocator_; }
  [[nodiscard]] bool shares_host_memory() const { return shares_host_memory_; }

 private:
  bool shares_host_memory_;
  VmaAllocator_T* allocator_ = nullptr;
};

/// What the host does to a buffer, which decides where it lies. One that it only `Holds` is used as
/// the GPU's own are.
enum class HostAccess : std::uint8_t { None, Holds, Write, Read };

class VulkanBuffer final : public Buffer {
 public:
  VulkanBuffer(const Allocator& allocator, std::uint64_t bytes, HostAccess access);
  VulkanBuffer(const VulkanBuffer&) = delete;
  VulkanBuffer& operator=(const VulkanBuffer&) = delete;
  ~VulkanBuffer() override;

  [[nodiscard]] static const VulkanBuffer& of(const Buffer& buffer) {
    return static_cast<const VulkanBuffer&>(buffer);
  }

  [[nodiscard]] VkBuffer handle() const { return buffer_; }
  [[nodiscard]] HostAccess host_access() const { return access_; }

  void write(std::uint64_t offset, std::span<const std::byte> bytes);
  void read(std::span<std::byte> bytes) const;

 private:
  VmaAllocator_T* allocator_;
  VmaAllocation_T* allocation_ = nullptr;
  VkBuffer buffer_ = VK_NULL_HANDLE;
  HostAccess access_;
};

}  // namespace weft::gpu::vulkan
