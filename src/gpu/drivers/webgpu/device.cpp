#include "gpu/drivers/webgpu/device.h"

#include <cstring>
#include <optional>

#include "gpu/drivers/webgpu/objects.h"

namespace weft::gpu::webgpu {
namespace {

using Encoder = Owned<WGPUCommandEncoder, wgpuCommandEncoderRelease>;

WGPUBufferUsage usage_of(Memory memory) {
  const WGPUBufferUsage storage =
      WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;
  switch (memory) {
    // It is never mapped, but wgpu puts what could be into the host's memory.
    case Memory::Host: return storage | WGPUBufferUsage_MapRead;
    case Memory::Download: return WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst;
    case Memory::Timestamps: return WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc;
    case Memory::Device: break;
  }
  return storage;
}

void count_finished(WGPUQueueWorkDoneStatus /*status*/, void* finished, void* /*unused*/) {
  ++*static_cast<std::uint64_t*>(finished);
}

void note_status(WGPUMapAsyncStatus status, WGPUStringView /*message*/, void* result,
                 void* /*unused*/) {
  *static_cast<std::optional<WGPUMapAsyncStatus>*>(result) = status;
}

/// wgpu-native aborts the process when submitting, polling or reading a mapping fails, so every
/// such call comes after a check. That leaves a GPU which is reset during such a call, or between
/// it and the check: wgpu-native has no way to wait that survives this.
class WebDevice final : public NativeDevice {
 public:
  WebDevice(WGPUAdapter adapter, const std::vector<WGPUFeatureName>& features,
            const WGPULimits* limits)
      : context_(adapter, features, limits), queue_(wgpuDeviceGetQueue(context_.device())) {
    begin_gathering();
  }

  std::unique_ptr<Buffer> allocate(std::uint64_t bytes, Memory memory) override {
    return std::make_unique<WebBuffer>(context_, bytes, usage_of(memory));
  }

  std::unique_ptr<Pipeline> compile(const Shader& shader) override {
    return compile_pipeline(context_, shader);
  }

  std::unique_ptr<Recording> record(std::span<const Dispatch> dispatches,
                                    const Buffer* timestamps) override {
    return std::make_unique<WebRecording>(context_, dispatches, timestamps);
  }

  [[nodiscard]] double seconds_per_tick() const override {
    return wgpuQueueGetTimestampPeriod(queue_.get()) * 1e-9;
  }

  /// A write to the queue takes effect before all commands of its submission. One that must follow
  /// some goes to a fresh part of the relay, and a command copies it from there.
  void upload(const Buffer& to, std::uint64_t offset, std::span<const std::byte> bytes) override {
    if (!has_commands_) {
      write_first(to, offset, bytes);
      return;
    }
    if (!relay_) relay_ = allocate(kMaxGatheredUpload, Memory::Device);
    write_first(*relay_, relayed_bytes_, bytes);
    copy({relay_.get(), relayed_bytes_, bytes.size()}, to, offset);
    relayed_bytes_ += bytes.size();
  }

  void copy(const BufferRange& from, const Buffer& to, std::uint64_t offset) override {
    has_commands_ = true;
    wgpuCommandEncoderCopyBufferToBuffer(encoder_.get(), WebBuffer::handle(*from.buffer),
                                         from.offset, WebBuffer::handle(to), offset, from.bytes);
    context_.check();
  }

  void run(const Recording& recording) override {
    has_commands_ = true;
    static_cast<const WebRecording&>(recording).encode(encoder_.get());
    context_.check();
  }

  void submit(std::uint64_t serial) override {
    const Owned<WGPUCommandBuffer, wgpuCommandBufferRelease> commands(
        wgpuCommandEncoderFinish(encoder_.get(), nullptr));
    begin_gathering();  // Its check covers the commands, and a new encoder reveals a lost device.
    WGPUCommandBuffer handle = commands.get();
    index_of(serial) = wgpuQueueSubmitForIndex(queue_.get(), 1, &handle);
    wgpuQueueOnSubmittedWorkDone(queue_.get(), {.mode = WGPUCallbackMode_AllowProcessEvents,
                                                .callback = count_finished,
                                                .userdata1 = &finished_});
  }

  std::uint64_t poll() override {
    context_.check();
    wgpuDevicePoll(context_.device(), /*wait=*/0, nullptr);
    return finished_;
  }

  void await(std::uint64_t serial) override {
    context_.check();
    wgpuDevicePoll(context_.device(), /*wait=*/1, &index_of(serial));
  }

  /// A buffer that no work uses is mapped by the next poll, which need not wait.
  void fetch(const Buffer& download, std::span<std::byte> bytes) override {
    WGPUBuffer buffer = WebBuffer::handle(download);
    map_status_.reset();
    wgpuBufferMapAsync(buffer, WGPUMapMode_Read, 0, bytes.size(),
                       {.mode = WGPUCallbackMode_AllowProcessEvents,
                        .callback = note_status,
                        .userdata1 = &map_status_});
    while (!map_status_) poll();
    context_.check();
    if (map_status_ != WGPUMapAsyncStatus_Success) fail_lost_device();
    std::memcpy(bytes.data(), wgpuBufferGetConstMappedRange(buffer, 0, bytes.size()), bytes.size());
    wgpuBufferUnmap(buffer);
    context_.check();
  }

  void drain() noexcept override {
    if (!context_.is_lost()) wgpuDevicePoll(context_.device(), /*wait=*/1, nullptr);
  }

  void lose() override { wgpuDeviceDestroy(context_.device()); }

 private:
  void begin_gathering() {
    encoder_.reset(wgpuDeviceCreateCommandEncoder(context_.device(), nullptr));
    has_commands_ = false;
    relayed_bytes_ = 0;
    context_.check();
  }

  void write_first(const Buffer& to, std::uint64_t offset, std::span<const std::byte> bytes) {
    wgpuQueueWriteBuffer(queue_.get(), WebBuffer::handle(to), offset, bytes.data(), bytes.size());
    context_.check();
  }

  WGPUSubmissionIndex& index_of(std::uint64_t serial) { return indices_[serial % indices_.size()]; }

  // Callbacks write to these two until the context is gone.
  std::uint64_t finished_ = 0;
  std::optional<WGPUMapAsyncStatus> map_status_;

  Context context_;
  Owned<WGPUQueue, wgpuQueueRelease> queue_;
  std::array<WGPUSubmissionIndex, kMaxInFlight + 1> indices_{};
  std::unique_ptr<Buffer> relay_;
  std::uint64_t relayed_bytes_ = 0;
  Encoder encoder_;
  bool has_commands_ = false;
};

}  // namespace

std::unique_ptr<NativeDevice> open_device(WGPUAdapter adapter,
                                          const std::vector<WGPUFeatureName>& features,
                                          const WGPULimits* limits) {
  return std::make_unique<WebDevice>(adapter, features, limits);
}

}  // namespace weft::gpu::webgpu
