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

}  // namespace weft::gpu
