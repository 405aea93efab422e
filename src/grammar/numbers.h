#pragma once

#include <vector>

#include "formats/json.h"
#include "grammar/expressions.h"

namespace weft::grammar {

struct NumberBound {
  const Json* value = nullptr;
  bool is_upper = false;
  bool is_exclusive = false;
};

/// JSON's numbers within all `bounds`. Only one without bounds may have an exponent. The digits are
/// limited, so that a model cannot repeat them without end.
[[nodiscard]] Expr numbers_within(Expressions& out, const std::vector<NumberBound>& bounds,
                                  bool are_whole);

}  // namespace weft::grammar
