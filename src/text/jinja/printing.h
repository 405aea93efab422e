#pragma once

#include <optional>

#include "text/jinja/value.h"

namespace weft::jinja {

/// Python's `str`. An undefined value gives nothing.
[[nodiscard]] Text to_text(const Value& value, Budget& budget);

/// The arguments of Python's `json.dumps`.
struct JsonStyle {
  std::optional<Text> indent{};
  Text between_items{", "};
  Text after_key{": "};
  bool ensure_ascii = false;
  bool sort_keys = false;
};

[[nodiscard]] Text to_json(const Value& value, const JsonStyle& style, Budget& budget);

}  // namespace weft::jinja
