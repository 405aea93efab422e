#include "base/platform/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

namespace weft::platform {

std::uint64_t memory_bytes() {
  const std::int64_t pages = std::max(0L, ::sysconf(_SC_PHYS_PAGES));
  const auto physical = static_cast<std::uint64_t>(pages * ::sysconf(_SC_PAGESIZE));
  std::uint64_t container = 0;  // Only Linux has the file.
  std::ifstream("/sys/fs/cgroup/memory.max") >> container;
  return container == 0 ? physical : std::min(physical, container);
}

std::byte* allocate_aligned(std::size_t bytes, std::size_t alignment) {
  void* memory = nullptr;
  if (::posix_memalign(&memory, alignment, bytes) != 0) return nullptr;
  return static_cast<std::byte*>(memory);
}

void free_aligned(std::byte* data) { std::free(data); }

#ifdef __linux__
bool has_huge_pages() { return true; }
void ask_for_huge_pages(std::byte* data, std::size_t bytes) {
  ::madvise(data, bytes, MADV_HUGEPAGE);
}
#else
bool has_huge_pages() { return false; }
void ask_for_huge_pages(std::byte* /*data*/, std::size_t /*bytes*/) {}
#endif

}  // namespace weft::platform
