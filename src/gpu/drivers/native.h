#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>

#include "gpu/drivers/drivers.h"

namespace weft::gpu {

// What `QueuedDriver` promises to a `NativeDevice`.

/// Submissions that are unfinished while the next is being gathered.
inline constexpr std::uint64_t kMaxInFlight = 32;
/// Uploaded bytes in one submission, each upload rounded up to `kBindingAlignment`.
inline constexpr std::uint64_t kMaxGatheredUpload = 16U << 20U;
/// The same over the unfinished submissions and the one being gathered.
inline constexpr std::uint64_t kMaxPendingUpload = 2 * kMaxGatheredUpload;
/// Metal hangs beyond 1,364 passes in one encoder. A recording that takes timestamps needs a pass
/// for each dispatch, and any other recording or copy needs one.
inline constexpr std::size_t kMaxTimedDispatches = 512;
inline constexpr std::size_t kMaxGatheredPasses = 768;

enum class Memory : std::uint8_t {
  Device,      ///< For shaders and copies.
  Host,        ///< The same, but in the host's memory.
  Download,    ///< Copied to, then fetched by the host.
  Timestamps,  ///< Filled by a timed recording, then copied from.
};

/// The part of a driver that differs between APIs. `QueuedDriver` checks every argument, keeps each
/// object alive while work uses it, and paces the host. Objects may be destroyed on any thread.
class NativeDevice {
 public:
  virtual ~NativeDevice() = default;

  [[nodiscard]] virtual std::unique_ptr<Buffer> allocate(std::uint64_t bytes, Memory memory) = 0;
  /// As `Driver::borrow`.
  [[nodiscard]] virtual std::unique_ptr<Buffer> borrow(WGPUBufferImpl* /*buffer*/,
                                                       std::uint64_t /*bytes*/) {
    return nullptr;
  }
  /// Many threads may call it at once.
  [[nodiscard]] virtual std::unique_ptr<Pipeline> compile(const Shader& shader) = 0;
  /// `timestamps`, unless null, receives two 64-bit ticks per dispatch: its start and its end.
  [[nodiscard]] virtual std::unique_ptr<Recording> record(std::span<const Dispatch> dispatches,
                                                          const Buffer* timestamps) = 0;
  [[nodiscard]] virtual double seconds_per_tick() const = 0;

  // These gather work, which takes effect in order.
  virtual void upload(const Buffer& to, std::uint64_t offset, std::span<const std::byte> bytes) = 0;
  virtual void copy(const BufferRange& from, const Buffer& to, std::uint64_t offset) = 0;
  virtual void run(const Recording& recording) = 0;

  /// Starts the gathered work. Submissions are numbered from 1.
  virtual void submit(std::uint64_t serial) = 0;
  /// The last submission known to be finished. It does not wait.
  [[nodiscard]] virtual std::uint64_t poll() = 0;
  virtual void await(std::uint64_t serial) = 0;
  /// Reads the start of a download buffer that no unfinished work uses.
  virtual void fetch(const Buffer& download, std::span<std::byte> bytes) = 0;

  /// Throws what a validation layer has reported since the last call.
  virtual void throw_findings() {}
  /// Waits until objects are safe to destroy, even if the device has failed.
  virtual void drain() noexcept = 0;
  /// Makes the API behave from now on as it does when the GPU is reset.
  virtual void lose() = 0;
};

/// PCI's numbers for these makers.
inline constexpr std::uint32_t kNvidia = 0x10DE;
inline constexpr std::uint32_t kAmd = 0x1002;
inline constexpr std::uint32_t kIntel = 0x8086;
inline constexpr std::uint32_t kLavapipe = 0x10005;

/// `Capabilities::registers` of a maker's GPUs, which no API tells. AMD's have 256, but hold the
/// operands of a tile twice. Intel's have 128, but spend one on the address of each unrolled load.
[[nodiscard]] constexpr int registers_of(std::uint32_t vendor) {
  if (vendor == kNvidia || vendor == kLavapipe) return kAmpleRegisters;
  if (vendor == kAmd) return 208;
  return vendor == kIntel ? 96 : Capabilities().registers;
}

/// A GPU as one API offers it.
struct Adapter {
  std::string name;
  DeviceKind kind = DeviceKind::DiscreteGpu;
  Capabilities capabilities;
  std::function<std::unique_ptr<NativeDevice>(const DriverOptions&)> open;
  std::uint32_t vendor = 0;
  // These are empty where the API does not tell.
  std::string pci_address{};  ///< As in `DeviceInfo`.
  std::string uuid{};         ///< In 32 hexadecimal digits.
  /// Whether work can fail to run with no error, as it does on Metal when memory runs out.
  bool drops_work_silently = false;
};

/// Held to list, open and close devices, since some drivers hang when threads do that at once.
[[nodiscard]] std::recursive_mutex& opening_mutex();

/// Lowers the limits that WebGPU reports on Metal to those that hold.
void keep_within_metal(Capabilities& capabilities);

/// APIs report "no limit" as the largest unsigned number.
[[nodiscard]] int clamp_to_int(std::uint32_t limit);

[[noreturn]] void fail_lost_device();
[[noreturn]] void fail_out_of_memory();
[[noreturn]] void fail_shader(const Shader& shader, std::string_view compiler_message);

}  // namespace weft::gpu
