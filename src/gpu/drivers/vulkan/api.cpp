#include "gpu/drivers/vulkan/api.h"

#include "base/fail.h"
#include "base/platform/library.h"
#include "gpu/drivers/native.h"

namespace weft::gpu::vulkan {

PFN_vkGetInstanceProcAddr open_loader() {
  return reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      platform::load_symbol(platform::vulkan_library(), "vkGetInstanceProcAddr").address);
}

#define WEFT_LOAD(name) loaded.name = reinterpret_cast<PFN_##name>(find(#name));

InstanceFunctions load_functions(PFN_vkGetInstanceProcAddr entry, VkInstance instance) {
  const auto find = [&](const char* name) { return entry(instance, name); };
  InstanceFunctions loaded{.vkGetInstanceProcAddr = entry};
  WEFT_VULKAN_INSTANCE_FUNCTIONS(WEFT_LOAD)
  return loaded;
}

DeviceFunctions load_functions(const InstanceFunctions& functions, VkDevice device) {
  const auto find = [&](const char* name) { return functions.vkGetDeviceProcAddr(device, name); };
  DeviceFunctions loaded;
  WEFT_VULKAN_DEVICE_FUNCTIONS(WEFT_LOAD)
  return loaded;
}

#undef WEFT_LOAD

void check(VkResult result, std::string_view action) {
  if (result >= VK_SUCCESS) return;
  if (result == VK_ERROR_DEVICE_LOST) fail_lost_device();
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY) {
    fail_out_of_memory();
  }
  fail(ErrorKind::Device, "Vulkan failed to ", action, " (error ", static_cast<int>(result),
       "); update the GPU's driver, or use another device.");
}

}  // namespace weft::gpu::vulkan
