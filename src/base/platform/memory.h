#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::platform {

/// The memory that this process may use, or 0 if it is unknown.
[[nodiscard]] std::uint64_t memory_bytes();

/// Uninitialised memory, or null if the system has none. `alignment` is a power of two, from 8.
[[nodiscard]] std::byte* allocate_aligned(std::size_t bytes, std::size_t alignment);
void free_aligned(std::byte* data);

/// Whether `ask_for_huge_pages` can have any effect.
[[nodiscard]] bool has_huge_pages();
void ask_for_huge_pages(std::byte* data, std::size_t bytes);

}  // namespace weft::platform
