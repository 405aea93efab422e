#include "gpu/drivers/vulkan/physical_device.h"

#include <algorithm>
#include <iomanip>
#include <limits>
#include <sstream>

#include "gpu/drivers/native.h"

namespace weft::gpu::vulkan {
namespace {

std::string hexadecimal(std::uint32_t number, int digits) {
  std::ostringstream text;
  text << std::hex << std::setfill('0') << std::setw(digits) << number;
  return text.str();
}

constexpr std::uint32_t kNotInCore = std::numeric_limits<std::uint32_t>::max();
/// Taken where the hardware has several sizes, since most GPUs have only this one.
constexpr std::uint32_t kUsualSubgroupSize = 32;
constexpr VkSubgroupFeatureFlags kSubgroupOperations = VK_SUBGROUP_FEATURE_BASIC_BIT |
                                                       VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
                                                       VK_SUBGROUP_FEATURE_SHUFFLE_BIT;

bool includes_compute(VkShaderStageFlags stages) {
  return (stages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
}

/// None if kernels have no use for these types, or shaders may not name them.
std::optional<TileKind> kind_of(const VkCooperativeMatrixPropertiesKHR& shape,
                                const Features& features) {
  if (shape.AType != shape.BType || shape.CType != shape.ResultType ||
      shape.saturatingAccumulation == VK_TRUE || shape.scope != VK_SCOPE_SUBGROUP_KHR) {
    return std::nullopt;
  }
  const auto is = [&](VkComponentTypeKHR operands, VkComponentTypeKHR sums) {
    return shape.AType == operands && shape.CType == sums;
  };
  if (is(VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR)) return TileKind::F16;
  if (is(VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT16_KHR)) return TileKind::ShortF16;
  if (is(VK_COMPONENT_TYPE_SINT8_KHR, VK_COMPONENT_TYPE_SINT32_KHR) &&
      features.float16.shaderInt8) {
    return TileKind::Bytes;
  }
#ifdef VK_KHR_shader_bfloat16
  if (is(VK_COMPONENT_TYPE_BFLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR) &&
      features.bfloat16.shaderBFloat16Type && features.bfloat16.shaderBFloat16CooperativeMatrix) {
    return TileKind::Bf16;
  }
#endif
  return std::nullopt;
}

}  // namespace

std::vector<PhysicalDevice> PhysicalDevice::all(Instance& instance) {
  const auto handles = enumerate<VkPhysicalDevice>(
      [&](auto... out) { instance.vk().vkEnumeratePhysicalDevices(instance.handle(), out...); });
  std::vector<PhysicalDevice> devices;
  for (VkPhysicalDevice handle : handles) {
    PhysicalDevice device(instance, handle);
    if (device.version_ < VK_API_VERSION_1_1 || !device.find_queue_family()) continue;
    device.find_capabilities();
    devices.push_back(std::move(device));
  }
  return devices;
}

PhysicalDevice::PhysicalDevice(Instance& instance, VkPhysicalDevice handle)
    : instance_(&instance), handle_(handle) {
  instance.vk().vkGetPhysicalDeviceProperties(handle, &properties_);
  const std::uint32_t version = std::min(properties_.apiVersion, instance.version());
  version_ = version - VK_API_VERSION_PATCH(version);
  extensions_ = enumerate<VkExtensionProperties>([&](auto... out) {
    instance.vk().vkEnumerateDeviceExtensionProperties(handle, nullptr, out...);
  });
}

bool PhysicalDevice::has_extension(std::string_view name) const {
  return std::ranges::any_of(extensions_, [&](const VkExtensionProperties& extension) {
    return extension.extensionName == name;
  });
}

template <class Properties>
Properties PhysicalDevice::query(VkStructureType type) const {
  Properties properties{type};
  VkPhysicalDeviceProperties2 head{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &properties};
  instance_->vk().vkGetPhysicalDeviceProperties2(handle_, &head);
  return properties;
}

std::string PhysicalDevice::pci_address() const {
  if (!has_extension(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME)) return {};
  const auto pci = query<VkPhysicalDevicePCIBusInfoPropertiesEXT>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT);
  return hexadecimal(pci.pciDomain, 4) + ':' + hexadecimal(pci.pciBus, 2) + ':' +
         hexadecimal(pci.pciDevice, 2) + '.' + hexadecimal(pci.pciFunction, 1);
}

std::string PhysicalDevice::uuid() const {
  const auto ids =
      query<VkPhysicalDeviceIDProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES);
  std::string text;
  for (const std::uint8_t byte : ids.deviceUUID) text += hexadecimal(byte, 2);
  return text;
}

void PhysicalDevice::choose_features(Features& features) const {
  const auto ask = [&](auto& structure, const char* extension, std::uint32_t in_core_since) {
    if (version_ < in_core_since) {
      if (!has_extension(extension)) return;
      features.extensions.push_back(extension);
    }
    chain(features.head, structure);
  };
  chain(features.head, features.storage16);
  ask(features.float16, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME, VK_API_VERSION_1_2);
  ask(features.subgroup_types, VK_KHR_SHADER_SUBGROUP_EXTENDED_TYPES_EXTENSION_NAME,
      VK_API_VERSION_1_2);
  ask(features.memory_model, VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME, VK_API_VERSION_1_2);
  ask(features.size_control, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, VK_API_VERSION_1_3);
  ask(features.maintenance4, VK_KHR_MAINTENANCE_4_EXTENSION_NAME, VK_API_VERSION_1_3);
  ask(features.dots, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, VK_API_VERSION_1_3);
  ask(features.matrix, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, kNotInCore);
#ifdef VK_KHR_shader_bfloat16
  ask(features.bfloat16, VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME, kNotInCore);
#endif
  instance_->vk().vkGetPhysicalDeviceFeatures2(handle_, &features.head);

  const VkPhysicalDeviceFeatures offered = features.head.features;
  features.head.features = {};  // Among them robustBufferAccess.
  features.head.features.shaderInt64 = offered.shaderInt64;
  features.head.features.shaderFloat64 = offered.shaderFloat64;
  features.matrix.cooperativeMatrixRobustBufferAccess = VK_FALSE;
  // With the memory model alone, the atomics that write halves would lose their scope.
  features.memory_model.vulkanMemoryModel &= features.memory_model.vulkanMemoryModelDeviceScope;
  // A driver that lists this one demands it.
  constexpr const char* kPortability = "VK_KHR_portability_subset";
  if (has_extension(kPortability)) features.extensions.push_back(kPortability);
}

bool PhysicalDevice::find_queue_family() {
  const auto families = enumerate<VkQueueFamilyProperties>([&](auto... out) {
    instance_->vk().vkGetPhysicalDeviceQueueFamilyProperties(handle_, out...);
  });
  const auto first_without = [&](VkQueueFlags unwanted) {
    return std::ranges::find_if(families, [&](const VkQueueFamilyProperties& family) {
      return (family.queueFlags & (VK_QUEUE_COMPUTE_BIT | unwanted)) == VK_QUEUE_COMPUTE_BIT;
    });
  };
  // The desktop draws on the graphics queue, and would wait behind every submission there.
  auto found = first_without(VK_QUEUE_GRAPHICS_BIT);
  if (found == families.end()) found = first_without(0);
  if (found == families.end()) return false;
  queue_family_ = found - families.begin();
  capabilities_.timestamps = found->timestampValidBits > 0;
  return true;
}

void PhysicalDevice::find_capabilities() {
  Features features;
  choose_features(features);
  find_limits(features);
  find_subgroup_size(features);
  capabilities_.f16 = features.float16.shaderFloat16 && features.storage16.storageBuffer16BitAccess;
  capabilities_.byte_dots = features.dots.shaderIntegerDotProduct == VK_TRUE;
  capabilities_.registers = registers_of(properties_.vendorID);
  capabilities_.i64 = features.head.features.shaderInt64 == VK_TRUE;
  capabilities_.f64 = capabilities_.i64 && features.head.features.shaderFloat64 == VK_TRUE;
  if (features.matrix.cooperativeMatrix && features.memory_model.vulkanMemoryModel &&
      capabilities_.f16 && capabilities_.subgroup_size > 0) {
    capabilities_.matrix_shapes = matrix_shapes(features);
  }
  find_memory();
  capabilities_.compute_units = compute_units();
}

void PhysicalDevice::find_limits(const Features& features) {
  capabilities_.buffer_bytes = query<VkPhysicalDeviceMaintenance3Properties>(
                                   VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES)
                                   .maxMemoryAllocationSize;
  if (features.maintenance4.maintenance4) {
    const auto more = query<VkPhysicalDeviceMaintenance4Properties>(
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES);
    capabilities_.buffer_bytes = std::min(capabilities_.buffer_bytes, more.maxBufferSize);
  }
  const VkPhysicalDeviceLimits& limits = properties_.limits;
  capabilities_.binding_bytes = limits.maxStorageBufferRange;
  capabilities_.bindings =
      clamp_to_int(std::min({limits.maxPerStageDescriptorStorageBuffers,
                             limits.maxDescriptorSetStorageBuffers, limits.maxPerStageResources}));
  capabilities_.grid_extent =
      std::min(limits.maxComputeWorkGroupCount[0], limits.maxComputeWorkGroupCount[1]);
  capabilities_.threads = clamp_to_int(
      std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]));
  capabilities_.shared_bytes = clamp_to_int(limits.maxComputeSharedMemorySize);
}

/// Without size control, the size that a driver reports is not binding for its compiler.
void PhysicalDevice::find_subgroup_size(const Features& features) {
  if (!features.size_control.subgroupSizeControl || !features.size_control.computeFullSubgroups) {
    return;
  }
  const auto subgroups = query<VkPhysicalDeviceSubgroupProperties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
  if (!includes_compute(subgroups.supportedStages) ||
      (subgroups.supportedOperations & kSubgroupOperations) != kSubgroupOperations) {
    return;
  }
  const auto sizes = query<VkPhysicalDeviceSubgroupSizeControlProperties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES);
  // On Intel's GPUs the lanes of a subgroup divide a fixed number of registers among themselves.
  const std::uint32_t wanted = properties_.vendorID == kIntel ? 0 : kUsualSubgroupSize;
  const std::uint32_t size = std::clamp(wanted, sizes.minSubgroupSize, sizes.maxSubgroupSize);
  subgroup_size_varies_ = sizes.minSubgroupSize < sizes.maxSubgroupSize;
  if (subgroup_size_varies_) {
    if (!includes_compute(sizes.requiredSubgroupSizeStages)) return;
    capabilities_.threads = static_cast<int>(std::min<std::uint64_t>(
        capabilities_.threads, std::uint64_t{sizes.maxComputeWorkgroupSubgroups} * size));
  }
  capabilities_.subgroup_size = static_cast<int>(size);
}

std::vector<MatrixShape> PhysicalDevice::matrix_shapes(const Features& features) const {
  const auto list = instance_->vk().vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR;
  const auto support = query<VkPhysicalDeviceCooperativeMatrixPropertiesKHR>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_PROPERTIES_KHR);
  if (list == nullptr || !includes_compute(support.cooperativeMatrixSupportedStages)) return {};
  std::vector<MatrixShape> shapes;
  for (const auto& shape : enumerate<VkCooperativeMatrixPropertiesKHR>(
           [&](auto... out) { list(handle_, out...); },
           {.sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR,
            .scope = VK_SCOPE_DEVICE_KHR})) {
    const std::optional<TileKind> kind = kind_of(shape, features);
    if (!kind) continue;
    shapes.push_back(
        {clamp_to_int(shape.MSize), clamp_to_int(shape.NSize), clamp_to_int(shape.KSize), *kind});
  }
  return shapes;
}

/// The budget of a heap leaves out what other programs hold. An APU has a small local heap and a
/// large shared one, which are equally fast, so both count.
void PhysicalDevice::find_memory() {
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  if (has_extension(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME)) chain(memory, budget);
  instance_->vk().vkGetPhysicalDeviceMemoryProperties2(handle_, &memory);

  std::uint64_t local = 0;
  std::uint64_t other = 0;
  std::uint64_t all = 0;
  for (std::uint32_t i = 0; i < memory.memoryProperties.memoryHeapCount; ++i) {
    const VkMemoryHeap& heap = memory.memoryProperties.memoryHeaps[i];
    const std::uint64_t bytes = budget.heapBudget[i] > 0 ? budget.heapBudget[i] : heap.size;
    std::uint64_t& largest = (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0 ? local : other;
    largest = std::max(largest, bytes);
    all += bytes;
  }
  capabilities_.memory_bytes = shares_host_memory() ? all : local;
  if (!shares_host_memory()) capabilities_.host_bytes = other;
}

int PhysicalDevice::compute_units() const {
  if (has_extension(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) {
    return clamp_to_int(query<VkPhysicalDeviceShaderSMBuiltinsPropertiesNV>(
                            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV)
                            .shaderSMCount);
  }
  if (has_extension(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) {
    return clamp_to_int(query<VkPhysicalDeviceShaderCoreProperties2AMD>(
                            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD)
                            .activeComputeUnitCount);
  }
  return 0;
}

}  // namespace weft::gpu::vulkan
