#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace weft::text {

/// For tables whose keys come from a file or a client. With the standard hash, keys can be chosen
/// that all share a bucket, which makes filling a table quadratic. This one differs for each table.
class KeyedHash {
 public:
  using is_transparent = void;

  std::size_t operator()(std::uint64_t number) const noexcept { return mix(mix(number)); }

  std::size_t operator()(std::string_view text) const {
    std::uint64_t hash = mix(text.size());
    for (std::uint32_t part = 0; text.size() >= sizeof part; text.remove_prefix(sizeof part)) {
      std::memcpy(&part, text.data(), sizeof part);
      hash = mix(hash ^ part);
    }
    std::uint32_t rest = 0;
    for (const unsigned char byte : text) rest = rest << 8U | byte;
    return mix(hash ^ rest);
  }

 private:
  [[nodiscard]] static std::uint64_t fresh_key() {
    constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    const auto ticks = std::chrono::steady_clock::now().time_since_epoch().count();
    return (2 * static_cast<std::uint64_t>(ticks) + 1) * kGoldenRatio;
  }

  [[nodiscard]] std::uint64_t mix(std::uint64_t bits) const {
    bits *= key_;
    return bits ^ bits >> 32U;
  }

  std::uint64_t key_ = fresh_key();  ///< Odd.
};

}  // namespace weft::text
