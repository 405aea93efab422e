#include "ops/table.h"

namespace weft::test {
namespace {

void add_unary(Table& table, const char* name, Tensor (*function)(const Tensor&), float low,
               float high) {
  table.add(name, {floats({7, 33}, low, high)},
            [function](const Tensors& x) { return Tensors{function(x[0])}; });
}

void add_binary(Table& table, const char* name, Tensor (*function)(const Operand&, const Operand&),
                float low, float high) {
  table.add(name, {floats({5, 36}, low, high), floats({5, 36}, low, high)},
            [function](const Tensors& x) { return Tensors{function(x[0], x[1])}; });
}

void add_functions(Table& table) {
  add_unary(table, "negate", operator-, -2, 2);
  add_unary(table, "abs", abs, -2, 2);
  add_unary(table, "square", square, -2, 2);
  add_unary(table, "sqrt", sqrt, 0.1F, 9);
  add_unary(table, "rsqrt", rsqrt, 0.1F, 9);
  add_unary(table, "exp", exp, -6, 4);
  add_unary(table, "log", log, 0.05F, 20);
  add_unary(table, "sin", sin, -3, 3);
  add_unary(table, "cos", cos, -3, 3);
  add_unary(table, "tanh", tanh, -5, 5);
  add_unary(table, "sigmoid", sigmoid, -8, 8);
  add_unary(table, "relu", relu, -2, 2);
  add_unary(table, "silu", silu, -8, 8);
  add_unary(table, "gelu", gelu, -6, 6);
  add_binary(table, "add", operator+, -2, 2);
  add_binary(table, "subtract", operator-, -2, 2);
  add_binary(table, "multiply", operator*, -2, 2);
  add_binary(table, "divide", operator/, 0.5F, 3);
  add_binary(table, "minimum", minimum, -2, 2);
  add_binary(table, "maximum", maximum, -2, 2);
  add_binary(table, "pow", pow, 0.3F, 3);

  table.add("expm1_log1p_erf", {floats({7, 33}, -0.9F, 3)},
            [](const Tensors& x) { return Tensors{expm1(x[0]), log1p(x[0]), erf(x[0] - 1)}; });
  table.add("activations", {floats({5, 36}, -5, 5)}, [](const Tensors& x) {
    const Tensor& v = x[0];
    return Tensors{gelu_erf(v), gelu_quick(v),   leaky_relu(v), elu(v),
                   softplus(v), hard_sigmoid(v), hard_swish(v)};
  });
  table.add(
      "clamp_sign_step", {floats({9, 13}, -2, 2), floats({13}, -1, 0), floats({9, 1}, 0, 1)},
      [](const Tensors& x) { return Tensors{clamp(x[0], x[1], x[2]), sign(x[0]), step(x[0])}; });
}

Tensors compare(const Tensors& x) {
  const Tensor& a = x[0];
  const Tensor& b = x[1];
  return {(a < b), a <= b, (a > b), a >= b, equal(a, b), not_equal(a, b)};
}

Tensors blend(const Tensors& x) { return {gelu(x[0] * x[1] + x[2]), x[0] - x[2]}; }

void add_chains(Table& table) {
  table.add("broadcast_odd", {floats({3, 5, 7}), floats({5, 1}), floats({7})}, blend);
  table.add("broadcast_aligned", {floats({4, 1, 16}), floats({8, 1}), floats({})}, blend);
  table.add("scalars", {floats({}), floats({}), floats({})}, blend);
  table.add("chain_long", {floats({131, 257}), floats({131, 1}), floats({257})}, blend);
  table.add("chain_paged_odd", {floats({83, 61}), floats({83, 61}), floats({61})}, blend).paged();
  table.add("chain_paged_aligned", {floats({96, 64}), floats({96, 1}), floats({96, 64})}, blend)
      .paged();
  table.add("chain_f16_odd", {halves({7, 33}), halves({7, 33}), halves({33})}, blend);
  table.add("chain_f16_aligned", {halves({8, 32}), floats({8, 32}), halves({32})}, blend);
  table.add("chain_f16_paged", {halves({165, 61}), halves({165, 61}), halves({61})}, blend)
      .forward_only()
      .paged();
  table.add("where", {floats({9, 13}), floats({13}), floats({9, 1})}, [](const Tensors& x) {
    return Tensors{where(x[0] > 0, x[1], x[2]), where(x[0] < x[1], 2, x[0])};
  });
}

void add_integers(Table& table) {
  const std::vector small{integers({7, 11}, -4, 5), integers({7, 11}, -4, 5)};
  table.add("compare_floats", {floats({7, 11}), floats({11})}, compare).forward_only();
  table.add("compare_integers", small, compare).forward_only();
  table.add("compare_unsigned", {keys({40}), keys({40})}, compare).forward_only();
  table
      .add("integer_arithmetic", small,
           [](const Tensors& x) {
             return Tensors{x[0] + x[1] * 3 - abs(-x[1]), x[0] * 5 / x[1], minimum(x[0], x[1]),
                            maximum(x[0], x[1])};
           })
      .forward_only();
  table
      .add("logic", small,
           [](const Tensors& x) {
             const Tensor a = x[0] > 0;
             const Tensor b = cast(x[1], DType::Bool);
             return Tensors{logical_and(a, b), logical_or(a, logical_not(b)), logical_xor(a, b),
                            where(a, x[0], x[1])};
           })
      .forward_only();
  table
      .add("cast", {floats({5, 7}, -9, 9), integers({5, 7}, -9, 9)},
           [](const Tensors& x) {
             return Tensors{cast(x[0], DType::I32), cast(abs(x[0]), DType::U32),
                            cast(x[0], DType::F16), cast(x[1], DType::F32), cast(x[1], DType::U32)};
           })
      .forward_only();
}

void add_sources(Table& table) {
  table
      .add("constants", {floats({})},
           [](const Tensors& x) {
             const Device device = x[0].device();
             return Tensors{full({3, 5}, 2.5, DType::F16, device), zeros({7}, DType::F32, device),
                            full({2}, -7, DType::I32, device), arange(1029, DType::U32, device),
                            transpose(reshape(arange(35, DType::F32, device), {5, 7}))};
           })
      .forward_only();
  table
      .add("random", {keys(), integers({9}, 0, 100)},
           [](const Tensors& x) {
             return Tensors{uniform({9, 31}, x[0]), fold_key(x[0], x[1]), fold_key(x[0], 7)};
           })
      .forward_only();
  table.add("normal", {keys()}, [](const Tensors& x) { return Tensors{normal({9, 31}, x[0])}; })
      .forward_only();
  const auto drop = [](const Tensors& x) { return Tensors{dropout(x[0], 0.3F, x[1])}; };
  table.add("dropout", {floats({9, 31}), keys()}, drop);
  table.add("dropout_paged", {floats({80, 64}), keys()}, drop).paged();
}

}  // namespace

void add_elementwise_cases(Table& table) {
  add_functions(table);
  add_chains(table);
  add_integers(table);
  add_sources(table);
}

}  // namespace weft::test
