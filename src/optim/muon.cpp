#include <weft/ops.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/fail.h"
#include "optim/group.h"

namespace weft::optim {
namespace {

// s ← a s + b s³ + c s⁵ has a steep slope at 0, and keeps s between about 0.7 and 1.2 once it is
// there. Five rounds thus bring all but the smallest singular values near 1.
constexpr double kLinear = 3.4445;
constexpr double kCubic = -4.775;
constexpr double kQuintic = 2.0315;
constexpr double kLeastNorm = 1e-7;

/// The root mean square of a typical AdamW step, at a rate of 1.
constexpr double kAdamStepSize = 0.2;

/// About U Vᵀ for each matrix U S Vᵀ of x [n, rows, columns].
Tensor orthogonalize(Tensor x, int iterations) {
  // The Frobenius norm is at least the largest singular value.
  x = x / maximum(sqrt(sum(square(x), {1, 2}, true)), kLeastNorm);
  // Either Gram matrix gives the same polynomial, and the smaller costs less.
  const bool is_wide = x.size(1) <= x.size(2);
  for (int i = 0; i < iterations; ++i) {
    const Tensor gram = is_wide ? matmul(x, transpose(x)) : matmul(transpose(x), x);
    const Tensor odd_powers = gram * kCubic + matmul(gram, gram) * kQuintic;
    x = x * kLinear + (is_wide ? matmul(odd_powers, x) : matmul(x, odd_powers));
  }
  return x;
}

/// Matrices of one shape are packed, so that each product of `orthogonalize` serves them all.
Group muon_group(const std::vector<Variable>& matrices, const Muon& rule) {
  const Shape shape = matrices.front().value().shape();
  const Variable flat = Variable::pack(matrices);
  Group group{.variables = {flat}};
  const Variable mean =
      add_moment(group.state, concat("muon.", flat_name(matrices.front(), rule), ".mean"), flat);
  // An orthogonal matrix has the root mean square 1 / sqrt(its longer side).
  const double size = kAdamStepSize * std::sqrt(static_cast<double>(std::max(shape[0], shape[1])));

  group.update = [=](const Tensors& gradients, const Step& whole) {
    const Step step = whole.gathered();
    const Tensor g = gradients[0] * step.gradient_factor;
    const Tensor m = mean.value() * rule.momentum + g * (1 - rule.momentum);
    step.assign(mean, m);
    const Tensor ahead = m * rule.momentum + g * (1 - rule.momentum);
    const Tensor direction =
        orthogonalize(reshape(ahead, {-1, shape[0], shape[1]}), rule.iterations);
    const Tensor weights = flat.value();
    const Tensor move =
        weights * rule.weight_decay + cast(reshape(direction, {-1}), DType::F32) * size;
    step.assign(flat, weights - step.rate * move);
  };
  return group;
}

}  // namespace

std::vector<Group> groups_for(const std::vector<Variable>& parameters, const Muon& rule) {
  require_decay_rate("momentum", rule.momentum);
  require_weight_decay(rule.weight_decay);
  require(rule.iterations >= 1 && rule.iterations < 100, "Muon takes 1 to 99 iterations, not ",
          rule.iterations, '.');

  std::map<Shape, std::vector<Variable>> by_shape;
  std::vector<Variable> others;
  for (const Variable& parameter : parameters) {
    (is_orthogonalized(parameter, rule) ? by_shape[parameter.value().shape()] : others)
        .push_back(parameter);
  }
  std::vector<Group> groups = groups_for(others, rule.others);
  for (const auto& [shape, matrices] : by_shape) groups.push_back(muon_group(matrices, rule));
  return groups;
}

}  // namespace weft::optim
