#include "text/byte_spelling.h"

#include <array>
#include <cstdint>

#include "base/ascii.h"
#include "base/utf8.h"

namespace weft::text {
namespace {

constexpr auto kByteOfCode = [] {
  std::array<std::int16_t, 256 + 68> bytes{};
  bytes.fill(-1);
  int next_stand_in = 256;
  for (std::int16_t byte = 0; byte < 256; ++byte) {
    constexpr int kSoftHyphen = 0xAD;
    const bool visible = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != kSoftHyphen);
    bytes[visible ? byte : next_stand_in++] = byte;
  }
  return bytes;
}();

}  // namespace

int spelled_byte(char32_t code) { return code < kByteOfCode.size() ? kByteOfCode[code] : -1; }

std::string spelled_bytes(std::string_view spelling) {
  std::string bytes;
  for (std::string_view rest = spelling; !rest.empty();) {
    const utf8::Character character = utf8::first_character(rest);
    const int byte = spelled_byte(character.code);
    if (byte < 0) return std::string(spelling);
    bytes += static_cast<char>(byte);
    rest.remove_prefix(character.size);
  }
  return bytes;
}

std::optional<unsigned char> named_byte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) return {};
  return ascii::parse<unsigned char>(spelling.substr(3, 2), 16);
}

}  // namespace weft::text
