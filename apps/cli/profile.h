#pragma once

#include <weft/device.h>

#include <string>
#include <vector>

#include "formats/json.h"

namespace weft::cli {

/// Each kernel's time, share, calls, bytes and rates, and their total.
[[nodiscard]] std::string profile_table(const std::vector<KernelProfile>& kernels);
[[nodiscard]] Json profile_json(const std::vector<KernelProfile>& kernels);

}  // namespace weft::cli
