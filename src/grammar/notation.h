#pragma once

#include <optional>
#include <string_view>

namespace weft::grammar {

/// How a model writes a JSON value. The default is JSON itself. Any other also takes Python's True,
/// False and None.
struct Notation {
  /// The texts around the members of an object whose keys have no quotes.
  struct Layout {
    std::string_view open{}, before_key{}, after_key{}, after_value{}, separator{}, close{};
  };

  /// If set, the outermost object, which holds a call's arguments, is laid out thus.
  std::optional<Layout> arguments{};
  /// Whether a string among those arguments has no quotes and no escapes. `after_value` ends it.
  bool has_bare_strings = false;
  /// If set, every string lies between two of these and has no escapes, and every object is laid
  /// out as `arguments`.
  std::string_view quote{};
};

}  // namespace weft::grammar
