#pragma once

// Arithmetic in f64 on one number at a time, with derivatives by the chain rule. It shares nothing
// with the library's ops, gradients or kernels, which are checked against it.

#include <weft/types.h>

#include <cstdint>
#include <functional>
#include <vector>

namespace weft::test {

class Tape;

/// A number, and where it stands on a tape unless it is a constant.
struct Real {
  double value = 0;
  Tape* tape = nullptr;
  int entry = -1;
};

/// Records each number's one or two arguments, and its slopes in them.
class Tape {
 public:
  Real input(double value) { return record(value, {}, 0, {}, 0); }
  Real record(double value, const Real& a, double slope_a, const Real& b, double slope_b);
  /// The derivative of `y` by each entry.
  [[nodiscard]] std::vector<double> derivatives(const Real& y) const;

 private:
  struct Entry {
    int a;
    int b;
    double slope_a;
    double slope_b;
  };
  std::vector<Entry> entries_;
};

/// A function of `x` with this value and this slope.
Real chain(const Real& x, double value, double slope);

Real operator+(const Real& a, const Real& b);
Real operator-(const Real& a, const Real& b);
Real operator*(const Real& a, const Real& b);
Real operator/(const Real& a, const Real& b);
Real exp(const Real& x);
Real log(const Real& x);
Real sqrt(const Real& x);
Real tanh(const Real& x);

/// term(0) + … + term(count - 1).
Real sum_of(std::int64_t count, const std::function<Real(std::int64_t)>& term);

using Index = std::vector<std::int64_t>;

/// `index` with another position on one axis.
Index moved(Index index, int axis, std::int64_t position);
void for_each_index(const Shape& shape, const std::function<void(const Index&)>& visit);
/// Where an element lies in row-major order. The shape broadcasts to the index, as in NumPy.
std::int64_t offset_of(const Index& index, const Shape& shape);

struct Array {
  static Array tabulate(const Shape& shape, const std::function<Real(const Index&)>& element);
  const Real& operator[](const Index& index) const { return elements[offset_of(index, shape)]; }
  [[nodiscard]] std::vector<double> values() const;

  Shape shape;
  std::vector<Real> elements;
};

}  // namespace weft::test
