#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"

/// Skips the test unless WEFT_TEST_DATA names the folder of public test data.
#define WEFT_NEEDS_TEST_DATA() \
  if (!std::getenv("WEFT_TEST_DATA")) GTEST_SKIP() << "WEFT_TEST_DATA is not set"

/// Skips a test of what Windows does not have, or does not let every user have.
#ifdef _WIN32
#define WEFT_NEEDS_POSIX(what) GTEST_SKIP() << "Windows has no " << (what)
#else
#define WEFT_NEEDS_POSIX(what) static_cast<void>(what)
#endif

namespace weft::test {

/// A path in the public test data, such as "text/tinyshakespeare.txt".
[[nodiscard]] Path data_path(std::string_view name);

/// A new, empty folder, removed with this object.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] Path operator/(std::string_view name) const { return path_ / name; }

  /// Writes a file, and the folders above it.
  Path write(std::string_view name, std::string_view contents) const;

 private:
  Path path_;
};

/// Sets an environment variable, or with nullopt removes it, while this object lives.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::optional<std::string>& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  std::string name_;
  std::optional<std::string> before_;
};

/// While this object lives, a write that would take any file beyond `bytes` fails. A test that
/// uses it begins with WEFT_NEEDS_POSIX.
class FullDisk {
 public:
  explicit FullDisk(std::uint64_t bytes);
  FullDisk(const FullDisk&) = delete;
  FullDisk& operator=(const FullDisk&) = delete;
  ~FullDisk();

 private:
  [[maybe_unused]] std::uint64_t limit_before_ = 0;
  [[maybe_unused]] void (*handler_before_)(int) = nullptr;
};

}  // namespace weft::test
