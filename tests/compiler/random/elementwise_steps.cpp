#include <weft/ops.h>

#include <array>
#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "compiler/random/builder.h"

namespace weft::test {
namespace {

constexpr Real kOne{1};

/// A smooth function, with a bound on it for arguments within `kOperandBound`.
struct Function {
  const char* name;
  double bound;
  Tensor (*op)(const Tensor&);
  Real (*definition)(const Real&);
};

Real logistic(const Real& x) { return kOne / (kOne + exp(Real{} - x)); }

Real gelu_by_tanh(const Real& x) {
  const Real inner = Real{std::sqrt(2 / std::numbers::pi)} * (x + Real{0.044715} * x * x * x);
  return Real{0.5} * x * (kOne + tanh(inner));
}

constexpr Function kTanh{"tanh", 1, weft::tanh, tanh};
constexpr std::array<Function, 10> kFunctions{{
    kTanh,
    {"negate", 2, [](const Tensor& x) { return -x; }, [](const Real& x) { return Real{} - x; }},
    {"square", 4, square, [](const Real& x) { return x * x; }},
    {"exp", 8, weft::exp, exp},
    {"sin", 1, sin, [](const Real& x) { return chain(x, std::sin(x.value), std::cos(x.value)); }},
    {"sigmoid", 1, sigmoid, logistic},
    {"silu", 2, silu, [](const Real& x) { return x * logistic(x); }},
    {"gelu", 2, gelu, gelu_by_tanh},
    {"log(3 + x)", 2, [](const Tensor& x) { return weft::log(3 + x); },
     [](const Real& x) { return log(Real{3} + x); }},
    {"rsqrt(3 + x)", 1, [](const Tensor& x) { return rsqrt(3 + x); },
     [](const Real& x) { return kOne / sqrt(Real{3} + x); }},
}};

int applied(GraphBuilder& g, int x, const Function& f) {
  return g.add(
      {f.name, {x}, g.shape(x), DType::F32, f.bound, [f](const Tensors& t) { return f.op(t[0]); }},
      [f](const Arrays& a, const Index& i) { return f.definition(a[0][i]); });
}

int function_step(GraphBuilder& g, int x) {
  return applied(g, x, kFunctions[g.below(kFunctions.size())]);
}

int add_step(GraphBuilder& g, int x) { return added(g, x, g.partner(g.shape(x))); }

int subtract_step(GraphBuilder& g, int x) {
  const int y = g.partner(g.shape(x));
  return g.add({"subtract",
                {y, x},
                g.shape(x),
                DType::F32,
                g.bound(x) + g.bound(y),
                [](const Tensors& t) { return t[0] - t[1]; }},
               [](const Arrays& a, const Index& i) { return a[0][i] - a[1][i]; });
}

int multiply_step(GraphBuilder& g, int x) {
  const int y = g.partner(g.shape(x));
  return g.add({"multiply",
                {x, y},
                g.shape(x),
                DType::F32,
                g.bound(x) * g.bound(y),
                [](const Tensors& t) { return t[0] * t[1]; }},
               [](const Arrays& a, const Index& i) { return a[0][i] * a[1][i]; });
}

int divide_step(GraphBuilder& g, int x) {
  const int y = g.partner(g.shape(x));
  return g.add(
      {"a / (1 + b²)",
       {x, y},
       g.shape(x),
       DType::F32,
       g.bound(x),
       [](const Tensors& t) { return t[0] / (1 + square(t[1])); }},
      [](const Arrays& a, const Index& i) { return a[0][i] / (kOne + a[1][i] * a[1][i]); });
}

int where_step(GraphBuilder& g, int x) {
  const int y = g.partner(g.shape(x));
  const int mask = g.multiples(g.shape(x), 1, 0, 1, DType::Bool);
  return g.add({"where",
                {x, y, mask},
                g.shape(x),
                DType::F32,
                std::max(g.bound(x), g.bound(y)),
                [](const Tensors& t) { return where(t[2], t[0], t[1]); }},
               [](const Arrays& a, const Index& i) { return a[a[2][i].value != 0 ? 0 : 1][i]; });
}

/// x / 4 lies within ±1/2, and is shifted by ±1. So no rounding takes it across the kink at 0.
int kink_step(GraphBuilder& g, int x) {
  std::vector<double> sides(element_count(g.shape(x)));
  for (double& side : sides) side = g.one_of({-1, 1});
  const int shift = g.constant(g.shape(x), sides);
  const int y = added(g, scaled(g, x, 0.25), shift);
  const bool mirrors = g.one_in(2);
  return g.add({mirrors ? "abs" : "relu",
                {y},
                g.shape(y),
                DType::F32,
                g.bound(y),
                [=](const Tensors& t) { return mirrors ? abs(t[0]) : relu(t[0]); }},
               [=](const Arrays& a, const Index& i) {
                 return a[0][i].value > 0 ? a[0][i] : a[0][i] * Real{mirrors ? -1.0 : 0.0};
               });
}

int stop_step(GraphBuilder& g, int x) {
  return g.add({"stop_gradient",
                {x},
                g.shape(x),
                DType::F32,
                g.bound(x),
                [](const Tensors& t) { return stop_gradient(t[0]); }},
               [](const Arrays& a, const Index& i) { return Real{a[0][i].value}; });
}

/// Rounding jumps, so it gets exact quarters, and its result scales x.
int rounding_step(GraphBuilder& g, int x) {
  const int quarters = g.multiples(g.shape(x), 0.25, -6, 6);
  const auto op = [](const Tensors& t) {
    return t[0] * (floor(t[1]) - ceil(t[1]) + round(t[1]) - remainder(t[1], 0.75));
  };
  return g.add({"rounding", {x, quarters}, g.shape(x), DType::F32, 4 * g.bound(x), op},
               [](const Arrays& a, const Index& i) {
                 const double q = a[1][i].value;
                 return a[0][i] * Real{std::floor(q) - std::ceil(q) + std::nearbyint(q) -
                                       (q - (0.75 * std::floor(q / 0.75)))};
               });
}

}  // namespace

std::span<const Step> elementwise_steps() {
  static constexpr std::array<Step, 14> kSteps{
      rounding_step, function_step, function_step, function_step, function_step,
      add_step,      add_step,      subtract_step, multiply_step, multiply_step,
      divide_step,   where_step,    kink_step,     stop_step};
  return kSteps;
}

int widened(GraphBuilder& g, int x) {
  return g.add({"cast",
                {x},
                g.shape(x),
                DType::F32,
                g.bound(x),
                [](const Tensors& t) { return cast(t[0], DType::F32); }},
               [](const Arrays& a, const Index& i) { return a[0][i]; });
}

int scaled(GraphBuilder& g, int x, double factor) {
  return g.add({concat(factor, " times"),
                {x},
                g.shape(x),
                DType::F32,
                g.bound(x) * factor,
                [=](const Tensors& t) { return t[0] * factor; }},
               [=](const Arrays& a, const Index& i) { return a[0][i] * Real{factor}; });
}

int squashed(GraphBuilder& g, int x) { return applied(g, x, kTanh); }

int added(GraphBuilder& g, int a, int b) {
  return g.add({"add",
                {a, b},
                g.shape(a),
                DType::F32,
                g.bound(a) + g.bound(b),
                [](const Tensors& t) { return t[0] + t[1]; }},
               [](const Arrays& x, const Index& i) { return x[0][i] + x[1][i]; });
}

}  // namespace weft::test
