#include "base/encoding.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <type_traits>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/utf8.h"

namespace weft {
namespace {

using namespace std::string_view_literals;
using Converter = std::unique_ptr<std::remove_pointer_t<iconv_t>, decltype(&::iconv_close)>;

constexpr std::string_view kUtf8 = "UTF-8";

struct Encoded {
  std::string_view bytes;
  std::string_view encoding;
};

/// UTF-32 comes first, since its little-endian mark begins like UTF-16's.
constexpr std::array<Encoded, 5> kMarks{{{"\xFF\xFE\0\0"sv, "UTF-32LE"},
                                         {"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                         {"\xFF\xFE"sv, "UTF-16LE"},
                                         {"\xFE\xFF"sv, "UTF-16BE"},
                                         {kByteOrderMark, kUtf8}}};

/// The bytes after any byte order mark, and their encoding.
Encoded after_mark(std::string_view bytes, std::string_view named) {
  for (const auto& [mark, encoding] : kMarks) {
    if (bytes.starts_with(mark)) return {bytes.substr(mark.size()), encoding};
  }
  return {bytes, named.empty() || ascii::lower(named) == "utf-8" ? kUtf8 : named};
}

Converter converter_from(const std::string& encoding) {
  iconv_t converter = ::iconv_open("UTF-8", encoding.c_str());
  require(reinterpret_cast<std::intptr_t>(converter) != -1, "There is no encoding \"", encoding,
          "\"; give a name that `iconv -l` lists, such as WINDOWS-1252 or SHIFT_JIS.");
  return {converter, &::iconv_close};
}

/// The number of the line that follows `text`. Lines end in LF, CRLF or CR.
std::int64_t line_after(std::string_view text, std::int64_t first_line = 1) {
  return first_line + std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
}

}  // namespace

void check_encoding(const std::string& encoding) { converter_from(encoding); }

std::optional<std::string_view> as_utf8(std::string_view bytes, const std::string& encoding) {
  const Encoded text = after_mark(bytes, encoding);
  return text.encoding == kUtf8 ? std::optional(text.bytes) : std::nullopt;
}

std::string to_utf8(std::string bytes, std::string_view source, const std::string& encoding) {
  const Encoded given = after_mark(bytes, encoding);
  const std::size_t mark_size = bytes.size() - given.bytes.size();
  if (given.encoding == kUtf8) return std::move(bytes.erase(0, mark_size));

  const Converter converter = converter_from(std::string(given.encoding));
  char* input = bytes.data() + mark_size;
  std::size_t unread = given.bytes.size();
  std::string text;
  for (bool is_done = false; !is_done;) {
    std::array<char, 1 << 12> buffer{};
    char* output = buffer.data();
    std::size_t room = buffer.size();
    // A last call with no input gives up a letter that was held back for an accent to follow it.
    is_done = unread == 0;
    const std::size_t result =
        ::iconv(converter.get(), is_done ? nullptr : &input, &unread, &output, &room);
    const bool has_failed = result == static_cast<std::size_t>(-1) && errno != E2BIG;
    text.append(buffer.data(), output);
    if (has_failed) {
      fail(ErrorKind::InvalidFile, "At line ", line_after(text), ", ", source, " is not ",
           given.encoding,
           mark_size > 0 ? ", as its byte order mark says; repair it or get a fresh copy."
                         : "; name the encoding that it was saved in with `encoding`.");
    }
  }
  return text;
}

void require_text(std::string_view text, std::string_view source, std::int64_t first_line) {
  constexpr std::size_t kStart = 8192;
  const std::size_t zero = text.substr(0, kStart).find('\0');
  const std::size_t fault = zero == std::string_view::npos ? utf8::valid_prefix(text) : zero;
  if (fault == text.size()) return;
  fail(ErrorKind::InvalidFile, "At line ", line_after(text.substr(0, fault), first_line), ", ",
       source, fault == zero ? " has a zero byte" : " is not UTF-8",
       "; if it is text, name its encoding, as in `encoding` ",
       fault == zero ? "UTF-16LE." : "WINDOWS-1252 or `encoding` SHIFT_JIS.");
}

}  // namespace weft
