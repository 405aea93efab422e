#pragma once

#include <span>
#include <vector>

#include "gpu/drivers/native.h"
#include "gpu/drivers/webgpu/api.h"

namespace weft::gpu::webgpu {

class WebBuffer final : public Buffer {
 public:
  WebBuffer(const Context& context, std::uint64_t bytes, WGPUBufferUsage usage);
  /// One more reference to a buffer of the host.
  explicit WebBuffer(WGPUBuffer borrowed) : buffer_(borrowed), is_own_(false) {
    wgpuBufferAddRef(borrowed);
  }
  /// Frees the memory of its own buffer even if a bind group still names that.
  ~WebBuffer() override {
    if (is_own_) wgpuBufferDestroy(buffer_.get());
  }

  [[nodiscard]] WGPUBuffer webgpu_handle() const override { return buffer_.get(); }

 private:
  Owned<WGPUBuffer, wgpuBufferRelease> buffer_;
  bool is_own_ = true;
};

/// WebGPU's command buffers run only once, so a recording is the bind groups, ready to encode.
class WebRecording final : public Recording {
 public:
  WebRecording(const Context& context, std::span<const Dispatch> dispatches,
               const Buffer* timestamps);

  void encode(WGPUCommandEncoder encoder) const;

 private:
  struct Step {
    WGPUComputePipeline pipeline;
    Owned<WGPUBindGroup, wgpuBindGroupRelease> bindings;
    std::array<std::uint32_t, 2> grid;
  };

  static void encode_pass(WGPUCommandEncoder encoder, std::span<const Step> steps,
                          const WGPUComputePassTimestampWrites* timestamps);

  std::vector<Step> steps_;
  Owned<WGPUQuerySet, wgpuQuerySetRelease> queries_;
  WGPUBuffer timestamps_ = nullptr;
};

[[nodiscard]] std::unique_ptr<Pipeline> compile_pipeline(const Context& context,
                                                         const Shader& shader);

}  // namespace weft::gpu::webgpu
