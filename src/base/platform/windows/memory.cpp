#include "base/platform/memory.h"

#include <malloc.h>

#include "base/platform/windows/win32.h"

namespace weft::platform {

std::uint64_t memory_bytes() {
  MEMORYSTATUSEX status{.dwLength = sizeof status};
  return ::GlobalMemoryStatusEx(&status) ? status.ullTotalPhys : 0;
}

std::byte* allocate_aligned(std::size_t bytes, std::size_t alignment) {
  return static_cast<std::byte*>(::_aligned_malloc(bytes, alignment));
}

void free_aligned(std::byte* data) { ::_aligned_free(data); }

// Large pages need a privilege that users do not have.
bool has_huge_pages() { return false; }
void ask_for_huge_pages(std::byte* /*data*/, std::size_t /*bytes*/) {}

}  // namespace weft::platform
