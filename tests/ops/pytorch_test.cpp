// Every op and gradient against what PyTorch answered to the same cases in oracle/ops.py. The
// functions of one float are in elementwise_test.cpp. The op table ties the other devices to the
// CPU.

#include <weft/checked.h>
#include <weft/convolution.h>
#include <weft/losses.h>
#include <weft/ops.h>
#include <weft/transforms.h>

#include <functional>
#include <map>

#include "oracle/answers.h"
#include "support/devices.h"

namespace weft::test {
namespace {

using Function = std::function<Tensors(const Tensors&)>;
using Cases = std::map<std::string, Function>;

/// A name, and the outputs for the inputs `x`.
#define CASE(name, ...) \
  {#name, []([[maybe_unused]] const Tensors& x) { return Tensors{__VA_ARGS__}; }}

Tensors both(const Sorted& sorted) { return {sorted.values, sorted.indices}; }

constexpr auto kReductions = {LossReduction::Mean, LossReduction::Sum, LossReduction::None};

Tensors all_reductions(decltype(mse_loss) loss, const Tensors& x) {
  Tensors outputs;
  for (const LossReduction reduction : kReductions) outputs.push_back(loss(x[0], x[1], reduction));
  return outputs;
}

Tensors all_reductions(decltype(nll_loss) loss, const Tensors& x, ClassLossOptions options) {
  Tensors outputs;
  for (const LossReduction reduction : kReductions) {
    options.reduction = reduction;
    outputs.push_back(loss(x[0], x[1], options));
  }
  return outputs;
}

Tensors two_adam_steps(const Tensor& parameters, const Tensor& gradient) {
  const AdamStepOptions settings{.rate = 0.1, .beta1 = 0.8, .beta2 = 0.9, .epsilon = 0.01};
  const AdamState first = checked_adam_step({parameters}, gradient, 1, settings);
  const AdamState second = checked_adam_step(first, square(gradient), 2, settings);
  return {second.parameters, second.first_moment, second.second_moment};
}

Cases making_cases() {
  return {
      CASE(zeros, zeros({2, 1}, DType::F32, device())),
      CASE(ones, ones({1, 2}, DType::F32, device())),
      CASE(full, full({2}, 1.5, DType::F32, device())),
      CASE(scalar, scalar(-0.25, DType::F32, device())),
      CASE(arange, arange(3, DType::I32, device()), arange(1, 2, 0.3, DType::F32, device()),
           arange(7, -2, -3, DType::I32, device())),
      CASE(linspace, linspace(-1, 2, 5, DType::F32, device()),
           linspace(3, 4, 1, DType::F32, device())),
      CASE(eye, eye(2, DType::F32, device()), eye(2, 3, DType::F32, device())),
      CASE(cast, cast(x[0], DType::I32), cast(x[0], DType::Bool)),
  };
}

Cases shape_cases() {
  return {
      CASE(reshape, reshape(x[0], {3, -1})),
      CASE(permute, permute(x[0], {2, 0, 1})),
      CASE(transpose, transpose(x[0])),
      CASE(broadcast_to, broadcast_to(x[0], {2, 2, 3})),
      CASE(squeeze, squeeze(x[0], -1), squeeze(x[0])),
      CASE(unsqueeze, unsqueeze(x[0], 0), unsqueeze(x[0], -1)),
      CASE(flatten, flatten(x[0], 1)),
      CASE(slice, slice(x[0], 0, 1, -2), slice(x[0], 0, {}, {}, 2), slice(x[0], 0, 1, {}, 3),
           slice(x[0], 0, 4, {}, 2), slice(x[0], 0, 3, 3)),
      CASE(slice_backwards, slice(x[0], 0, {}, {}, -1), slice(x[0], 0, -2, 0, -2)),
      CASE(slice_clipped, slice(x[0], 0, -99, 2), slice(x[0], 0, 5, 99), slice(x[0], 0, 4, 2),
           slice(x[0], 0, 99, {})),
      CASE(slice_update, slice_update(x[0], x[1], 1, 1, {}),
           slice_update(x[0], x[1], 1, {}, {}, 2)),
      CASE(index, x[0][1], x[0][-1][2], x[0][0][x[1]]),
      CASE(repeat, repeat(x[0], 2, 1)),
      CASE(tile, tile(x[0], {2}), tile(x[0], {2, 1, 2})),
      CASE(like, zeros_like(x[0]), ones_like(x[0]), full_like(x[0], 3)),
      CASE(select, select(x[0], 1, -1)),
      CASE(split, split(x[0], -1, {1, 2})),
      CASE(concatenate, concatenate(x, -1)),
      CASE(stack, stack(x, -1)),
      CASE(pad, pad(x[0], -1, 2, 1, 0.5)),
      CASE(stop_gradient, x[0] * stop_gradient(x[0])),
      CASE(flip, flip(x[0], 1), flip(x[0], {0, 2})),
      CASE(take, take(x[0], 1, x[1])),
      CASE(take_rows, take_rows(x[0], x[1])),
      CASE(gather, gather(x[0], -1, x[1])),
      CASE(gather_broadcast, gather(unsqueeze(x[0], 0), 1, x[1])),
      CASE(scatter_add, scatter_add(x[0], 1, x[1], slice(transpose(x[2]), 0, 0, 2))),
      CASE(scatter_add_rows,
           scatter_add(transpose(x[0]), 0, unsqueeze(x[1], 1), slice(x[2], 1, 0, 2))),
      CASE(one_hot, one_hot(x[0], 3)),
      CASE(tril, tril(x[0]), tril(x[0], -1)),
      CASE(triu, triu(x[0]), triu(x[0], 1)),
  };
}

Cases elementwise_cases() {
  return {
      CASE(add, x[0] + x[1]),
      CASE(subtract, x[0] - x[1]),
      CASE(multiply, x[0] * x[1]),
      CASE(divide, x[0] / x[1]),
      CASE(compare, (x[0] < 1), (x[0] <= 1), (x[0] > 0), (x[0] >= 0), (x[0] == 3), (x[0] != 3)),
      CASE(logic, (x[0] > 0) & (x[1] > 0), (x[0] > 0) | (x[1] > 0), (x[0] > 0) ^ (x[1] > 0),
           ~(x[0] > 0)),
      CASE(is_finite, is_finite(1 / x[0])),
      CASE(where, where(x[0] > 0, x[1], x[2])),
      CASE(minimum, minimum(x[0], x[1])),
      CASE(maximum, maximum(x[0], x[1])),
      CASE(pow, pow(x[0], x[1])),
      CASE(negate, -x[0]),
      CASE(rounding, floor(x[0]), ceil(x[0]), round(x[0])),
      CASE(remainder, remainder(x[0], x[1]), remainder(x[2], 2), remainder(7, x[2])),
      CASE(is_close, is_close(x[0], x[1], {.relative = 0.5, .absolute = 1}),
           is_close(x[0], x[0] + 1e-5),
           tensor(std::vector{allclose(x[0], x[0] * (1 + 5e-6)), allclose(x[0], x[1])}, {2},
                  device())),
  };
}

Cases reduction_cases() {
  return {
      CASE(sum, sum(x[0]), sum(x[0], {0, -1}, true)),
      CASE(mean, mean(x[0]), mean(x[0], {-2})),
      CASE(prod, prod(x[0], 1), prod(x[1], 1, true), prod(x[1])),
      CASE(any_and_all, any(x[0], 0), all(x[0], 1), any(x[0] > 2), all(x[0] > 0)),
      CASE(max, max(x[0], {-1}), argmax(x[0], -1)),
      CASE(min, min(x[0], {-1}), argmin(x[0], -1)),
      CASE(variance, variance(x[0]), variance(x[0], {1}, true, 1)),
      CASE(standard_deviation, standard_deviation(x[0], {0, 2}),
           standard_deviation(x[0], {}, false, 1)),
      CASE(logsumexp, logsumexp(x[0], {1}), logsumexp(x[0] * 400, {0, 2}, true)),
      CASE(softmax, softmax(x[0], 1)),
      CASE(log_softmax, log_softmax(x[0], 0)),
      CASE(cumulative_sum, cumulative_sum(x[0], -2)),
      CASE(linear_scan, linear_scan(x[0], x[1], 1)),
      CASE(linear_scan_from, linear_scan(unsqueeze(x[0], -1), x[1], 1, x[2])),
      CASE(sort, both(sort(x[0]))),
      CASE(top_k, both(top_k(x[0], 2, 0))),
      CASE(matmul, matmul(x[0], x[1])),
      CASE(matmul_batches, matmul(unsqueeze(x[0], 1), transpose(select(x[1], 0, 0)))),
      CASE(matmul_vectors, matmul(x[0], x[0]), matmul(x[1], x[0]), matmul(x[0], x[2]),
           matmul(transpose(x[2]), x[0])),
      CASE(linear, linear(x[0], transpose(x[1]), x[2])),
      CASE(project, project(x[0], x[1], x[2])),
      CASE(einsum, einsum("ij,bjk->bik", {x[0], x[1]}), einsum("ji", {x[0]}),
           einsum("iji->j", {x[1]}), einsum("...j, j", {x[0], x[2]}),
           einsum("ab,b,cba->ca", {x[0], x[2], x[1]}), einsum("i,j", {x[2], x[2]}),
           einsum("...jk,...j->...k", {x[1], unsqueeze(x[2], 0)})),
      CASE(layer_norm, layer_norm(x[0], x[1], select(x[2], 0, 0))),
      CASE(rms_norm, rms_norm(x[0], x[1])),
      CASE(attention, attention(x[0], x[1], x[2])),
  };
}

Tensor attend(const Tensors& x, const Tensor& mask) {
  return attention(x[0], x[1], sin(x[1]), {.causal = false, .mask = mask});
}

Cases signal_cases() {
  constexpr Interpolation kLinear = Interpolation::Linear;
  return {
      CASE(attention_masked, attend(x, x[2]), attend(x, x[2] > max(x[2][1][0]))),
      CASE(conv1d, conv1d(x[0], x[1]),
           conv1d(x[0], x[1], x[2], {.stride = 2, .padding = 3, .dilation = 2})),
      CASE(conv2d,
           conv2d(x[0], x[1], x[2], {.stride = {2, 1}, .padding = {1, 0}, .dilation = {1, 2}}),
           conv2d(x[0], x[3], {.stride = 3, .padding = 2, .groups = 2})),
      CASE(conv_transpose1d,
           conv_transpose1d(x[0], x[1], x[2], {.stride = 2, .padding = 1, .output_padding = 1}),
           conv_transpose1d(x[0], x[1], {.padding = 5, .dilation = 2, .groups = 2})),
      CASE(
          conv_transpose2d,
          conv_transpose2d(
              x[0], x[1],
              {.stride = {2, 3}, .padding = {3, 2}, .dilation = {2, 1}, .output_padding = {0, 1}})),
      CASE(max_pool,
           max_pool1d(x[0], 2, {.stride = 3, .padding = 1, .dilation = 2, .ceil_mode = true}),
           max_pool2d(stop_gradient(minimum(x[1], 0)) + (x[1] - stop_gradient(x[1])), 3,
                      {.stride = 2, .padding = 1}),
           max_pool2d(x[1], 2, {.ceil_mode = true})),
      CASE(avg_pool, avg_pool1d(x[0], 3),
           avg_pool2d(x[1], 3, {.stride = 2, .padding = 1, .ceil_mode = true}),
           avg_pool2d(x[1], {2, 3},
                      {.stride = 2, .padding = 1, .ceil_mode = true, .counts_padding = false})),
      CASE(adaptive_pool, adaptive_avg_pool1d(x[0], 3), adaptive_max_pool1d(x[0], 9),
           adaptive_avg_pool2d(x[1], {3, 2}), adaptive_max_pool2d(x[1], {2, 1})),
      CASE(interpolate, upsample(x[0], 2), interpolate(x[0], 4, {kLinear, true}),
           interpolate(x[1], {3, 7}), upsample(x[1], {1, 2}, {kLinear}),
           interpolate(x[1], {7, 3}, {kLinear})),
      CASE(batch_norm, batch_norm(x[0], x[1], select(x[2], 1, 0)),
           batch_norm(transpose(x[2]), x[1], {},
                      {stop_gradient(x[1]), exp(stop_gradient(x[1])), 0.1F})),
      CASE(group_norm, group_norm(x[0], 1, x[1], select(x[2], 1, 0)), group_norm(x[0], 2, {}, {})),
  };
}

Cases loss_cases() {
  return {
      CASE(mse_loss, all_reductions(mse_loss, x)),
      CASE(binary_cross_entropy, all_reductions(binary_cross_entropy, x)),
      CASE(binary_cross_entropy_with_logits, all_reductions(binary_cross_entropy_with_logits, x)),
      CASE(kl_div, kl_div(x[0], x[1], LossReduction::BatchMean), kl_div(x[0], x[1]),
           kl_div(x[0], x[2], LossReduction::None, true)),
      CASE(nll_loss, all_reductions(nll_loss, x, {.ignore_index = 0})),
      CASE(cross_entropy, cross_entropy(x[0], x[1])),
      CASE(cross_entropy_loss,
           all_reductions(cross_entropy_loss, x, {.ignore_index = 2, .label_smoothing = 0.1})),
      CASE(cross_entropy_weighted,
           cross_entropy_loss(x[0], x[1],
                              {.ignore_index = 1, .row_weights = x[2], .label_smoothing = 0.2})),
      CASE(classifier_loss, classifier_loss(x[0], x[0], x[1])),
      CASE(categorical_log_probability, categorical_log_probability(x[0], x[1])),
      CASE(categorical_entropy, categorical_entropy(x[0])),
      CASE(checked_cross_entropy_terms, checked_cross_entropy_terms(x[0], x[1]),
           checked_cross_entropy_terms(x[0], x[1], {.multi_label = true})),
      CASE(checked_adam_step, two_adam_steps(x[0], x[1])),
  };
}

#undef CASE

Cases all_cases() {
  Cases cases = making_cases();
  for (const auto family :
       {shape_cases, elementwise_cases, reduction_cases, signal_cases, loss_cases}) {
    cases.merge(family());
  }
  return cases;
}

/// With f64 floats, integers are i64.
Tensors inputs_of(const Json& answer, DType floats) {
  const DType integers = floats == DType::F64 ? DType::I64 : DType::I32;
  Tensors inputs;
  for (const std::string& name : answer.get<std::vector<std::string>>("of")) {
    const Json& input = answers("ops").at("inputs").at(name);
    const Tensor exact =
        tensor(input.get<std::vector<double>>("values"), input.get<Shape>("shape"), device());
    inputs.push_back(cast(exact, input.get<bool>("floats") ? floats : integers));
  }
  return inputs;
}

Tensor weighted_sum(const Tensors& outputs) {
  Tensors terms;
  for (const Tensor& y : outputs) {
    if (!is_floating(y.dtype())) continue;
    terms.push_back(sum(flatten(y) * cos(arange(y.count(), DType::F64, device()) + 1)));
  }
  return sum(stack(terms));
}

void expect_answer(const Function& function, const Json& answer, DType floats, double tolerance) {
  const Tensors inputs = inputs_of(answer, floats);
  const Tensors outputs = function(inputs);
  const std::vector<Json>& expected = answer.at("outputs").items();
  ASSERT_EQ(outputs.size(), expected.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_EQ(outputs[i].shape(), expected[i].get<Shape>("shape")) << "output " << i;
    EXPECT_TRUE(all_close(outputs[i], expected[i].get<std::vector<double>>("values"), tolerance))
        << "output " << i;
  }

  if (answer.find("gradients") == nullptr) return;
  Tensors gradients =
      value_and_grad([&](const Tensors& x) { return weighted_sum(function(x)); }, inputs).second;
  std::erase_if(gradients, [](const Tensor& x) { return !is_floating(x.dtype()); });
  const auto slopes = answer.get<std::vector<std::vector<double>>>("gradients");
  ASSERT_EQ(gradients.size(), slopes.size());
  for (std::size_t i = 0; i < slopes.size(); ++i) {
    EXPECT_TRUE(all_close(gradients[i], slopes[i], tolerance)) << "gradient " << i;
  }
}

// The answers are stored with seven digits.
TEST(PyTorch, AgreesOnEveryOpAndGradient) {
  const Cases cases = all_cases();
  EXPECT_EQ(cases.size() + 1, answers("ops").members().size());  // The inputs are a member too.
  for (const auto& [name, function] : cases) {
    SCOPED_TRACE(name);
    expect_answer(function, answers("ops").at(name), DType::F64, 1e-6);
    expect_answer(function, answers("ops").at(name), DType::F32, 1e-5);
  }
}

}  // namespace
}  // namespace weft::test
