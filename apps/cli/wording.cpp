#include "wording.h"

#include <algorithm>
#include <map>

namespace weft::cli {
namespace {

/// Each flag, by the library's word for it.
std::map<std::string, std::string>& known_flags() {
  static std::map<std::string, std::string> flags;
  return flags;
}

}  // namespace

void know_flags(const Flags& flags) {
  for (const Flag& flag : flags) {
    if (!flag.name.starts_with("--")) continue;
    std::string setting = concat('`', flag.name.substr(2), '`');
    std::ranges::replace(setting, '-', '_');
    known_flags()[setting] = flag.name;
  }
}

std::string with_flags(std::string_view text) {
  std::string result(text);
  for (const auto& [setting, flag] : known_flags()) {
    for (std::size_t at = 0; (at = result.find(setting, at)) != std::string::npos;)
      result.replace(at, setting.size(), flag);
  }
  return result;
}

}  // namespace weft::cli
