#pragma once

#include <vector>

#include "gpu/drivers/driver.h"
#include "gpu/drivers/vulkan/context.h"

namespace weft::gpu::vulkan {

struct VulkanPipeline final : Pipeline {
  VulkanPipeline(const Context& context, VkPipelineCache cache, const Shader& shader);

  [[nodiscard]] static const VulkanPipeline& of(const Dispatch& dispatch) {
    return static_cast<const VulkanPipeline&>(*dispatch.pipeline);
  }

  [[nodiscard]] std::map<std::string, std::uint64_t> statistics() const override { return counts; }

  std::map<std::string, std::uint64_t> counts;
  std::vector<bool> writable;
  Owned<VkDescriptorSetLayout> set_layout;
  Owned<VkPipelineLayout> layout;
  Owned<VkPipeline> pipeline;
};

}  // namespace weft::gpu::vulkan
