#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "gpu/drivers/download_pool.h"
#include "gpu/drivers/driver.h"
#include "gpu/drivers/native.h"
#include "gpu/drivers/submissions.h"
#include "gpu/drivers/tally.h"

namespace weft::gpu {

/// All of a driver that does not depend on the API: the checks of arguments, the lifetimes of
/// objects, and transfers in chunks.
class QueuedDriver final : public Driver {
 public:
  QueuedDriver(DeviceInfo info, Capabilities capabilities, std::unique_ptr<NativeDevice> device,
               bool drops_work_silently = false);

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }
  [[nodiscard]] const Capabilities& capabilities() const override { return capabilities_; }
  [[nodiscard]] DeviceStats stats() const override;

  [[nodiscard]] std::unique_ptr<Buffer> allocate(std::uint64_t bytes) override;
  [[nodiscard]] std::unique_ptr<Buffer> allocate_on_host(std::uint64_t bytes) override;
  [[nodiscard]] std::unique_ptr<Buffer> borrow(WGPUBufferImpl* buffer,
                                               std::uint64_t bytes) override;
  [[nodiscard]] std::unique_ptr<Pipeline> compile(const Shader& shader) override;
  [[nodiscard]] std::unique_ptr<Recording> record(std::span<const Dispatch> dispatches) override;

  void write(const Buffer& buffer, std::uint64_t offset, std::span<const std::byte> bytes) override;
  void copy(const BufferRange& from, const Buffer& to, std::uint64_t offset) override;
  [[nodiscard]] std::unique_ptr<Readback> read(const BufferRange& range) override;
  void run(const Recording& recording) override;
  [[nodiscard]] std::vector<double> run_timed(const Recording& recording) override;

  void submit() override;
  void wait() override;

  /// Loses the device, as a reset of the GPU would. Tests have no other way to cause that.
  void lose_device() { device_->lose(); }

 private:
  class ChunkedReadback;
  struct Closer {
    void operator()(NativeDevice* device) const;
  };

  [[nodiscard]] std::unique_ptr<Buffer> allocate_in(Memory memory, std::uint64_t bytes);
  [[nodiscard]] std::unique_ptr<Readback> read_unchecked(const BufferRange& range);
  [[nodiscard]] std::shared_ptr<Buffer> allocate_native(std::uint64_t bytes, Memory memory);
  void run_native(const std::shared_ptr<Recording>& recording);
  [[nodiscard]] std::vector<double> time_on_device(std::span<const Dispatch> dispatches);
  [[nodiscard]] double time_on_host(const Dispatch& dispatch);

  DeviceInfo info_;
  Capabilities capabilities_;
  std::unique_ptr<NativeDevice, Closer> device_;
  DownloadPool downloads_;
  std::atomic<std::uint64_t> objects_ = 0;
  std::optional<Tally> tally_;
  Submissions submissions_;  // Last: its destructor waits for the GPU.
};

}  // namespace weft::gpu
