#include "gpu/drivers/vulkan/device.h"

#include <algorithm>
#include <optional>

#include "base/arithmetic.h"
#include "gpu/drivers/vulkan/buffer.h"
#include "gpu/drivers/vulkan/glsl.h"
#include "gpu/drivers/vulkan/pipeline.h"
#include "gpu/drivers/vulkan/pipeline_cache.h"
#include "gpu/drivers/vulkan/queue.h"
#include "gpu/drivers/vulkan/recording.h"

namespace weft::gpu::vulkan {
namespace {

class VulkanDevice final : public NativeDevice {
 public:
  VulkanDevice(const PhysicalDevice& physical, const DriverOptions& options)
      : context_(physical, options),
        allocator_(context_),
        cache_(context_, options.cache_folder),
        queue_(context_) {}

  std::unique_ptr<Buffer> allocate(std::uint64_t bytes, Memory memory) override {
    HostAccess access = HostAccess::None;
    if (memory == Memory::Download) access = HostAccess::Read;
    if (memory == Memory::Host) access = HostAccess::Holds;
    return std::make_unique<VulkanBuffer>(allocator_, bytes, access);
  }

  std::unique_ptr<Pipeline> compile(const Shader& shader) override {
    auto pipeline = std::make_unique<VulkanPipeline>(context_, cache_.handle(), shader);
    cache_.note_compilation();
    return pipeline;
  }

  std::unique_ptr<Recording> record(std::span<const Dispatch> dispatches,
                                    const Buffer* timestamps) override {
    return std::make_unique<VulkanRecording>(context_, dispatches, timestamps);
  }

  [[nodiscard]] double seconds_per_tick() const override {
    return context_.physical().properties().limits.timestampPeriod * 1e-9;
  }

  /// The ring is as large as all pending uploads may be, so its head never reaches one of them.
  void upload(const Buffer& to, std::uint64_t offset, std::span<const std::byte> bytes) override {
    if (!ring_) ring_.emplace(allocator_, kMaxPendingUpload, HostAccess::Write);
    while (!bytes.empty()) {
      const std::uint64_t size = std::min<std::uint64_t>(bytes.size(), kMaxPendingUpload - head_);
      ring_->write(head_, bytes.first(size));
      queue_.copy({&*ring_, head_, size}, to, offset);
      head_ = round_up(head_ + size, kBindingAlignment) % kMaxPendingUpload;
      offset += size;
      bytes = bytes.subspan(size);
    }
  }

  void copy(const BufferRange& from, const Buffer& to, std::uint64_t offset) override {
    queue_.copy(from, to, offset);
  }

  void run(const Recording& recording) override {
    queue_.run(static_cast<const VulkanRecording&>(recording).commands());
  }

  void submit(std::uint64_t /*serial*/) override {
    queue_.submit();
    cache_.save_if_settled();
  }

  std::uint64_t poll() override { return queue_.poll(); }
  void await(std::uint64_t serial) override { queue_.await(serial); }

  void fetch(const Buffer& download, std::span<std::byte> bytes) override {
    VulkanBuffer::of(download).read(bytes);
  }

  void throw_findings() override { context_.physical().instance().throw_findings(); }
  void drain() noexcept override { context_.vk().vkDeviceWaitIdle(context_.device()); }
  void lose() override { context_.lose(); }

 private:
  Context context_;
  Allocator allocator_;
  PipelineCache cache_;
  std::optional<VulkanBuffer> ring_;
  std::uint64_t head_ = 0;
  Queue queue_;
};

}  // namespace

std::unique_ptr<NativeDevice> open_device(const PhysicalDevice& physical,
                                          const DriverOptions& options) {
  prepare_glsl(VK_API_VERSION_MINOR(physical.version()));
  return std::make_unique<VulkanDevice>(physical, options);
}

}  // namespace weft::gpu::vulkan
