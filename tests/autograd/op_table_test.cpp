// Forward mode and second derivatives of every row of the op table, on the CPU in f64.

#include <weft/transforms.h>

#include <algorithm>
#include <cmath>

#include "ops/table.h"
#include "support/devices.h"

namespace weft::test {
namespace {

constexpr double kStep = 1e-6;
constexpr double kTolerance = 1e-6;

struct Row {
  const Case* op;
};

void PrintTo(const Row& row, std::ostream* stream) { *stream << row.op->name; }

std::vector<Row> differentiable_rows() {
  std::vector<Row> rows;
  for (const Case& op : Table::cases()) {
    if (op.has_gradient) rows.push_back({&op});
  }
  return rows;
}

/// A row as a function of the arguments that it is differentiated for.
class Derivatives : public testing::TestWithParam<Row> {
 protected:
  Derivatives() {
    for (std::size_t i = 0; i < all_.size(); ++i) {
      if (op.is_differentiated(i)) point.push_back(all_[i]);
    }
  }

  [[nodiscard]] Tensors arguments(const Tensors& x) const {
    Tensors all = all_;
    auto next = x.begin();
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (op.is_differentiated(i)) all[i] = *next++;
    }
    return all;
  }

  [[nodiscard]] Tensors direction(std::uint32_t seed) const {
    Tensors all;
    for (const Tensor& x : point) {
      all.push_back(cast(random_tensor(x.shape(), seed++, device()), DType::F64));
    }
    return all;
  }

  /// Expects `slopes` to be how fast the results of `function` change along `direction`.
  void expect_slopes(const Tensors& slopes, const TensorFunction& function,
                     const Tensors& direction) const {
    const auto at = [&](double step) {
      Tensors moved = point;
      for (std::size_t i = 0; i < moved.size(); ++i) moved[i] = moved[i] + direction[i] * step;
      evaluate(moved);
      Tensors results = function(moved);
      evaluate(results);
      return results;
    };
    const Tensors above = at(kStep);
    const Tensors below = at(-kStep);
    evaluate(slopes);
    ASSERT_EQ(slopes.size(), above.size());
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      ASSERT_EQ(slopes[i].dtype(), above[i].dtype());
      ASSERT_EQ(slopes[i].shape(), above[i].shape());
      if (above[i].dtype() != DType::F64) continue;
      std::vector<double> expected = above[i].to_vector<double>();
      const std::vector<double> low = below[i].to_vector<double>();
      for (std::size_t j = 0; j < low.size(); ++j) {
        expected[j] = expected[j] == low[j] ? 0 : (expected[j] - low[j]) / (2 * kStep);
      }
      EXPECT_TRUE(all_close(slopes[i], expected, kTolerance)) << "result " << i;
    }
  }

  const Case& op = *GetParam().op;
  Tensors point;

 private:
  Tensors all_ = op.arguments(device(), true);
};

TEST_P(Derivatives, InForwardModeMatchFiniteDifferences) {
  const TensorFunction outputs = [&](const Tensors& x) { return op.outputs(arguments(x)); };
  const Tensors tangents = direction(300);
  expect_slopes(jvp(outputs, point, tangents).second, outputs, tangents);
}

// The sine makes the cotangents depend on the arguments, as they do in the middle of a model. The
// Hessian is symmetric, so the gradient's vjp is also its slope along the same direction.
TEST_P(Derivatives, OfSecondOrderMatchFiniteDifferences) {
  const auto loss = [&](const Tensors& x) {
    Tensor total = zeros({}, DType::F64, device());
    for (const Tensor& output : op.outputs(arguments(x))) {
      if (output.dtype() == DType::F64) total = total + sum(sin(output));
    }
    return total;
  };
  const TensorFunction gradients = [&](const Tensors& x) { return grad(loss, x); };
  const Tensors vector = direction(400);
  expect_slopes(vjp(gradients, point, vector).second, gradients, vector);
}

INSTANTIATE_TEST_SUITE_P(, Derivatives, testing::ValuesIn(differentiable_rows()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::test
