#pragma once

#include <string_view>

#include "formats/json.h"
#include "grammar/expressions.h"
#include "grammar/notation.h"

namespace weft::grammar {

struct SchemaOptions {
  Notation notation{};
  /// Refuses a keyword that cannot be enforced, rather than skipping it.
  bool is_strict = true;
  /// For a tool's arguments. They are an object, whose properties may come in any order. An object
  /// that lists properties takes no others unless "additionalProperties" says so.
  bool is_for_tool = false;
};

/// Throws if `text` is too long or not JSON. `name` is for errors.
[[nodiscard]] Json parse_schema(std::string_view text, std::string name);

/// The values that fit a JSON Schema, with their properties in its order, and then any others. The
/// result is settled, and never `kNothing`: a schema that nothing fits is refused.
[[nodiscard]] Expr values_of(Expressions& out, const Json& schema,
                             const SchemaOptions& options = {});

}  // namespace weft::grammar
