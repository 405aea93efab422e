// Rust's library, and so wgpu, draws random bytes from bcryptprimitives.dll, which Wine 8 lacks.

#include <cstddef>

// NOLINTBEGIN(readability-identifier-naming): Windows has named these.
extern "C" unsigned char SystemFunction036(void* bytes, unsigned long count);  // RtlGenRandom

extern "C" __declspec(dllexport) int ProcessPrng(void* bytes, std::size_t count) {
  return SystemFunction036(bytes, static_cast<unsigned long>(count));
}
// NOLINTEND(readability-identifier-naming)
