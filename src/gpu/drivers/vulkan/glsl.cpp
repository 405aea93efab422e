#include "gpu/drivers/vulkan/glsl.h"

#include <glslang/Public/ResourceLimits.h>
#include <glslang/Public/ShaderLang.h>
#include <glslang/SPIRV/GlslangToSpv.h>

#include "base/task.h"
#include "gpu/drivers/native.h"

namespace weft::gpu::vulkan {
namespace {

constexpr int kGlslVersion = 450;
constexpr int kVulkanDialect = 100;
constexpr auto kRules = static_cast<EShMessages>(EShMsgSpvRules | EShMsgVulkanRules);

void set_target(glslang::TShader& stage, std::uint32_t minor_version) {
  const auto set = [&](glslang::EShTargetClientVersion vulkan,
                       glslang::EShTargetLanguageVersion spirv) {
    stage.setEnvInput(glslang::EShSourceGlsl, EShLangCompute, glslang::EShClientVulkan,
                      kVulkanDialect);
    stage.setEnvClient(glslang::EShClientVulkan, vulkan);
    stage.setEnvTarget(glslang::EShTargetSpv, spirv);
  };
  switch (minor_version) {
    case 1: return set(glslang::EShTargetVulkan_1_1, glslang::EShTargetSpv_1_3);
    case 2: return set(glslang::EShTargetVulkan_1_2, glslang::EShTargetSpv_1_5);
    default: return set(glslang::EShTargetVulkan_1_3, glslang::EShTargetSpv_1_6);
  }
}

}  // namespace

std::vector<std::uint32_t> compile_glsl(const Shader& shader, std::uint32_t minor_version) {
  [[maybe_unused]] static const bool initialised = glslang::InitializeProcess();

  glslang::TShader stage(EShLangCompute);
  const char* source = shader.source.c_str();
  stage.setStrings(&source, 1);
  set_target(stage, minor_version);
  if (!stage.parse(GetDefaultResources(), kGlslVersion, /*forwardCompatible=*/false, kRules)) {
    fail_shader(shader, stage.getInfoLog());
  }
  glslang::TProgram program;
  program.addShader(&stage);
  if (!program.link(kRules)) fail_shader(shader, program.getInfoLog());

  std::vector<std::uint32_t> words;
  glslang::SpvOptions options;
  options.disableOptimizer = true;  // The GPU's own compiler optimises.
  spv::SpvBuildLogger logger;
  glslang::GlslangToSpv(*program.getIntermediate(EShLangCompute), words, &logger, &options);
  const std::string remarks = logger.getAllMessages();
  if (remarks.find("error:") != std::string::npos) fail_shader(shader, remarks);
  return words;
}

void prepare_glsl(std::uint32_t minor_version) {
  // The future's destructor makes a program that ends early wait before glslang is unloaded.
  static const auto done = start_task(
      [minor_version] {
        return compile_glsl({.name = "empty", .source = "#version 450\nvoid main() {}\n"},
                            minor_version);
      },
      std::launch::async | std::launch::deferred);
}

}  // namespace weft::gpu::vulkan
