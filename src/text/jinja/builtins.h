#pragma once

// Filters, tests and methods. Each throws `Unsupported` for a name that it does not know.

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <string_view>

#include "text/jinja/bounds.h"
#include "text/jinja/value.h"

namespace weft::jinja {

struct Arguments {
  List positional{};
  Dict named{};

  /// The argument for each of `parameters`, which is undefined if it was not given.
  [[nodiscard]] List bind(std::string_view callee,
                          std::span<const std::string_view> parameters) const;
};

/// `subject|name(arguments)`, `subject is name(arguments)` or `subject.name(arguments)`.
struct Call {
  std::string_view name;
  const Value& subject;
  const Arguments& arguments;
  Budget& budget;

  void take_no_arguments() const { static_cast<void>(arguments.bind(name, {})); }
  /// Returns `result`, having spent a pass over it, the arguments and a subject that is a string.
  [[nodiscard]] Value paid(Value result) const;

  /// `const auto [old, fresh] = call.bind("old", "new");`
  template <class... Names>
  [[nodiscard]] std::array<Value, sizeof...(Names)> bind(Names... names) const {
    const List values =
        arguments.bind(name, std::array<std::string_view, sizeof...(Names)>{names...});
    std::array<Value, sizeof...(Names)> result;
    std::copy(values.begin(), values.end(), result.begin());
    return result;
  }
};

[[nodiscard]] Value call_filter(const Call& call);
[[nodiscard]] bool call_test(const Call& call);
[[nodiscard]] Value call_method(const Call& call);

/// Whether an optional argument has a value other than none.
[[nodiscard]] inline bool is_given(const Value& argument) {
  return argument.is_defined() && !argument.is(Value::Kind::None);
}

}  // namespace weft::jinja
