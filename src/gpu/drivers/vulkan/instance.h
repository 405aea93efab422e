#pragma once

#include <mutex>
#include <string>

#include "gpu/drivers/vulkan/api.h"

namespace weft::gpu::vulkan {

/// The process's connection to Vulkan. It is never closed: unloading a GPU's driver is slow, and
/// some drivers do not survive being loaded again.
class Instance {
 public:
  /// Null on a machine without Vulkan 1.1. With WEFT_VULKAN_VALIDATE=1 it has the validation layer.
  [[nodiscard]] static Instance* shared();

  [[nodiscard]] VkInstance handle() const { return handle_; }
  [[nodiscard]] const InstanceFunctions& vk() const { return functions_; }
  /// The newest version that may be used.
  [[nodiscard]] std::uint32_t version() const { return version_; }

  /// Throws the first warning or error of the validation layer since the last call, on any device.
  void throw_findings();

 private:
  Instance(PFN_vkGetInstanceProcAddr entry, VkInstance handle, std::uint32_t version);

  [[nodiscard]] static Instance* create(bool validate);
  void listen();

  VkInstance handle_;
  InstanceFunctions functions_;
  std::uint32_t version_;
  std::mutex mutex_;
  std::string finding_;
};

}  // namespace weft::gpu::vulkan
