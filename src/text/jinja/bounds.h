#pragma once

// A template comes with a downloaded model, so nothing in it may exhaust the stack, the memory or
// the user's patience.

#include <cstddef>

#include "base/fail.h"

namespace weft::jinja {

inline constexpr std::size_t kLongestSource = std::size_t{1} << 20;
/// Of statements, expressions, macro calls and values alike.
inline constexpr int kDeepest = 128;
/// In bytes, of the output and of any one value.
inline constexpr std::size_t kLargest = std::size_t{16} << 20;
inline constexpr std::size_t kMostSteps = 4'000'000;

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

inline void check_size(std::size_t bytes) {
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

/// Counts the work of one rendering.
class Budget {
 public:
  /// Takes a step, and one more for each 64 bytes that it reads or writes.
  void spend(std::size_t bytes = 0) {
    steps_ += 1 + bytes / 64;
    if (steps_ > kMostSteps) fault("takes more than ", kMostSteps, " steps");
  }

 private:
  std::size_t steps_ = 0;
};

}  // namespace weft::jinja
