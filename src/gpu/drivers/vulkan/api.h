#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

// clang-format off
#define WEFT_VULKAN_INSTANCE_FUNCTIONS(X) \
  X(vkCreateDebugUtilsMessengerEXT) \
  X(vkCreateDevice) \
  X(vkEnumerateDeviceExtensionProperties) \
  X(vkEnumeratePhysicalDevices) \
  X(vkGetDeviceProcAddr) \
  X(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR) \
  X(vkGetPhysicalDeviceFeatures2) \
  X(vkGetPhysicalDeviceMemoryProperties2) \
  X(vkGetPhysicalDeviceProperties) \
  X(vkGetPhysicalDeviceProperties2) \
  X(vkGetPhysicalDeviceQueueFamilyProperties)

#define WEFT_VULKAN_DEVICE_FUNCTIONS(X) \
  X(vkAllocateCommandBuffers) \
  X(vkAllocateDescriptorSets) \
  X(vkBeginCommandBuffer) \
  X(vkCmdBindDescriptorSets) \
  X(vkCmdBindPipeline) \
  X(vkCmdCopyBuffer) \
  X(vkCmdCopyQueryPoolResults) \
  X(vkCmdDispatch) \
  X(vkCmdPipelineBarrier) \
  X(vkCmdResetQueryPool) \
  X(vkCmdWriteTimestamp) \
  X(vkCreateCommandPool) \
  X(vkCreateComputePipelines) \
  X(vkCreateDescriptorPool) \
  X(vkCreateDescriptorSetLayout) \
  X(vkCreateFence) \
  X(vkCreatePipelineCache) \
  X(vkCreatePipelineLayout) \
  X(vkCreateQueryPool) \
  X(vkCreateShaderModule) \
  X(vkDestroyCommandPool) \
  X(vkDestroyDescriptorPool) \
  X(vkDestroyDescriptorSetLayout) \
  X(vkDestroyDevice) \
  X(vkDestroyFence) \
  X(vkDestroyPipeline) \
  X(vkDestroyPipelineCache) \
  X(vkDestroyPipelineLayout) \
  X(vkDestroyQueryPool) \
  X(vkDestroyShaderModule) \
  X(vkDeviceWaitIdle) \
  X(vkEndCommandBuffer) \
  X(vkGetDeviceQueue) \
  X(vkGetFenceStatus) \
  X(vkGetPipelineCacheData) \
  X(vkGetPipelineExecutableStatisticsKHR) \
  X(vkQueueSubmit) \
  X(vkResetFences) \
  X(vkUpdateDescriptorSets) \
  X(vkWaitForFences)
// clang-format on

namespace weft::gpu::vulkan {

#define WEFT_DECLARE(name) PFN_##name name = nullptr;

/// Those of an absent extension are null.
struct InstanceFunctions {
  PFN_vkGetInstanceProcAddr vkGetInstanceProcAddr = nullptr;
  WEFT_VULKAN_INSTANCE_FUNCTIONS(WEFT_DECLARE)
};

struct DeviceFunctions {
  WEFT_VULKAN_DEVICE_FUNCTIONS(WEFT_DECLARE)
};

#undef WEFT_DECLARE

/// The entry point of Vulkan's loader, or null on a machine without one.
[[nodiscard]] PFN_vkGetInstanceProcAddr open_loader();
[[nodiscard]] InstanceFunctions load_functions(PFN_vkGetInstanceProcAddr entry,
                                               VkInstance instance);
[[nodiscard]] DeviceFunctions load_functions(const InstanceFunctions& functions, VkDevice device);

/// Throws if `result` is an error. `action` continues "Vulkan failed to".
void check(VkResult result, std::string_view action);

/// Calls `list(&count, items)` once for the count and once for the items, which start as `blank`.
template <class Item, class List>
[[nodiscard]] std::vector<Item> enumerate(const List& list, const Item& blank = {}) {
  std::uint32_t count = 0;
  list(&count, nullptr);
  std::vector<Item> items(count, blank);
  if (count > 0) list(&count, items.data());
  items.resize(count);
  return items;
}

/// Puts `item` into the chain of extension structures that starts at `head`.
template <class Head, class Item>
void chain(Head& head, Item& item) {
  item.pNext = const_cast<void*>(static_cast<const void*>(head.pNext));
  head.pNext = &item;
}

/// An object of a device, destroyed with this.
template <class Handle>
class Owned {
 public:
  using Destroy = void (*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Owned() = default;
  Owned(VkDevice device, Handle handle, Destroy destroy)
      : device_(device), handle_(handle), destroy_(destroy) {}
  Owned(Owned&& other) noexcept { swap(other); }
  Owned& operator=(Owned&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Owned() {
    if (handle_ != VK_NULL_HANDLE) destroy_(device_, handle_, nullptr);
  }

  [[nodiscard]] Handle get() const { return handle_; }

 private:
  void swap(Owned& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(handle_, other.handle_);
    std::swap(destroy_, other.destroy_);
  }

  VkDevice device_ = VK_NULL_HANDLE;
  Handle handle_ = VK_NULL_HANDLE;
  Destroy destroy_ = nullptr;
};

}  // namespace weft::gpu::vulkan
