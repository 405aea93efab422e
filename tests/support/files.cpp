#include "support/files.h"

#ifndef _WIN32
#include <sys/resource.h>
#endif

#include <csignal>
#include <fstream>
#include <random>
#include <stdexcept>

namespace weft::test {
namespace {

void set_variable(const std::string& name, const std::optional<std::string>& value) {
#ifdef _WIN32
  _wputenv_s(Path(name).c_str(), Path(value.value_or("")).c_str());
#else
  value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
#endif
}

}  // namespace

Path data_path(std::string_view name) {
  const char* folder = std::getenv("WEFT_TEST_DATA");
  if (!folder) throw std::logic_error("Begin this test with WEFT_NEEDS_TEST_DATA().");
  return Path(folder) / name;
}

TempFolder::TempFolder() {
  do {
    path_ = std::filesystem::temp_directory_path() /
            ("weft-test-" + std::to_string(std::random_device()()));
  } while (!std::filesystem::create_directory(path_));
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Path TempFolder::write(std::string_view name, std::string_view contents) const {
  Path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << contents;
  return file;
}

ScopedVariable::ScopedVariable(std::string name, const std::optional<std::string>& value)
    : name_(std::move(name)) {
  if (const char* before = std::getenv(name_.c_str())) before_ = before;
  set_variable(name_, value);
}

ScopedVariable::~ScopedVariable() { set_variable(name_, before_); }

#ifdef _WIN32

FullDisk::FullDisk(std::uint64_t /*bytes*/) { throw std::logic_error("This needs POSIX."); }
FullDisk::~FullDisk() = default;

#else

namespace {

std::uint64_t exchange_file_size_limit(std::uint64_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const std::uint64_t before = limit.rlim_cur;
  limit.rlim_cur = bytes;
  setrlimit(RLIMIT_FSIZE, &limit);
  return before;
}

}  // namespace

FullDisk::FullDisk(std::uint64_t bytes)
    : limit_before_(exchange_file_size_limit(bytes)),
      handler_before_(std::signal(SIGXFSZ, SIG_IGN)) {}

FullDisk::~FullDisk() {
  exchange_file_size_limit(limit_before_);
  std::signal(SIGXFSZ, handler_before_);
}

#endif

}  // namespace weft::test
