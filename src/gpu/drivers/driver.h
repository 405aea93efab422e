#pragma once

#include <weft/device.h>
#include <weft/webgpu.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gpu/capabilities.h"

namespace weft::gpu {

/// Bindings start at multiples of this.
inline constexpr std::uint64_t kBindingAlignment = 256;

/// A compute shader in the driver's language, with the entry point `main`. Binding i of group 0
/// is a storage buffer.
struct Shader {
  std::string name;
  std::string source;
  std::vector<bool> writable;  ///< One per binding.
  /// Whether it relies on full subgroups of `Capabilities::subgroup_size`. Its workgroup is then a
  /// multiple of that.
  bool uses_subgroups = false;
  std::string variant{};  ///< Of a kernel that has several.
};

// A buffer, a pipeline or a recording may be dropped while started work uses it, but not after its
// driver. A recording must not run once one of its buffers or pipelines is dropped.

class Buffer {
 public:
  virtual ~Buffer() = default;
  /// Null unless the driver is `webgpu`.
  [[nodiscard]] virtual WGPUBufferImpl* webgpu_handle() const { return nullptr; }
};

class Pipeline {
 public:
  virtual ~Pipeline() = default;
  /// What the GPU's compiler tells of it, under its own names, if the driver was asked to keep
  /// that.
  [[nodiscard]] virtual std::map<std::string, std::uint64_t> statistics() const { return {}; }
};

class Recording {
 public:
  virtual ~Recording() = default;
};

/// Bytes on their way to the host. It may be dropped unread.
class Readback {
 public:
  virtual ~Readback() = default;
  /// Submits if need be, and waits for the work before the readback but for none after it.
  virtual void finish(std::span<std::byte> bytes) = 0;
};

struct BufferRange {
  const Buffer* buffer = nullptr;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

struct Dispatch {
  const Pipeline* pipeline = nullptr;
  std::vector<BufferRange> bindings;  ///< No buffer appears twice.
  std::array<std::uint32_t, 2> grid{1, 1};
};

/// One GPU through one API. Work takes effect in the order of the calls, and is gathered until
/// `submit`. Offsets and sizes are multiples of four. Failures are thrown as `Error`. Calls come
/// from one thread at a time, except that many threads may `compile` at once.
class Driver {
 public:
  virtual ~Driver() = default;

  [[nodiscard]] virtual const DeviceInfo& info() const = 0;
  [[nodiscard]] virtual const Capabilities& capabilities() const = 0;
  /// Fills in `objects` and `submissions`.
  [[nodiscard]] virtual DeviceStats stats() const = 0;

  [[nodiscard]] virtual std::unique_ptr<Buffer> allocate(std::uint64_t bytes) = 0;
  /// The same in the host's memory, of which `Capabilities::host_bytes` may be taken.
  [[nodiscard]] virtual std::unique_ptr<Buffer> allocate_on_host(std::uint64_t bytes) = 0;
  /// The first bytes of a buffer of the host, which only a guest has.
  [[nodiscard]] virtual std::unique_ptr<Buffer> borrow(WGPUBufferImpl* /*buffer*/,
                                                       std::uint64_t /*bytes*/) {
    return nullptr;
  }
  [[nodiscard]] virtual std::unique_ptr<Pipeline> compile(const Shader& shader) = 0;
  /// Each dispatch sees the writes of those before it.
  [[nodiscard]] virtual std::unique_ptr<Recording> record(std::span<const Dispatch> dispatches) = 0;

  virtual void write(const Buffer& buffer, std::uint64_t offset,
                     std::span<const std::byte> bytes) = 0;
  virtual void copy(const BufferRange& from, const Buffer& to, std::uint64_t offset) = 0;
  [[nodiscard]] virtual std::unique_ptr<Readback> read(const BufferRange& range) = 0;
  /// A recording may run again while earlier runs of it are in flight.
  virtual void run(const Recording& recording) = 0;
  /// Runs, waits, and returns the seconds that each dispatch took: by timestamps where there are
  /// any, else by the host's clock.
  [[nodiscard]] virtual std::vector<double> run_timed(const Recording& recording) = 0;

  /// Hands the gathered work, if any, to the GPU in one submission. It waits only if many earlier
  /// submissions are still in flight.
  virtual void submit() = 0;
  /// Submits, and waits for everything.
  virtual void wait() = 0;
};

}  // namespace weft::gpu
