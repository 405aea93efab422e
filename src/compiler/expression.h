#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/task.h"

namespace weft::compiler {

/// How to compute each element of a value from what is in memory. A value stays in this form, and
/// is inlined into its consumer, until something needs it stored.
struct Expression {
  std::vector<Term> terms;  ///< The last is the value.
  /// It may not join a task that was placed before this step. A barrier raises it.
  int earliest = 0;

  [[nodiscard]] static Expression load(const View& view);
  [[nodiscard]] static Expression apply(ops::Scalar function, DType dtype,
                                        const std::vector<const Expression*>& arguments);

  [[nodiscard]] DType dtype() const { return terms.back().dtype; }
  [[nodiscard]] bool is_load() const { return terms.back().kind == Term::Kind::Load; }
  /// The expression of halves that this one only widens, if there is one.
  [[nodiscard]] std::optional<Expression> before_widening() const;
  /// Whether computing it again costs no more memory traffic than loading it would: it is a load,
  /// perhaps widened, or is generated from constants, indices and broadcast scalars alone.
  [[nodiscard]] bool is_free() const;

  /// The expression with each view taken under `shape` and then changed by `change`, if strides
  /// can express that.
  [[nodiscard]] std::optional<Expression> viewed(
      const Shape& shape, const std::function<View(const View&)>& change) const;
};

}  // namespace weft::compiler
