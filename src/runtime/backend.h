#pragma once

#include <weft/device.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/task.h"

namespace weft::runtime {

/// Device memory. It may be dropped while started work still uses it.
class Buffer {
 public:
  virtual ~Buffer() = default;
};

/// One dispatch, as lowering leaves it. It is tied to slots, and not yet to buffers.
struct Kernel {
  virtual ~Kernel() = default;

  std::string name;                   ///< With its shape, as a profile shows it.
  double flops = 0;                   ///< Useful arithmetic.
  double bytes = 0;                   ///< The least memory traffic.
  std::vector<compiler::Slot> slots;  ///< All that it reads or writes.
};

using Kernels = std::vector<std::shared_ptr<const Kernel>>;

/// Kernels tied to buffers, ready to run any number of times. It keeps neither alive for the
/// caller's purposes, and must not run once one of them is dropped.
class Executable {
 public:
  virtual ~Executable() = default;
};

/// Bytes on their way to the host. It may be dropped unread.
class Download {
 public:
  virtual ~Download() = default;
  /// Waits for the work started before the download, and for none started after it. Called once.
  virtual void finish(std::span<std::byte> bytes) = 0;
};

/// A kind of processor. Its work takes effect in the order of the calls. The runtime holds a lock
/// around every call, those on its buffers, executables and downloads included.
class Backend : public compiler::Target {
 public:
  [[nodiscard]] virtual const DeviceInfo& info() const = 0;
  /// The device's memory, or 0 if it is unknown.
  [[nodiscard]] virtual std::uint64_t memory_bytes() const = 0;
  [[nodiscard]] virtual bool supports(DType dtype) const = 0;
  [[nodiscard]] virtual Precision fastest_precision() const = 0;
  /// Fills in `objects` and `submissions`; the runtime counts the rest.
  [[nodiscard]] virtual DeviceStats stats() const = 0;

  /// Memory of undefined content. A buffer may serve a slot that is smaller than it.
  [[nodiscard]] virtual std::unique_ptr<Buffer> allocate(std::uint64_t bytes) = 0;
  /// The host's memory that kernels can use beside the device's, and a buffer there.
  [[nodiscard]] virtual std::uint64_t overflow_bytes() const { return 0; }
  [[nodiscard]] virtual std::unique_ptr<Buffer> allocate_overflow(std::uint64_t bytes) {
    return allocate(bytes);
  }
  /// These three work on the first bytes of a buffer, in any number.
  virtual void write(Buffer& buffer, std::span<const std::byte> bytes) = 0;
  virtual void copy(const Buffer& from, Buffer& to, std::uint64_t bytes) = 0;
  [[nodiscard]] virtual std::unique_ptr<Download> download(const Buffer& buffer,
                                                           std::uint64_t bytes) = 0;

  /// Shows all tasks of a program that is going to run, before they are lowered, so that the
  /// variants of their kernels can be built together and timed, in at most `room` bytes.
  virtual void prepare(const std::vector<compiler::Task>& /*tasks*/,
                       const compiler::Slots& /*slots*/, std::uint64_t /*room*/) {}
  /// The kernels that carry out `task`. Lowering is cheap; pipelines are built by `bind`.
  [[nodiscard]] virtual Kernels lower(const compiler::Task& task, compiler::Slots& slots) = 0;
  /// `buffers` is indexed by slot. Slots that one kernel uses never share a buffer.
  [[nodiscard]] virtual std::unique_ptr<Executable> bind(const Kernels& kernels,
                                                         std::span<Buffer* const> buffers) = 0;
  virtual void run(const Executable& executable) = 0;
  /// Runs, waits, and returns the seconds that each kernel took.
  [[nodiscard]] virtual std::vector<double> run_timed(const Executable& executable) = 0;

  /// Starts all work asked for so far, without waiting for it.
  virtual void submit() = 0;
  /// Starts it and waits for it.
  virtual void wait() = 0;

  /// See `Device::tuning`.
  [[nodiscard]] virtual std::string tuning() const { return {}; }
  virtual void pin_tuning(std::string_view /*choices*/) {}
};

}  // namespace weft::runtime
