#include "base/platform/system.h"

#ifdef __linux__
#include <sched.h>
#include <sys/auxv.h>
#endif
#ifdef __APPLE__
#include <mach-o/dyld.h>
#include <pthread/qos.h>
#include <sys/sysctl.h>
#endif

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <thread>

namespace weft::platform {

#ifdef __APPLE__
namespace {

/// 0 if the system does not know the name.
int system_number(const char* name) {
  int value = 0;
  std::size_t size = sizeof value;
  return ::sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

}  // namespace
#endif

int allowed_cores() {
#ifdef __APPLE__
  if (const int fastest = system_number("hw.perflevel0.logicalcpu"); fastest > 0) return fastest;
#endif
#ifdef __linux__
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

void prefer_performance_cores() {
#ifdef __APPLE__
  // macOS pins no thread to a core. It places each by the class of its work.
  ::pthread_set_qos_class_self_np(QOS_CLASS_USER_INITIATED, 0);
#endif
}

bool can_start_threads() {
#if defined(__EMSCRIPTEN__) && !defined(__EMSCRIPTEN_PTHREADS__)
  return false;
#else
  return true;
#endif
}

bool has_byte_dot_products() {
#if defined(__APPLE__)
  return system_number("hw.optional.arm.FEAT_DotProd") != 0;
#elif defined(__linux__) && defined(__aarch64__)
  return (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::string program_file() {
#ifdef __APPLE__
  std::array<char, 4096> file{};
  std::uint32_t size = file.size();
  const char* link = ::_NSGetExecutablePath(file.data(), &size) == 0 ? file.data() : "";
#else
  const char* link = "/proc/self/exe";
#endif
  std::error_code unknown;
  return std::filesystem::canonical(link, unknown).string();
}

std::string home_folder() { return variable("HOME"); }

std::tm local_time(std::time_t time) {
  std::tm parts{};
  ::localtime_r(&time, &parts);
  return parts;
}

}  // namespace weft::platform
