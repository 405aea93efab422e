#pragma once

// A template comes with a downloaded model, so nothing in it may exhaust the stack, the memory or
// the user's patience.

#include <cstddef>
#include <cstdint>

#include "base/fail.h"

namespace weft::jinja {

inline constexpr std::size_t kLongestSource = std::size_t{256} << 10;
/// Of statements, expressions, macro calls and values alike.
inline constexpr int kDeepest = 128;
/// In bytes, of the output and of any one value.
inline constexpr std::size_t kLargest = std::size_t{16} << 20;
inline constexpr std::size_t kMostSteps = 2'000'000;

inline constexpr std::size_t kLongestChat = kLargest / 2;
/// As JSON, in which two bytes can spell a value.
inline constexpr std::size_t kLongestVariables = std::size_t{512} << 10;
/// From n bytes of messages and variables, a template writes at most `kMostOwnText` + `kMostGrowth`
/// n.
inline constexpr std::size_t kMostOwnText = 2 * kLongestSource;
inline constexpr std::size_t kMostGrowth = 8;

// These two throw a bare phrase, such as "cannot divide by zero". `Template` makes the sentence.

template <class... Parts>
[[noreturn]] void fault(const Parts&... parts) {
  fail(ErrorKind::InvalidFile, parts...);
}

template <class... Parts>
[[noreturn]] void unsupported(const Parts&... parts) {
  fail(ErrorKind::Unsupported, "uses ", parts..., ", which Weft lacks");
}

inline void check_depth(int depth) {
  if (depth > kDeepest) fault("nests more than ", kDeepest, " levels deep");
}

inline void check_size(std::uint64_t bytes) {
  if (bytes > kLargest) fault("makes a text or a list of more than ", bytes_text(kLargest));
}

/// One more level of `depth` while it lives.
class Nesting {
 public:
  explicit Nesting(int& depth) : depth_(depth) { check_depth(++depth_); }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

 private:
  int& depth_;
};

/// Counts the work of one rendering. Each call takes a step, and more for its bytes, at rates that
/// make all steps about equally slow.
class Budget {
 public:
  /// For bytes that are copied or compared in bulk.
  void spend(std::size_t bytes = 0) { take(1 + bytes / 64); }
  /// For bytes that are read a character at a time.
  void spend_on_reading(std::size_t bytes) { take(1 + bytes / 8); }
  /// For bytes that are also written so.
  void spend_on_rewriting(std::size_t bytes) { take(1 + bytes / 2); }

 private:
  void take(std::size_t steps) {
    steps_ += steps;
    if (steps_ > kMostSteps) fault("takes more than ", kMostSteps, " steps");
  }

  std::size_t steps_ = 0;
};

}  // namespace weft::jinja
