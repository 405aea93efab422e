#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace weft {

/// SHA-256 (FIPS 180-4) of bytes that arrive in pieces.
class Sha256 {
 public:
  Sha256();

  Sha256& add(std::span<const std::byte> bytes);
  Sha256& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }

  /// The digest of all that was added so far, in 64 hexadecimal digits.
  [[nodiscard]] std::string hex() const;

 private:
  static constexpr std::size_t kBlockSize = 64;

  std::array<std::uint32_t, 8> state_;
  std::array<std::byte, kBlockSize> pending_{};
  std::uint64_t length_ = 0;
};

[[nodiscard]] inline std::string sha256(std::span<const std::byte> bytes) {
  return Sha256().add(bytes).hex();
}
[[nodiscard]] inline std::string sha256(std::string_view text) { return Sha256().add(text).hex(); }

}  // namespace weft
