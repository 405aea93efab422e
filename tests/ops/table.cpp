#include "ops/table.h"

#include <weft/transforms.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "base/half.h"
#include "support/devices.h"

namespace weft::test {
namespace {

constexpr std::uint32_t kFirstWeightSeed = 100;

template <class T>
Tensor converted(const std::vector<float>& values, const Shape& shape, const Device& device) {
  return tensor(std::vector<T>(values.begin(), values.end()), shape, device);
}

/// Converts on the host, so that no kernel runs before the one under test.
Tensor upload(const Input& input, std::uint32_t seed, bool wide, const Device& device) {
  std::vector<float> values = input.values;
  if (values.empty())
    values = random_values(element_count(input.shape), seed, input.low, input.high);
  if (!is_floating(input.dtype)) {
    for (float& value : values) value = std::floor(value);
    return input.dtype == DType::I32 ? converted<std::int32_t>(values, input.shape, device)
                                     : converted<std::uint32_t>(values, input.shape, device);
  }
  if (is_half(input.dtype)) {
    const bool is_f16 = input.dtype == DType::F16;
    std::vector<std::uint16_t> bits(values.size());
    is_f16 ? f32_to_f16(values, bits) : f32_to_bf16(values, bits);
    if (!wide) return from_bytes(std::as_bytes(std::span(bits)), input.shape, input.dtype, device);
    is_f16 ? f16_to_f32(bits, values) : bf16_to_f32(bits, values);
  }
  return wide ? converted<double>(values, input.shape, device)
              : tensor(values, input.shape, device);
}

}  // namespace

Input floats(const Shape& shape, float low, float high) { return {shape, DType::F32, low, high}; }

Input halves(const Shape& shape, float low, float high) { return {shape, DType::F16, low, high}; }

Input integers(const Shape& shape, int low, int high) {
  return {shape, DType::I32, static_cast<float>(low), static_cast<float>(high)};
}

Input integers(const Shape& shape, const std::vector<float>& values) {
  return {.shape = shape, .dtype = DType::I32, .values = values};
}

Input keys(const Shape& shape) { return {shape, DType::U32, 0, 4e9}; }

Input settings(const Shape& shape, const std::vector<float>& values) {
  return {.shape = shape, .values = values, .is_setting = true};
}

Input weights(const Shape& shape, std::int64_t depth, DType dtype) {
  const float bound = 3 / std::sqrt(static_cast<float>(depth));
  return {shape, dtype, -bound, bound};
}

Case& Case::mixed(Precision kind) {
  precision = kind;
  return rounds(3);
}

Case& Case::rounds(int times) {
  roundings = times;
  return *this;
}

Case& Case::in_bytes(int times) {
  leeway = ops::Leeway::Bytes;
  byte_roundings = times;
  return *this;
}

// Each of two lanes rounds its running sum 32 times, when that holds 16 terms on average. The
// operands and the sum of the lanes are rounded once each.
Case& Case::in_short_sums() {
  leeway = ops::Leeway::ShortSums;
  return rounds(16 + 3);
}

Case& Case::forward_only() {
  has_gradient = false;
  return *this;
}

Case& Case::paged() {
  is_paged = true;
  return *this;
}

std::optional<DType> Case::half() const {
  if (precision != Precision::F32) return operand_type(precision);
  if (leeway == ops::Leeway::ShortSums) return DType::F16;
  const auto input = std::ranges::find_if(inputs, is_half, &Input::dtype);
  return input == inputs.end() ? std::nullopt : std::optional(input->dtype);
}

bool Case::fits_tiny_limits() const {
  return is_paged || std::all_of(inputs.begin(), inputs.end(), [](const Input& input) {
           return element_count(input.shape) <= kTinyBindingBytes / 4;
         });
}

bool Case::is_differentiated(std::size_t input) const {
  return has_gradient && is_floating(inputs[input].dtype) && !inputs[input].is_setting;
}

Tensors Case::arguments(const Device& device, bool wide) const {
  Tensors result;
  for (const Input& input : inputs) {
    result.push_back(upload(input, result.size(), wide && !input.is_setting, device));
  }
  return result;
}

Tensors Case::outputs(const Tensors& arguments) const {
  const PrecisionScope scope(precision);
  const ops::LeewayScope allowed(leeway);
  return function(arguments);
}

Tensor Case::loss(const Tensors& arguments) const {
  Tensor total;
  std::uint32_t seed = kFirstWeightSeed;
  for (const Tensor& output : outputs(arguments)) {
    if (!is_floating(output.dtype())) continue;
    const Tensor term = sum(output * random_tensor(output.shape(), seed++, output.device()));
    total = total.defined() ? total + term : term;
  }
  return total;
}

Tensors Case::gradients(const Tensors& arguments) const {
  const Tensors all = value_and_grad([&](const Tensors& x) { return loss(x); }, arguments).second;
  Tensors wanted;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (is_differentiated(i)) wanted.push_back(all[i]);
  }
  return wanted;
}

Case& Table::add(std::string name, std::vector<Input> inputs, Case::Function function) {
  return cases_.emplace_back(Case{std::move(name), std::move(inputs), std::move(function)});
}

const std::vector<Case>& Table::cases() {
  static const Table table = [] {
    Table result;
    add_elementwise_cases(result);
    add_view_cases(result);
    add_indexing_cases(result);
    add_reduction_cases(result);
    add_matmul_cases(result);
    add_packed_cases(result);
    add_rounded_cases(result);
    add_layer_cases(result);
    add_convolution_cases(result);
    add_loss_cases(result);
    add_attention_cases(result);
    add_expert_cases(result);
    add_recurrent_cases(result);
    return result;
  }();
  return table.cases_;
}

}  // namespace weft::test
