#include "base/platform/system.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "base/platform/windows/win32.h"

namespace weft::platform {

int allowed_cores() {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  // A mask holds at most 64 cores, so it counts only if it leaves some out.
  if (::GetProcessAffinityMask(::GetCurrentProcess(), &allowed, &all) && allowed != all) {
    return std::max(1, std::popcount(allowed));
  }
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

void prefer_performance_cores() {}

bool can_start_threads() { return true; }

bool has_byte_dot_products() {
  constexpr DWORD kArmDotProducts = 43;  // Not every SDK names it.
  return ::IsProcessorFeaturePresent(kArmDotProducts) != 0;
}

// By way of a path, the value gets the encoding in which this C++ library takes paths.
std::string variable(const char* name) {
  const wchar_t* value = ::_wgetenv(to_utf16(name).c_str());
  return value ? std::filesystem::path(value).string() : "";
}

std::string home_folder() { return variable("USERPROFILE"); }

std::string program_file() {
  constexpr DWORD kLongestPath = 32768;
  std::wstring file(kLongestPath, L'\0');
  file.resize(::GetModuleFileNameW(nullptr, file.data(), kLongestPath));
  return std::filesystem::path(file).string();
}

std::tm local_time(std::time_t time) {
  std::tm parts{};
  ::localtime_s(&parts, &time);
  return parts;
}

}  // namespace weft::platform
