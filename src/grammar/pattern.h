#pragma once

#include <string_view>

#include "grammar/characters.h"

namespace weft::grammar {

/// The strings in which an ECMAScript regular expression finds a match. Anchors and lookaheads must
/// stand outside groups. Throws `Unsupported` for what is not regular, such as a backreference.
[[nodiscard]] Expr strings_with(Expressions& out, std::string_view pattern, Spelling spelling);

}  // namespace weft::grammar
