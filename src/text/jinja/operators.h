#pragma once

#include <string_view>

#include "text/jinja/bounds.h"
#include "text/jinja/value.h"

namespace weft::jinja {

/// An arithmetic operator, a comparison, "~", "in" or "not in".
[[nodiscard]] Value apply(std::string_view sign, const Value& left, const Value& right,
                          Budget& budget);

/// `object[key]`, which is undefined if there is no such item.
[[nodiscard]] Value item(const Value& object, const Value& key, Budget& budget);

/// `object[start:stop:step]`, where each of the three may be none.
[[nodiscard]] Value slice(const Value& object, const Value& start, const Value& stop,
                          const Value& step, Budget& budget);

/// The items of `value` for a pass over them.
[[nodiscard]] List items_of(const Value& value, Budget& budget);

}  // namespace weft::jinja
