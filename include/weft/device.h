#pragma once

#include <weft/detail/handle.h>
#include <weft/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weft {

namespace graph {
class Context;
struct Access;
}  // namespace graph

/// The sorts of device. A software GPU is a driver that runs shaders on the CPU.
enum class DeviceKind : std::uint8_t { Cpu, DiscreteGpu, IntegratedGpu, SoftwareGpu };

/// What a device is, and what it can do.
struct DeviceInfo {
  std::string id;                               ///< What `Device::open` takes, such as "webgpu:0".
  std::string name;                             ///< The maker's name for it.
  std::string driver;                           ///< "cpu", "webgpu" or "vulkan".
  DeviceKind kind = DeviceKind::Cpu;            ///< CPU or GPU, and which sort.
  std::vector<std::string> features;            ///< The optional ones that it has, such as "f64".
  std::map<std::string, std::uint64_t> limits;  ///< By name; they differ among drivers.
  /// Such as "0000:65:00.0", where the driver tells. Two entries with one address are one GPU.
  std::string pci_address{};
};

/// The settings of `Device::open`.
struct DeviceOptions {
  int threads = 0;                  ///< CPU threads; 0 takes one per core.
  std::uint64_t memory_budget = 0;  ///< Bytes that tensors may take; 0 sets no budget.
  std::string cache_folder{};       ///< Keeps pipelines and tuning; empty takes the user's cache.
  /// If set, tensors for which a GPU or its budget has no room go to the host's memory, where the
  /// GPU reads them many times more slowly. It is called when the first does, and must not use the
  /// device. A program's temporaries always stay on the GPU.
  std::function<void()> on_overflow{};
};

/// A device's counters, since it was opened.
struct DeviceStats {
  std::uint64_t bytes = 0;           ///< Memory held now.
  std::uint64_t peak_bytes = 0;      ///< The most that was ever held.
  std::uint64_t objects = 0;         ///< Buffers, pipelines and recordings created so far.
  std::uint64_t dispatches = 0;      ///< Kernels run so far.
  std::uint64_t submissions = 0;     ///< Batches of work handed to a GPU so far.
  std::uint64_t overflow_bytes = 0;  ///< Held in the host's memory now, beside `bytes`.
};

/// The totals of all calls of one kernel while profiling.
struct KernelProfile {
  std::string name;         ///< The kernel's. It may change between versions.
  std::uint64_t calls = 0;  ///< How often it ran.
  double seconds = 0;       ///< On the device.
  double flops = 0;         ///< Floating-point operations, not per second.
  double bytes = 0;         ///< Read and written.
};

/// A handle to the CPU or to one GPU. Copies share the device, which any thread may use.
class WEFT_API Device {
 public:
  /// Opens "auto", "cpu", "webgpu[:N]" or "vulkan[:N]". "auto" takes a discrete GPU, else an
  /// integrated one if it is faster than the CPU, else the CPU. A software GPU is used only when
  /// its driver is named and there is no real one. GPUs that CUDA_VISIBLE_DEVICES,
  /// ROCR_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES leave out are hidden.
  ///
  /// A device that is open already with the same options is returned again, so that the tensors of
  /// both opens can meet. Options with an `on_overflow` always open it anew.
  [[nodiscard]] static Device open(std::string_view name = "auto",
                                   const DeviceOptions& options = {});
  /// Every device that `open` can give.
  [[nodiscard]] static std::vector<DeviceInfo> list();

  /// What this device is.
  [[nodiscard]] const DeviceInfo& info() const;
  /// Its counters as they stand.
  [[nodiscard]] DeviceStats stats() const;
  /// The bytes that tensors may take on the device: the budget, else its free memory less a margin,
  /// else 0 where the driver does not tell.
  [[nodiscard]] std::uint64_t memory_limit() const;
  /// The bytes that they may take beyond that; see `DeviceOptions::on_overflow`.
  [[nodiscard]] std::uint64_t overflow_limit() const;
  /// `Mixed` on a device with matrix units, else `F32`.
  [[nodiscard]] Precision fastest_precision() const;

  /// Waits for all work that has been started.
  void synchronize() const;

  /// Times every kernel from now on, which slows the device down.
  void start_profile() const;
  /// Ends profiling, and returns the kernels with the slowest first.
  [[nodiscard]] std::vector<KernelProfile> stop_profile() const;

  /// The kernel variants chosen by timing so far. Variants sum in different orders, so a run that
  /// must repeat to the bit saves this text and passes it to `pin_tuning` before it computes.
  [[nodiscard]] std::string tuning() const;
  /// Takes the variants in `choices`, which `tuning` gave, in place of timing them.
  void pin_tuning(std::string_view choices) const;

  /// Whether both are one device with the same options. Only then can their tensors meet in an op.
  bool operator==(const Device&) const = default;

 private:
  friend struct graph::Access;
  explicit Device(std::shared_ptr<graph::Context> context) : context_(std::move(context)) {}

  detail::Handle<graph::Context> context_;
};

}  // namespace weft
