#include "flags.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <regex>

#include "base/ascii.h"

namespace weft::cli {
namespace {

template <class Number>
std::optional<Number> read_number(const std::string& text) {
  if constexpr (std::is_integral_v<Number>) {
    return ascii::parse<Number>(text);
  } else {
    char* end = nullptr;
    const double number = std::strtod(text.c_str(), &end);
    const bool fits = std::abs(number) <= std::numeric_limits<Number>::max();
    if (text.empty() || *end != '\0' || !fits) return std::nullopt;
    return static_cast<Number>(number);
  }
}

/// The type's own limit is named only if `text` is beyond it.
template <class Number>
std::string range_text(Range range, const std::string& text) {
  constexpr Number kLargest = std::numeric_limits<Number>::max();
  const auto least = static_cast<Number>(range.least);
  if (range.most < static_cast<double>(kLargest)) {
    return concat("from ", least, " to ", static_cast<Number>(range.most));
  }
  const bool is_too_large = std::strtod(text.c_str(), nullptr) >= static_cast<double>(kLargest);
  return is_too_large ? concat("from ", least, " to ", kLargest) : concat("of at least ", least);
}

}  // namespace

template <class Number>
Number parse_number(const std::string& flag, const std::string& text, Range range) {
  const auto number = read_number<Number>(text);
  if (number && *number >= static_cast<Number>(range.least) &&
      static_cast<double>(*number) <= range.most) {
    return *number;
  }
  throw UsageError(flag, " takes a ", std::is_integral_v<Number> ? "whole " : "", "number ",
                   range_text<Number>(range, text), ", not \"", text, "\"");
}

template int parse_number(const std::string&, const std::string&, Range);
template std::int64_t parse_number(const std::string&, const std::string&, Range);
template std::uint64_t parse_number(const std::string&, const std::string&, Range);
template float parse_number(const std::string&, const std::string&, Range);
template double parse_number(const std::string&, const std::string&, Range);

std::size_t parse_choice(const std::string& flag, const std::string& text,
                         const std::vector<std::string>& names) {
  const auto found = std::find(names.begin(), names.end(), ascii::lower(text));
  if (found == names.end()) {
    throw UsageError(flag, " takes one of ", join(names, ", "), ", not \"", text, "\"");
  }
  return static_cast<std::size_t>(found - names.begin());
}

std::uint64_t parse_bytes(const std::string& flag, const std::string& text) {
  const std::regex size(R"( *([0-9]{1,7}(\.[0-9]*)?|\.[0-9]+) *([kmgt])(i?b)? *)",
                        std::regex::icase);
  std::smatch parts;
  if (std::regex_match(text, parts, size)) {
    const auto power = std::string_view("kmgt").find(ascii::lower(parts.str(3))) + 1;
    const double bytes =
        std::ldexp(parse_number<double>(flag, parts.str(1), {0}), static_cast<int>(10 * power));
    if (bytes >= 1) return static_cast<std::uint64_t>(bytes);
  }
  throw UsageError(flag, " takes a size with its unit, such as 7.5G or 512M, not \"", text, '"');
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char character : text) {
    if (character == separator) {
      parts.emplace_back();
    } else {
      parts.back() += character;
    }
  }
  return parts;
}

Flag required(Flag flag) {
  flag.required = true;
  return flag;
}

Flag switch_flag(const std::string& name, bool& target, const std::string& help) {
  return {.name = name,
          .help = help,
          .takes = Flag::Takes::Nothing,
          .accept = [&target](const std::string&) { target = true; }};
}

Flag list_flag(const std::string& name, const std::string& value_name,
               std::vector<std::string>& target, const std::string& help) {
  return {.name = name,
          .value_name = value_name,
          .help = help,
          .takes = Flag::Takes::ManyValues,
          .accept = [&target](const std::string& text) { target.push_back(text); }};
}

}  // namespace weft::cli
