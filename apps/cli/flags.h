#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/fail.h"

namespace weft::cli {

/// The command line is wrong. The program ends with status 2.
class UsageError : public std::runtime_error {
 public:
  template <class... Parts>
  explicit UsageError(const Parts&... parts) : std::runtime_error(concat(parts...)) {}
};

/// One flag of a command, or a positional argument if its name has no dashes. The functions below
/// make the usual kinds. Each binds a variable, which keeps its value unless the flag is given, and
/// may be a `std::optional` to tell whether it was.
struct Flag {
  enum class Takes : std::uint8_t { Nothing, OneValue, ManyValues };

  std::string name;
  std::string value_name;  ///< Stands for the value in the help, such as "FILE".
  std::string help;
  Takes takes = Takes::OneValue;
  bool required = false;
  /// For most flags an empty value is a mistake, such as a script's unset variable.
  bool may_be_empty = false;
  std::function<void(const std::string&)> accept;  ///< Called for each value.
};

using Flags = std::vector<Flag>;

/// The values that a number may have, ends included.
struct Range {
  double least = 0;
  double most = std::numeric_limits<double>::infinity();
};

/// Reads all of `text` as a finite int, int64_t, uint64_t, float or double, or throws a
/// `UsageError` that names `flag`.
template <class Number>
[[nodiscard]] Number parse_number(const std::string& flag, const std::string& text, Range range);

/// The place of `text` among `names`, or a `UsageError` that lists them.
[[nodiscard]] std::size_t parse_choice(const std::string& flag, const std::string& text,
                                       const std::vector<std::string>& names);

/// Reads a size such as 7.5G, 512M or 8 GiB. The units are powers of 1,024, as a card's are.
[[nodiscard]] std::uint64_t parse_bytes(const std::string& flag, const std::string& text);

[[nodiscard]] std::string join(const std::vector<std::string>& parts, std::string_view separator);
[[nodiscard]] std::vector<std::string> split(std::string_view text, char separator);

[[nodiscard]] Flag required(Flag flag);
[[nodiscard]] Flag switch_flag(const std::string& name, bool& target, const std::string& help);
/// Takes `--name A B` as well as `--name A --name B`.
[[nodiscard]] Flag list_flag(const std::string& name, const std::string& value_name,
                             std::vector<std::string>& target, const std::string& help);

template <class Target>
[[nodiscard]] Flag text_flag(const std::string& name, const std::string& value_name, Target& target,
                             const std::string& help) {
  return {.name = name,
          .value_name = value_name,
          .help = help,
          .accept = [&target](const std::string& text) { target = text; }};
}

/// For a text that is a model's input, and may be empty.
template <class Target>
[[nodiscard]] Flag prose_flag(const std::string& name, Target& target, const std::string& help) {
  Flag flag = text_flag(name, "TEXT", target, help);
  flag.may_be_empty = true;
  return flag;
}

template <class Target>
[[nodiscard]] Flag number_flag(const std::string& name, Target& target, Range range,
                               const std::string& help) {
  using Number = typename decltype(std::optional(target))::value_type;
  return {.name = name,
          .value_name = std::is_integral_v<Number> ? "N" : "X",
          .help = help,
          .accept = [&target, name, range](const std::string& text) {
            target = parse_number<Number>(name, text, range);
          }};
}

template <class Target>
[[nodiscard]] Flag choice_flag(const std::string& name, Target& target,
                               const std::vector<std::pair<std::string, Target>>& choices,
                               const std::string& help) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  return {.name = name,
          .value_name = join(names, "|"),
          .help = help,
          .accept = [&target, name, names, choices](const std::string& text) {
            target = choices[parse_choice(name, text, names)].second;
          }};
}

}  // namespace weft::cli
