#pragma once

// GGUF's primitives: little-endian numbers, and texts that follow their 64-bit length.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "formats/diagnose.h"
#include "formats/limits.h"

namespace weft {

/// Reads from the start of a file on, and never beyond its end. What it gives lasts as long as it.
class GgufCursor {
 public:
  /// `source` names the file in errors.
  GgufCursor(InputFile file, std::string_view source) : file_(std::move(file)), source_(source) {}
  GgufCursor(std::string_view bytes, std::string_view source)
      : file_(bytes_of(bytes)), bytes_(bytes), source_(source) {}

  [[nodiscard]] std::size_t position() const { return position_; }
  [[nodiscard]] std::string_view source() const { return source_; }
  /// What was read from `start` on.
  [[nodiscard]] std::string_view since(std::size_t start) const {
    return bytes_.substr(start, position_ - start);
  }

  /// Throws unless `count` items of at least `size` bytes each can follow.
  void expect(std::uint64_t count, std::uint64_t size) const {
    constexpr std::uint64_t kAbsurd = std::uint64_t{1} << 32U;
    if (count > kAbsurd) refuse_damaged(source_, "it claims a length of ", count);
    const std::uint64_t end = position_ + (count * size);
    require_at_most(limits::kHeaderBytes, end, source_, "bytes of header");
    if (end > file_.size()) refuse_cut_off(source_, file_.size(), end);
  }

  std::string_view take(std::uint64_t count, std::uint64_t size = 1) {
    expect(count, size);
    const std::size_t start = position_;
    if (count * size > bytes_.size() - start) reach(start + (count * size));
    position_ += static_cast<std::size_t>(count * size);
    return since(start);
  }

  template <class T>
  T read() {
    T value;
    const std::string_view bytes = take(sizeof(T));
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  std::string_view read_text() { return take(read<std::uint64_t>()); }

  /// A key, or a tensor's name.
  std::string_view read_name() {
    const std::string_view name = read_text();
    require_at_most(limits::kNameBytes, name.size(), source_, "bytes in a name");
    return name;
  }

 private:
  /// A header does not tell its length, so ever longer starts of the file are read.
  void reach(std::uint64_t end) {
    constexpr std::uint64_t kShortest = 1 << 16;
    bytes_ = text_of(starts_.emplace_back(file_.part(0, std::max(kShortest, 3 * end))).bytes());
  }

  InputFile file_;
  std::vector<SharedBytes> starts_;
  std::string_view bytes_;  ///< The longest of them.
  std::string_view source_;
  std::size_t position_ = 0;
};

template <class T>
[[nodiscard]] std::string gguf_bytes(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

[[nodiscard]] inline std::string gguf_text(std::string_view text) {
  return gguf_bytes<std::uint64_t>(text.size()).append(text);
}

}  // namespace weft
