#pragma once

#include <string>
#include <vector>

#include "gpu/capabilities.h"
#include "gpu/drivers/vulkan/instance.h"

namespace weft::gpu::vulkan {

/// The optional features that shaders may use, as a chain of structures that starts at `head`.
struct Features {
  Features() = default;
  Features(const Features&) = delete;
  Features& operator=(const Features&) = delete;

  VkPhysicalDeviceFeatures2 head{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDevice16BitStorageFeatures storage16{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES};
  VkPhysicalDeviceShaderFloat16Int8Features float16{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES};
  VkPhysicalDeviceShaderSubgroupExtendedTypesFeatures subgroup_types{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SUBGROUP_EXTENDED_TYPES_FEATURES};
  VkPhysicalDeviceVulkanMemoryModelFeatures memory_model{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures size_control{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  VkPhysicalDeviceMaintenance4Features maintenance4{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_FEATURES};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dots{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
#ifdef VK_KHR_shader_bfloat16  // In the headers since 1.4.311.
  VkPhysicalDeviceShaderBfloat16FeaturesKHR bfloat16{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR};
#endif
  std::vector<const char*> extensions;  ///< Those that the chain needs.
};

/// What a GPU offers, found without opening it.
class PhysicalDevice {
 public:
  /// Those that have Vulkan 1.1 and a compute queue.
  [[nodiscard]] static std::vector<PhysicalDevice> all(Instance& instance);

  [[nodiscard]] Instance& instance() const { return *instance_; }
  [[nodiscard]] VkPhysicalDevice handle() const { return handle_; }
  [[nodiscard]] const VkPhysicalDeviceProperties& properties() const { return properties_; }
  /// The newest version that may be used, with a patch number of 0.
  [[nodiscard]] std::uint32_t version() const { return version_; }
  [[nodiscard]] std::uint32_t queue_family() const { return queue_family_; }
  [[nodiscard]] const Capabilities& capabilities() const { return capabilities_; }
  /// Whether a pipeline must ask for its subgroup size, because the compiler has a choice.
  [[nodiscard]] bool subgroup_size_varies() const { return subgroup_size_varies_; }
  /// If so, the heap that counts as local may be a small part of what is just as fast.
  [[nodiscard]] bool shares_host_memory() const {
    return properties_.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  }

  /// As in `Adapter`.
  [[nodiscard]] std::string pci_address() const;
  [[nodiscard]] std::string uuid() const;

  /// Fills in the features to turn on. None of them makes shaders check their bounds.
  void choose_features(Features& features) const;

 private:
  PhysicalDevice(Instance& instance, VkPhysicalDevice handle);

  [[nodiscard]] bool has_extension(std::string_view name) const;
  template <class Properties>
  [[nodiscard]] Properties query(VkStructureType type) const;

  [[nodiscard]] bool find_queue_family();
  void find_capabilities();
  void find_limits(const Features& features);
  void find_subgroup_size(const Features& features);
  [[nodiscard]] std::vector<MatrixShape> matrix_shapes(const Features& features) const;
  void find_memory();
  [[nodiscard]] int compute_units() const;

  Instance* instance_;
  VkPhysicalDevice handle_;
  VkPhysicalDeviceProperties properties_{};
  std::uint32_t version_ = 0;
  std::vector<VkExtensionProperties> extensions_;
  std::uint32_t queue_family_ = 0;
  Capabilities capabilities_{.language = Language::Glsl};
  bool subgroup_size_varies_ = false;
};

}  // namespace weft::gpu::vulkan
