#include "gpu/drivers/webgpu/objects.h"

namespace weft::gpu::webgpu {
namespace {

struct WebPipeline final : Pipeline {
  Owned<WGPUBindGroupLayout, wgpuBindGroupLayoutRelease> layout;
  Owned<WGPUComputePipeline, wgpuComputePipelineRelease> pipeline;
};

/// A layout derived from the shader would leave out the bindings that it happens not to use.
WGPUBindGroupLayout create_layout(WGPUDevice device, const std::vector<bool>& writable) {
  std::vector<WGPUBindGroupLayoutEntry> entries;
  for (std::uint32_t i = 0; i < writable.size(); ++i) {
    const auto type =
        writable[i] ? WGPUBufferBindingType_Storage : WGPUBufferBindingType_ReadOnlyStorage;
    entries.push_back(
        {.binding = i, .visibility = WGPUShaderStage_Compute, .buffer = {.type = type}});
  }
  const WGPUBindGroupLayoutDescriptor descriptor{.entryCount = entries.size(),
                                                 .entries = entries.data()};
  return wgpuDeviceCreateBindGroupLayout(device, &descriptor);
}

WGPUBindGroup create_bind_group(WGPUDevice device, WGPUBindGroupLayout layout,
                                std::span<const BufferRange> ranges) {
  std::vector<WGPUBindGroupEntry> entries;
  for (const BufferRange& range : ranges) {
    entries.push_back({.binding = static_cast<std::uint32_t>(entries.size()),
                       .buffer = range.buffer->webgpu_handle(),
                       .offset = range.offset,
                       .size = range.bytes});
  }
  const WGPUBindGroupDescriptor descriptor{
      .layout = layout, .entryCount = entries.size(), .entries = entries.data()};
  return wgpuDeviceCreateBindGroup(device, &descriptor);
}

}  // namespace

WebBuffer::WebBuffer(const Context& context, std::uint64_t bytes, WGPUBufferUsage usage) {
  const WGPUBufferDescriptor descriptor{.usage = usage, .size = bytes};
  buffer_.reset(wgpuDeviceCreateBuffer(context.device(), &descriptor));
  context.check();
}

std::unique_ptr<Pipeline> compile_pipeline(const Context& context, const Shader& shader) {
  const auto check = [&] {
    const std::string refusal = context.take_refusal();
    if (!refusal.empty()) fail_shader(shader, refusal);
  };
  WGPUDevice device = context.device();

  const WGPUShaderSourceWGSL source{.chain = {.sType = WGPUSType_ShaderSourceWGSL},
                                    .code = view(shader.source)};
  const WGPUShaderModuleDescriptor module_descriptor{.nextInChain = &source.chain};
  const Owned<WGPUShaderModule, wgpuShaderModuleRelease> module(
      wgpuDeviceCreateShaderModule(device, &module_descriptor));
  check();

  auto result = std::make_unique<WebPipeline>();
  result->layout.reset(create_layout(device, shader.writable));
  WGPUBindGroupLayout group = result->layout.get();
  const WGPUPipelineLayoutDescriptor layout_descriptor{.bindGroupLayoutCount = 1,
                                                       .bindGroupLayouts = &group};
  const Owned<WGPUPipelineLayout, wgpuPipelineLayoutRelease> layout(
      wgpuDeviceCreatePipelineLayout(device, &layout_descriptor));
  const WGPUComputePipelineDescriptor descriptor{
      .label = view(shader.name),
      .layout = layout.get(),
      .compute = {.module = module.get(), .entryPoint = view("main")}};
  result->pipeline.reset(wgpuDeviceCreateComputePipeline(device, &descriptor));
  check();
  return result;
}

WebRecording::WebRecording(const Context& context, std::span<const Dispatch> dispatches,
                           const Buffer* timestamps) {
  for (const Dispatch& dispatch : dispatches) {
    const auto& pipeline = static_cast<const WebPipeline&>(*dispatch.pipeline);
    Step& step = steps_.emplace_back(pipeline.pipeline.get(), nullptr, dispatch.grid);
    step.bindings.reset(
        create_bind_group(context.device(), pipeline.layout.get(), dispatch.bindings));
  }
  if (timestamps != nullptr) {
    const WGPUQuerySetDescriptor descriptor{.type = WGPUQueryType_Timestamp,
                                            .count = static_cast<std::uint32_t>(2 * steps_.size())};
    queries_.reset(wgpuDeviceCreateQuerySet(context.device(), &descriptor));
    timestamps_ = timestamps->webgpu_handle();
  }
  context.check();
}

void WebRecording::encode(WGPUCommandEncoder encoder) const {
  if (!queries_) {
    encode_pass(encoder, steps_, nullptr);
    return;
  }
  // Standard WebGPU takes timestamps only at the ends of a pass.
  std::uint32_t query = 0;
  for (const Step& step : steps_) {
    const WGPUComputePassTimestampWrites writes{queries_.get(), query, query + 1};
    encode_pass(encoder, {&step, 1}, &writes);
    query += 2;
  }
  wgpuCommandEncoderResolveQuerySet(encoder, queries_.get(), 0, query, timestamps_, 0);
}

void WebRecording::encode_pass(WGPUCommandEncoder encoder, std::span<const Step> steps,
                               const WGPUComputePassTimestampWrites* timestamps) {
  const WGPUComputePassDescriptor descriptor{.timestampWrites = timestamps};
  const Owned<WGPUComputePassEncoder, wgpuComputePassEncoderRelease> pass(
      wgpuCommandEncoderBeginComputePass(encoder, &descriptor));
  for (const Step& step : steps) {
    wgpuComputePassEncoderSetPipeline(pass.get(), step.pipeline);
    wgpuComputePassEncoderSetBindGroup(pass.get(), 0, step.bindings.get(), 0, nullptr);
    wgpuComputePassEncoderDispatchWorkgroups(pass.get(), step.grid[0], step.grid[1], 1);
  }
  wgpuComputePassEncoderEnd(pass.get());
}

}  // namespace weft::gpu::webgpu
