#pragma once

#include <cstddef>
#include <cstdint>

// Memory on pages of 2 MiB, where the system offers them. With small pages, streaming a model's
// weights misses the TLB every 4 KiB, and a block that should fill the second cache evenly does
// not.

namespace weft::cpu {

/// Uninitialised memory that starts on a cache line, or null if the system has none.
[[nodiscard]] std::byte* allocate_pages(std::uint64_t bytes);
/// `bytes` is what was asked for.
void free_pages(std::byte* data, std::uint64_t bytes);

}  // namespace weft::cpu
