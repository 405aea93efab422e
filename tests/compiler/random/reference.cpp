#include "compiler/random/reference.h"

#include <cmath>

namespace weft::test {
namespace {

Real combine(double value, const Real& a, double slope_a, const Real& b, double slope_b) {
  Tape* tape = a.tape != nullptr ? a.tape : b.tape;
  return tape != nullptr ? tape->record(value, a, slope_a, b, slope_b) : Real{value};
}

}  // namespace

Real Tape::record(double value, const Real& a, double slope_a, const Real& b, double slope_b) {
  entries_.push_back({a.entry, b.entry, slope_a, slope_b});
  return {value, this, static_cast<int>(entries_.size()) - 1};
}

std::vector<double> Tape::derivatives(const Real& y) const {
  std::vector<double> result(entries_.size());
  if (y.entry >= 0) result[y.entry] = 1;
  for (int i = y.entry; i >= 0; --i) {
    const Entry& entry = entries_[i];
    if (entry.a >= 0) result[entry.a] += result[i] * entry.slope_a;
    if (entry.b >= 0) result[entry.b] += result[i] * entry.slope_b;
  }
  return result;
}

Real chain(const Real& x, double value, double slope) { return combine(value, x, slope, {}, 0); }

Real operator+(const Real& a, const Real& b) { return combine(a.value + b.value, a, 1, b, 1); }

Real operator-(const Real& a, const Real& b) { return combine(a.value - b.value, a, 1, b, -1); }

Real operator*(const Real& a, const Real& b) {
  return combine(a.value * b.value, a, b.value, b, a.value);
}

Real operator/(const Real& a, const Real& b) {
  const double quotient = a.value / b.value;
  return combine(quotient, a, 1 / b.value, b, -quotient / b.value);
}

Real exp(const Real& x) { return chain(x, std::exp(x.value), std::exp(x.value)); }

Real log(const Real& x) { return chain(x, std::log(x.value), 1 / x.value); }

Real sqrt(const Real& x) { return chain(x, std::sqrt(x.value), 0.5 / std::sqrt(x.value)); }

Real tanh(const Real& x) {
  const double y = std::tanh(x.value);
  return chain(x, y, 1 - y * y);
}

Real sum_of(std::int64_t count, const std::function<Real(std::int64_t)>& term) {
  Real total;
  for (std::int64_t i = 0; i < count; ++i) total = total + term(i);
  return total;
}

Index moved(Index index, int axis, std::int64_t position) {
  index[axis] = position;
  return index;
}

void for_each_index(const Shape& shape, const std::function<void(const Index&)>& visit) {
  Index index(shape.size());
  for (std::int64_t left = element_count(shape); left > 0; --left) {
    visit(index);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
    }
  }
}

std::int64_t offset_of(const Index& index, const Shape& shape) {
  const std::int64_t* position = index.data() + (index.size() - shape.size());
  std::int64_t offset = 0;
  for (const std::int64_t extent : shape) {
    if (extent != 1) offset = offset * extent + *position;
    ++position;
  }
  return offset;
}

Array Array::tabulate(const Shape& shape, const std::function<Real(const Index&)>& element) {
  Array result{shape, {}};
  result.elements.reserve(element_count(shape));
  for_each_index(shape, [&](const Index& index) { result.elements.push_back(element(index)); });
  return result;
}

std::vector<double> Array::values() const {
  std::vector<double> result;
  result.reserve(elements.size());
  for (const Real& element : elements) result.push_back(element.value);
  return result;
}

}  // namespace weft::test
