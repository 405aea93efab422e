#include "gpu/drivers/vulkan/context.h"

namespace weft::gpu::vulkan {
namespace {

template <class... Arguments>
VkResult report_loss(Arguments... /*arguments*/) {
  return VK_ERROR_DEVICE_LOST;
}

}  // namespace

Context::Context(PhysicalDevice physical, const DriverOptions& options)
    : physical_(std::move(physical)), keeps_statistics_(options.keeps_statistics) {
  Features features;
  physical_.choose_features(features);
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR, nullptr,
      VK_TRUE};
  if (keeps_statistics_) {
    chain(features.head, statistics);
    features.extensions.push_back(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
  }
  if (options.baseline) {
    features.head.features = {};
    features.storage16 = {features.storage16.sType, features.storage16.pNext};
    features.float16.shaderFloat16 = VK_FALSE;
    features.dots.shaderIntegerDotProduct = VK_FALSE;
    features.matrix.cooperativeMatrix = VK_FALSE;
  }
  const float priority = 1.0F;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = physical_.queue_family(),
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = &features.head,
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue,
      .enabledExtensionCount = static_cast<std::uint32_t>(features.extensions.size()),
      .ppEnabledExtensionNames = features.extensions.data()};
  const InstanceFunctions& instance = physical_.instance().vk();
  check(instance.vkCreateDevice(physical_.handle(), &info, nullptr, &device_), "open the GPU");
  functions_ = load_functions(instance, device_);
}

Owned<VkCommandPool> Context::create_command_pool(VkCommandPoolCreateFlags flags) const {
  const VkCommandPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .flags = flags,
                                     .queueFamilyIndex = physical_.queue_family()};
  return create(vk().vkCreateCommandPool, vk().vkDestroyCommandPool, info, "create a command pool");
}

VkCommandBuffer Context::allocate_commands(VkCommandPool pool) const {
  const VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                         .commandPool = pool,
                                         .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                         .commandBufferCount = 1};
  VkCommandBuffer commands = VK_NULL_HANDLE;
  check(vk().vkAllocateCommandBuffers(device_, &info, &commands), "allocate a command buffer");
  return commands;
}

void Context::lose() {
  functions_.vkQueueSubmit = report_loss;
  functions_.vkGetFenceStatus = report_loss;
  functions_.vkWaitForFences = report_loss;
}

}  // namespace weft::gpu::vulkan
