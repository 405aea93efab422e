#pragma once

#include <memory>
#include <optional>
#include <string>

#include "gpu/drivers/driver.h"
#include "gpu/kernels/method.h"
#include "gpu/tuning_store.h"
#include "runtime/backend.h"

namespace weft::gpu {

struct BackendOptions {
  /// What kernels may use: the driver's capabilities, or fewer.
  Capabilities capabilities;
  TuningStore tuning{};
  /// Where every generated shader is written; empty writes none.
  std::string dump_folder{};
  /// Smaller problems take their first variant untimed. By default that is all on a software GPU.
  std::optional<double> least_tuned_work{};
  /// If set, every problem that this method can solve is solved by it.
  std::optional<Method> method{};
  /// For a driver that runs nothing: its claims are trusted, and variants are compiled but not
  /// timed.
  bool only_compiles = false;
};

[[nodiscard]] std::unique_ptr<runtime::Backend> make_backend(std::unique_ptr<Driver> driver,
                                                             const BackendOptions& options);

// For a backend whose driver is a guest.

/// The host's buffer as the memory of a tensor with this many bytes.
[[nodiscard]] std::unique_ptr<runtime::Buffer> borrow_buffer(runtime::Backend& backend,
                                                             WGPUBufferImpl* buffer,
                                                             std::uint64_t bytes);
/// The reverse. Throws if the memory is more than one buffer.
[[nodiscard]] WGPUBufferImpl* lend_buffer(const runtime::Buffer& buffer);

}  // namespace weft::gpu
