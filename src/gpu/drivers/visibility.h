#pragma once

// A scheduler such as Slurm tells a job which GPUs are its own through the variables that CUDA and
// ROCm read. Graphics drivers ignore those, so Weft applies them itself.

#include <cstdint>
#include <string_view>
#include <vector>

#include "gpu/drivers/native.h"

namespace weft::gpu {

/// Removes the GPUs of `vendor` that `list` leaves out. Its entries are separated by commas. Each
/// is a number, which counts that vendor's GPUs in the order of the PCI bus, or "GPU-" and the
/// start of a UUID. As in CUDA, the list ends before the first entry that names no GPU.
void keep_listed(std::vector<Adapter>& adapters, std::uint32_t vendor, std::string_view list);

/// Applies each of those variables that is set.
void keep_visible(std::vector<Adapter>& adapters);

}  // namespace weft::gpu
