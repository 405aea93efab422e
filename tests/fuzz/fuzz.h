#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace weft::fuzz {

/// One parser to fuzz. Defining a `Parser` at namespace scope offers it as `--parser=NAME`.
class Parser {
 public:
  /// Inputs that must be accepted, made by the project's own writers where it has them.
  using Seeds = std::vector<std::string> (*)();
  /// Reads `input` and uses all of the result. A `weft::Error` is a clean refusal. Any other
  /// exception, a sanitizer's report, 5 seconds or 1 GiB is a fault.
  using Read = void (*)(std::string_view input);

  Parser(std::string_view name, Seeds seeds, Read read);
};

/// For parsers that take a path: writes `name` in a folder that is emptied before each input.
Path scratch_file(std::string_view name, std::string_view contents);
[[nodiscard]] const Path& scratch_folder();

/// For parsers that read several files: one input that holds them all, and the way back. `split`
/// always gives `count` parts, and the missing ones are empty.
[[nodiscard]] std::string join(const std::vector<std::string>& parts);
[[nodiscard]] std::vector<std::string_view> split(std::string_view input, std::size_t count);

/// Ends the run as a fault, for a result that breaks a promise without crashing.
void expect(bool promise, std::string_view what);

}  // namespace weft::fuzz
