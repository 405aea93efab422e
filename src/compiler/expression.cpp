#include "compiler/expression.h"

#include <algorithm>

#include "compiler/formula.h"

namespace weft::compiler {

Expression Expression::load(const View& view) { return {{load_term(view)}}; }

Expression Expression::apply(ops::Scalar function, DType dtype,
                             const std::vector<const Expression*>& arguments) {
  Formula merged{.terms = arguments[0]->terms};
  Term term{.kind = Term::Kind::Apply, .dtype = dtype, .function = function};
  term.arguments[0] = static_cast<int>(merged.terms.size()) - 1;
  int earliest = arguments[0]->earliest;
  for (std::size_t i = 1; i < arguments.size(); ++i) {
    term.arguments[i] = merge_terms(merged, arguments[i]->terms);
    earliest = std::max(earliest, arguments[i]->earliest);
  }
  merged.terms.push_back(term);
  return {std::move(merged.terms), earliest};
}

std::optional<Expression> Expression::before_widening() const {
  const Term& last = terms.back();
  const bool widens = last.kind == Term::Kind::Apply && last.function == ops::Scalar::Cast &&
                      last.dtype == DType::F32 && is_half(terms[last.arguments[0]].dtype);
  if (!widens) return std::nullopt;
  return Expression{{terms.begin(), terms.begin() + last.arguments[0] + 1}, earliest};
}

bool Expression::is_free() const {
  if (is_load() || (terms.size() == 2 && before_widening())) return true;
  return std::all_of(terms.begin(), terms.end(), [](const Term& term) {
    return term.kind != Term::Kind::Load || term.view.strides == Shape{0};
  });
}

std::optional<Expression> Expression::viewed(const Shape& shape,
                                             const std::function<View(const View&)>& change) const {
  Expression result = *this;
  for (Term& term : result.terms) {
    if (term.kind != Term::Kind::Load && term.kind != Term::Kind::Index) continue;
    const std::optional<View> view = term.view.reshaped(shape);
    if (!view) return std::nullopt;
    term.view = change(*view).coalesced();
  }
  return result;
}

}  // namespace weft::compiler
