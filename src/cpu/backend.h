#pragma once

#include <memory>

#include "runtime/backend.h"

namespace weft::cpu {

/// The CPU, on `threads` threads, or on one per core if that is 0.
[[nodiscard]] std::unique_ptr<runtime::Backend> make_backend(int threads);

[[nodiscard]] DeviceInfo describe_cpu();

}  // namespace weft::cpu
