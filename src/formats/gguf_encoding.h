#pragma once

// GGUF's primitives: little-endian numbers, and texts that follow their 64-bit length.

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "formats/diagnose.h"

namespace weft {

/// Reads from the start of `bytes` on, and never beyond their end.
class GgufCursor {
 public:
  /// `source` names the file in errors.
  GgufCursor(std::string_view bytes, std::string_view source) : bytes_(bytes), source_(source) {}

  [[nodiscard]] std::size_t position() const { return position_; }
  [[nodiscard]] std::string_view source() const { return source_; }
  /// What was read from `start` on.
  [[nodiscard]] std::string_view since(std::size_t start) const {
    return bytes_.substr(start, position_ - start);
  }

  /// Throws unless `count` items of at least `size` bytes each can follow.
  void expect(std::uint64_t count, std::uint64_t size) const {
    if (count <= (bytes_.size() - position_) / size) return;
    constexpr std::uint64_t kLargestHeader = std::uint64_t{1} << 32U;
    if (count > kLargestHeader / size) refuse_damaged(source_, "it claims a length of ", count);
    refuse_cut_off(source_, bytes_.size(), position_ + (count * size));
  }

  std::string_view take(std::uint64_t count, std::uint64_t size = 1) {
    expect(count, size);
    const std::size_t start = position_;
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

 private:
  std::string_view bytes_;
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
