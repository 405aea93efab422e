#pragma once

#include <string_view>

#include "gpu/drivers/drivers.h"
#include "gpu/drivers/vulkan/physical_device.h"

namespace weft::gpu::vulkan {

/// An opened GPU, with which all its objects are made.
class Context {
 public:
  /// With `DriverOptions::baseline`, the features behind optional capabilities stay off.
  Context(PhysicalDevice physical, const DriverOptions& options);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() { functions_.vkDestroyDevice(device_, nullptr); }

  [[nodiscard]] const PhysicalDevice& physical() const { return physical_; }
  [[nodiscard]] bool keeps_statistics() const { return keeps_statistics_; }
  [[nodiscard]] VkDevice device() const { return device_; }
  [[nodiscard]] const DeviceFunctions& vk() const { return functions_; }

  /// `action` continues "Vulkan failed to".
  template <class Info, class Handle>
  [[nodiscard]] Owned<Handle> create(VkResult (*make)(VkDevice, const Info*,
                                                      const VkAllocationCallbacks*, Handle*),
                                     typename Owned<Handle>::Destroy destroy, const Info& info,
                                     std::string_view action) const {
    Handle handle = VK_NULL_HANDLE;
    check(make(device_, &info, nullptr, &handle), action);
    return {device_, handle, destroy};
  }

  [[nodiscard]] Owned<VkCommandPool> create_command_pool(VkCommandPoolCreateFlags flags) const;
  /// It is freed with its pool.
  [[nodiscard]] VkCommandBuffer allocate_commands(VkCommandPool pool) const;

  /// Makes submitting and waiting report a lost device. Vulkan has no call that loses one.
  void lose();

 private:
  PhysicalDevice physical_;
  bool keeps_statistics_;
  VkDevice device_ = VK_NULL_HANDLE;
  DeviceFunctions functions_;
};

}  // namespace weft::gpu::vulkan
