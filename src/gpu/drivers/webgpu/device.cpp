#include "gpu/drivers/webgpu/device.h"

#include <atomic>
#include <cstring>

#include "base/fail.h"
#include "gpu/drivers/webgpu/objects.h"

namespace weft::gpu::webgpu {
namespace {

using Encoder = Owned<WGPUCommandEncoder, wgpuCommandEncoderRelease>;

constexpr WGPUMapAsyncStatus kUnanswered = WGPUMapAsyncStatus_Force32;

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
  ++*static_cast<std::atomic<std::uint64_t>*>(finished);
}

void note_status(WGPUMapAsyncStatus status, WGPUStringView /*message*/, void* result,
                 void* /*unused*/) {
  *static_cast<std::atomic<WGPUMapAsyncStatus>*>(result) = status;
}

/// wgpu-native aborts the process when submitting, polling or reading a mapping fails, so every
/// such call comes after a check. That leaves a GPU which is reset during such a call, or between
/// it and the check: wgpu-native has no way to wait that survives this.
class WebDevice final : public NativeDevice {
 public:
  explicit WebDevice(std::unique_ptr<const Context> context)
      : context_(std::move(context)), queue_(wgpuDeviceGetQueue(context_->device())) {
    const Context::Watch watch(*context_);
    begin_gathering();
  }

  std::unique_ptr<Buffer> allocate(std::uint64_t bytes, Memory memory) override {
    const Context::Watch watch(*context_);
    return std::make_unique<WebBuffer>(*context_, bytes, usage_of(memory));
  }

  std::unique_ptr<Buffer> borrow(WGPUBuffer buffer, std::uint64_t bytes) override {
    constexpr WGPUBufferUsage kNeeded = WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc;
    require((wgpuBufferGetUsage(buffer) & kNeeded) == kNeeded,
            "A buffer that is shared with Weft needs the usages Storage and CopySrc.");
    require(wgpuBufferGetSize(buffer) >= bytes, "This tensor needs a buffer of ", bytes,
            " bytes, which is its size rounded up to 16, not one of ", wgpuBufferGetSize(buffer),
            '.');
    return std::make_unique<WebBuffer>(buffer);
  }

  std::unique_ptr<Pipeline> compile(const Shader& shader) override {
    const Context::Watch watch(*context_);
    return compile_pipeline(*context_, shader);
  }

  std::unique_ptr<Recording> record(std::span<const Dispatch> dispatches,
                                    const Buffer* timestamps) override {
    const Context::Watch watch(*context_);
    return std::make_unique<WebRecording>(*context_, dispatches, timestamps);
  }

  [[nodiscard]] double seconds_per_tick() const override {
    return wgpuQueueGetTimestampPeriod(queue_.get()) * 1e-9;
  }

  /// A write to the queue takes effect before all commands of its submission. One that must follow
  /// some goes to a fresh part of the relay, and a command copies it from there.
  void upload(const Buffer& to, std::uint64_t offset, std::span<const std::byte> bytes) override {
    const Context::Watch watch(*context_);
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
    const Context::Watch watch(*context_);
    has_commands_ = true;
    wgpuCommandEncoderCopyBufferToBuffer(encoder_.get(), from.buffer->webgpu_handle(), from.offset,
                                         to.webgpu_handle(), offset, from.bytes);
    context_->check();
  }

  void run(const Recording& recording) override {
    const Context::Watch watch(*context_);
    has_commands_ = true;
    static_cast<const WebRecording&>(recording).encode(encoder_.get());
    context_->check();
  }

  void submit(std::uint64_t serial) override {
    const Context::Watch watch(*context_);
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
    const Context::Watch watch(*context_);
    context_->check();
    wgpuDevicePoll(context_->device(), /*wait=*/0, nullptr);
    return finished_;
  }

  void await(std::uint64_t serial) override {
    const Context::Watch watch(*context_);
    context_->check();
    wgpuDevicePoll(context_->device(), /*wait=*/1, &index_of(serial));
  }

  /// A buffer that no work uses is mapped by the next poll, which need not wait.
  void fetch(const Buffer& download, std::span<std::byte> bytes) override {
    const Context::Watch watch(*context_);
    WGPUBuffer buffer = download.webgpu_handle();
    map_status_ = kUnanswered;
    wgpuBufferMapAsync(buffer, WGPUMapMode_Read, 0, bytes.size(),
                       {.mode = WGPUCallbackMode_AllowProcessEvents,
                        .callback = note_status,
                        .userdata1 = &map_status_});
    while (map_status_ == kUnanswered) poll();
    context_->check();
    if (map_status_ != WGPUMapAsyncStatus_Success) fail_lost_device();
    std::memcpy(bytes.data(), wgpuBufferGetConstMappedRange(buffer, 0, bytes.size()), bytes.size());
    wgpuBufferUnmap(buffer);
    context_->check();
  }

  void drain() noexcept override {
    if (!context_->is_lost()) wgpuDevicePoll(context_->device(), /*wait=*/1, nullptr);
  }

  void lose() override { wgpuDeviceDestroy(context_->device()); }

 private:
  void begin_gathering() {
    encoder_.reset(wgpuDeviceCreateCommandEncoder(context_->device(), nullptr));
    has_commands_ = false;
    relayed_bytes_ = 0;
    context_->check();
  }

  void write_first(const Buffer& to, std::uint64_t offset, std::span<const std::byte> bytes) {
    wgpuQueueWriteBuffer(queue_.get(), to.webgpu_handle(), offset, bytes.data(), bytes.size());
    context_->check();
  }

  WGPUSubmissionIndex& index_of(std::uint64_t serial) { return indices_[serial % indices_.size()]; }

  // Callbacks write to these two until the context is gone, on any thread that polls.
  std::atomic<std::uint64_t> finished_ = 0;
  std::atomic<WGPUMapAsyncStatus> map_status_ = kUnanswered;

  std::unique_ptr<const Context> context_;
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
  return std::make_unique<WebDevice>(std::make_unique<Context>(adapter, features, limits));
}

std::unique_ptr<NativeDevice> join_device(WGPUDevice host) {
  return std::make_unique<WebDevice>(std::make_unique<Context>(host));
}

}  // namespace weft::gpu::webgpu
