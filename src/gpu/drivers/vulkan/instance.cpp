#include "gpu/drivers/vulkan/instance.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/fail.h"

namespace weft::gpu::vulkan {
namespace {

constexpr const char* kValidationLayer = "VK_LAYER_KHRONOS_validation";
constexpr VkBool32 kOn = VK_TRUE;

/// The second makes the checks of synchronisation count what shaders do to their bindings.
constexpr std::array kValidationSettings{
    VkLayerSettingEXT{kValidationLayer, "validate_sync", VK_LAYER_SETTING_TYPE_BOOL32_EXT, 1, &kOn},
    VkLayerSettingEXT{kValidationLayer, "syncval_shader_accesses_heuristic",
                      VK_LAYER_SETTING_TYPE_BOOL32_EXT, 1, &kOn},
};

template <class Function>
Function global_function(PFN_vkGetInstanceProcAddr entry, const char* name) {
  return reinterpret_cast<Function>(entry(VK_NULL_HANDLE, name));
}

std::uint32_t loader_version(PFN_vkGetInstanceProcAddr entry) {
  std::uint32_t version = VK_API_VERSION_1_0;
  const auto ask =
      global_function<PFN_vkEnumerateInstanceVersion>(entry, "vkEnumerateInstanceVersion");
  if (ask != nullptr) ask(&version);
  return version;
}

bool loader_offers(PFN_vkGetInstanceProcAddr entry, std::string_view extension) {
  const auto list = global_function<PFN_vkEnumerateInstanceExtensionProperties>(
      entry, "vkEnumerateInstanceExtensionProperties");
  return std::ranges::any_of(
      enumerate<VkExtensionProperties>([&](auto... out) { list(nullptr, out...); }),
      [&](const VkExtensionProperties& offered) { return offered.extensionName == extension; });
}

/// Null where the loader finds no driver.
VkInstance create_handle(PFN_vkGetInstanceProcAddr entry, std::uint32_t version, bool validate) {
  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Weft", .apiVersion = version};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  std::vector<const char*> extensions;
  if (loader_offers(entry, VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME)) {
    extensions.push_back(VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME);
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
  }
  VkLayerSettingsCreateInfoEXT settings{.sType = VK_STRUCTURE_TYPE_LAYER_SETTINGS_CREATE_INFO_EXT,
                                        .settingCount = kValidationSettings.size(),
                                        .pSettings = kValidationSettings.data()};
  if (validate) {
    extensions.push_back(VK_EXT_DEBUG_UTILS_EXTENSION_NAME);
    extensions.push_back(VK_EXT_LAYER_SETTINGS_EXTENSION_NAME);
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &kValidationLayer;
    chain(info, settings);
  }
  info.enabledExtensionCount = extensions.size();
  info.ppEnabledExtensionNames = extensions.data();

  VkInstance handle = VK_NULL_HANDLE;
  const VkResult result =
      global_function<PFN_vkCreateInstance>(entry, "vkCreateInstance")(&info, nullptr, &handle);
  if (validate && result == VK_ERROR_LAYER_NOT_PRESENT) {
    fail(ErrorKind::Device,
         "WEFT_VULKAN_VALIDATE is set, but Vulkan's validation layer is not installed; install it, "
         "or unset the variable.");
  }
  return result == VK_SUCCESS ? handle : VK_NULL_HANDLE;
}

}  // namespace

Instance::Instance(PFN_vkGetInstanceProcAddr entry, VkInstance handle, std::uint32_t version)
    : handle_(handle), functions_(load_functions(entry, handle)), version_(version) {}

Instance* Instance::shared() {
  const char* validate = std::getenv("WEFT_VULKAN_VALIDATE");
  if (validate != nullptr && std::string_view(validate) == "1") {
    static Instance* const validating = create(true);
    return validating;
  }
  static Instance* const plain = create(false);
  return plain;
}

Instance* Instance::create(bool validate) {
  const PFN_vkGetInstanceProcAddr entry = open_loader();
  if (entry == nullptr) return nullptr;
  const std::uint32_t version = std::min(loader_version(entry), VK_API_VERSION_1_3);
  if (version < VK_API_VERSION_1_1) return nullptr;
  VkInstance handle = create_handle(entry, version, validate);
  if (handle == VK_NULL_HANDLE) return nullptr;
  auto* instance = new Instance(entry, handle, version);
  if (validate) instance->listen();
  return instance;
}

void Instance::listen() {
  const auto keep_first = [](VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                             VkDebugUtilsMessageTypeFlagsEXT /*type*/,
                             const VkDebugUtilsMessengerCallbackDataEXT* message,
                             void* listener) -> VkBool32 {
    auto& self = *static_cast<Instance*>(listener);
    const std::scoped_lock lock(self.mutex_);
    if (self.finding_.empty()) self.finding_ = message->pMessage;
    return VK_FALSE;
  };
  // General messages are left out: those are the loader's remarks on what is installed.
  const VkDebugUtilsMessengerCreateInfoEXT info{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT |
                     VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
      .pfnUserCallback = keep_first,
      .pUserData = this};
  VkDebugUtilsMessengerEXT messenger = VK_NULL_HANDLE;
  check(functions_.vkCreateDebugUtilsMessengerEXT(handle_, &info, nullptr, &messenger),
        "listen to the validation layer");
}

void Instance::throw_findings() {
  const std::scoped_lock lock(mutex_);
  if (finding_.empty()) return;
  fail(ErrorKind::Device, "Vulkan's validation layer found a fault; please report this: ",
       std::exchange(finding_, {}));
}

}  // namespace weft::gpu::vulkan
