#include "gpu/drivers/vulkan/adapters.h"

#include "gpu/drivers/vulkan/device.h"

namespace weft::gpu::vulkan {
namespace {

DeviceKind kind_of(VkPhysicalDeviceType type) {
  switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return DeviceKind::DiscreteGpu;
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return DeviceKind::SoftwareGpu;
    default: return DeviceKind::IntegratedGpu;
  }
}

}  // namespace

std::vector<Adapter> adapters() {
  Instance* instance = Instance::shared();
  if (instance == nullptr) return {};
  std::vector<Adapter> result;
  for (const PhysicalDevice& physical : PhysicalDevice::all(*instance)) {
    result.push_back({.name = physical.properties().deviceName,
                      .kind = kind_of(physical.properties().deviceType),
                      .capabilities = physical.capabilities(),
                      .open = std::bind_front(open_device, physical),
                      .vendor = physical.properties().vendorID,
                      .pci_address = physical.pci_address(),
                      .uuid = physical.uuid()});
  }
  return result;
}

}  // namespace weft::gpu::vulkan
