#include "gpu/drivers/vulkan/pipeline.h"

#include "base/fail.h"
#include "gpu/drivers/vulkan/glsl.h"

namespace weft::gpu::vulkan {
namespace {

Owned<VkDescriptorSetLayout> create_set_layout(const Context& context, std::uint32_t count) {
  std::vector<VkDescriptorSetLayoutBinding> bindings(count);
  for (std::uint32_t i = 0; i < count; ++i) {
    bindings[i] = {i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT};
  }
  const VkDescriptorSetLayoutCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
      .bindingCount = count,
      .pBindings = bindings.data()};
  return context.create(context.vk().vkCreateDescriptorSetLayout,
                        context.vk().vkDestroyDescriptorSetLayout, info, "lay out bindings");
}

Owned<VkPipelineLayout> create_layout(const Context& context, VkDescriptorSetLayout set) {
  const VkPipelineLayoutCreateInfo info{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                        .setLayoutCount = 1,
                                        .pSetLayouts = &set};
  return context.create(context.vk().vkCreatePipelineLayout, context.vk().vkDestroyPipelineLayout,
                        info, "lay out a pipeline");
}

Owned<VkShaderModule> create_module(const Context& context, const Shader& shader) {
  const std::vector<std::uint32_t> words =
      compile_glsl(shader, VK_API_VERSION_MINOR(context.physical().version()));
  const VkShaderModuleCreateInfo info{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                      .codeSize = std::span(words).size_bytes(),
                                      .pCode = words.data()};
  return context.create(context.vk().vkCreateShaderModule, context.vk().vkDestroyShaderModule, info,
                        concat("load the shader \"", shader.name, '"'));
}

std::map<std::string, std::uint64_t> read_statistics(const Context& context, VkPipeline pipeline) {
  const VkPipelineExecutableInfoKHR first{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, nullptr,
                                          pipeline, 0};
  const auto list = [&](auto... out) {
    context.vk().vkGetPipelineExecutableStatisticsKHR(context.device(), &first, out...);
  };
  std::map<std::string, std::uint64_t> counts;
  for (const auto& statistic : enumerate<VkPipelineExecutableStatisticKHR>(
           list, {.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR,
                  .format = VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR})) {
    if (statistic.format != VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR) continue;
    counts[statistic.name] = statistic.value.u64;
  }
  return counts;
}

}  // namespace

VulkanPipeline::VulkanPipeline(const Context& context, VkPipelineCache cache, const Shader& shader)
    : writable(shader.writable),
      set_layout(create_set_layout(context, shader.writable.size())),
      layout(create_layout(context, set_layout.get())) {
  const Owned<VkShaderModule> module = create_module(context, shader);
  VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module.get(),
                .pName = "main"},
      .layout = layout.get()};

  const PhysicalDevice& physical = context.physical();
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = static_cast<std::uint32_t>(physical.capabilities().subgroup_size)};
  if (shader.uses_subgroups) {
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    if (physical.subgroup_size_varies()) chain(info.stage, size);
  }

  if (context.keeps_statistics()) info.flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
  VkPipeline handle = VK_NULL_HANDLE;
  check(context.vk().vkCreateComputePipelines(context.device(), cache, 1, &info, nullptr, &handle),
        concat("compile the shader \"", shader.name, '"'));
  pipeline = {context.device(), handle, context.vk().vkDestroyPipeline};
  if (context.keeps_statistics()) counts = read_statistics(context, handle);
}

}  // namespace weft::gpu::vulkan
