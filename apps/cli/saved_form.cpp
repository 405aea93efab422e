#include "saved_form.h"

#include <algorithm>

#include "base/fail.h"
#include "base/utf8.h"
#include "terminal.h"

namespace weft::cli {

void warn_of_saved_form(std::string_view text, std::string_view name) {
  const auto warn = [&](std::size_t place, std::string_view problem) {
    const std::string_view before = text.substr(0, place);
    note(one_line(concat("Warning: line ", std::ranges::count(before, '\n') + 1, " of ", name, ' ',
                         problem)));
  };
  if (const std::size_t zero = text.find('\0'); zero != std::string_view::npos) {
    warn(zero, "has zero bytes, as UTF-16 without a byte order mark does; save it as UTF-8");
  } else if (const std::size_t valid = utf8::valid_prefix(text); valid < text.size()) {
    warn(valid, "is not UTF-8, but perhaps Windows-1252; save it as UTF-8");
  } else if (const std::size_t end = text.find('\r'); end != std::string_view::npos) {
    warn(end, "ends in CRLF or CR, which makes other tokens than LF; save it with LF");
  }
}

}  // namespace weft::cli
