// A Vulkan driver that is lavapipe under SwiftShader's PCI ids. Chromium accepts no other software
// GPU, but SwiftShader has neither f16 nor matrix tiles. WEFT_LAVAPIPE names lavapipe's library.

#include <dlfcn.h>

#include <cstdlib>
#include <string_view>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan.h>

namespace {

template <class Function>
Function lavapipes(const char* name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets a variable.
  static void* const library = dlopen(std::getenv("WEFT_LAVAPIPE"), RTLD_NOW);
  return reinterpret_cast<Function>(dlsym(library, name));
}

void disguise(VkPhysicalDeviceProperties& properties) {
  properties.vendorID = 0x1AE0;
  properties.deviceID = 0xC0DE;
}
void disguise(VkPhysicalDeviceProperties2& properties) { disguise(properties.properties); }

/// A query of these properties that calls `real`, and then disguises its answer.
template <class Properties>
PFN_vkVoidFunction disguised(PFN_vkVoidFunction real) {
  using Query = void (*)(VkPhysicalDevice, Properties*);
  static const auto kept = reinterpret_cast<Query>(real);
  const Query query = [](VkPhysicalDevice device, Properties* properties) {
    kept(device, properties);
    disguise(*properties);
  };
  return reinterpret_cast<PFN_vkVoidFunction>(query);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): Vulkan's loader asks for these names.
extern "C" {

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t* version) {
  return lavapipes<VkResult (*)(uint32_t*)>("vk_icdNegotiateLoaderICDInterfaceVersion")(version);
}

PFN_vkVoidFunction vk_icdGetPhysicalDeviceProcAddr(VkInstance instance, const char* name) {
  return lavapipes<PFN_vkGetInstanceProcAddr>("vk_icdGetPhysicalDeviceProcAddr")(instance, name);
}

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char* name) {
  const auto real =
      lavapipes<PFN_vkGetInstanceProcAddr>("vk_icdGetInstanceProcAddr")(instance, name);
  const std::string_view asked = name;
  if (real == nullptr || !asked.starts_with("vkGetPhysicalDeviceProperties")) return real;
  return asked == "vkGetPhysicalDeviceProperties" ? disguised<VkPhysicalDeviceProperties>(real)
                                                  : disguised<VkPhysicalDeviceProperties2>(real);
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* name) {
  return vk_icdGetInstanceProcAddr(instance, name);
}
}
// NOLINTEND(readability-identifier-naming)
