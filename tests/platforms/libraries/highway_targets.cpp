// The few functions of Highway that are not in its headers. Its packages for Windows are built by
// MSVC, whose C++ MinGW cannot link, and Debian's source of it is too old.

#include <cpuid.h>
#include <hwy/targets.h>
#include <hwy/timer.h>

#include <array>
#include <cstdint>
#include <cstring>

namespace hwy {
namespace {

std::int64_t targets_of_test = 0;

}  // namespace

ChosenTarget& GetChosenTarget() {
  static ChosenTarget chosen;
  return chosen;
}

std::int64_t SupportedTargets() {
  if (targets_of_test != 0) return targets_of_test;
  std::int64_t targets = HWY_SSE2;
  if (__builtin_cpu_supports("x86-64-v3")) targets |= HWY_AVX2;
  if (__builtin_cpu_supports("x86-64-v4")) targets |= HWY_AVX3;
  // Every processor with these two has the rest of what Highway asks of this target.
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512vbmi2")) {
    targets |= HWY_AVX3_DL;
  }
  return targets;
}

void SetSupportedTargetsForTest(std::int64_t targets) {
  targets_of_test = targets;
  GetChosenTarget().DeInit();
}

bool platform::GetCpuString(char* cpu100) {
  constexpr unsigned kFirstLeafOfName = 0x80000002;
  std::array<unsigned, 13> name{};
  for (unsigned i = 0; i < 3; ++i) {
    unsigned* part = &name[4 * i];
    __get_cpuid(kFirstLeafOfName + i, part, part + 1, part + 2, part + 3);
  }
  std::memcpy(cpu100, name.data(), sizeof name);
  return true;
}

}  // namespace hwy
