#include "ops/delta_rule.h"
#include "ops/short_convolution.h"
#include "ops/table.h"

namespace weft::test {
namespace {

struct Setup {
  std::int64_t batch = 1;
  std::int64_t tokens = 0;
  std::int64_t key_size = 8;
  std::int64_t value_size = key_size;
  /// The first position and the real tokens of each row. Without them there is no state.
  std::vector<float> spans{};

  /// The rows take the slots from the last down, and leave the first alone.
  void add_recurrence(std::vector<Input>& inputs, Shape state) const {
    state.insert(state.begin(), batch + 1);
    std::vector<float> slots(batch);
    for (std::int64_t row = 0; row < batch; ++row) slots[row] = static_cast<float>(batch - row);
    inputs.insert(inputs.end(), {{.shape = state, .is_setting = true},
                                 integers({batch, 2}, spans),
                                 integers({batch}, slots)});
  }
};

/// q and k are parts of one tensor, as in a model, where they share a binding.
Tensors operands_in(const Tensors& x) {
  return {slice(x[0], 2, 0, 2), slice(x[0], 2, 2, 4), x[1], x[2], x[3]};
}

void add_delta_rule(Table& table, const std::string& name, const Setup& setup) {
  const Shape heads{setup.batch, setup.tokens, 4};
  std::vector<Input> inputs{floats({setup.batch, setup.tokens, 4, setup.key_size}),
                            floats({setup.batch, setup.tokens, 4, setup.value_size}),
                            floats(heads, -0.5F, 0), floats(heads, 0, 1)};
  if (setup.spans.empty()) {
    table.add("delta_rule_" + name, inputs,
              [](const Tensors& x) { return Tensors{ops::delta_rule(operands_in(x))}; });
    return;
  }
  setup.add_recurrence(inputs, {4, setup.value_size, setup.key_size});
  const auto function = [](const Tensors& x) {
    const ops::Recurrence recurrence{Variable(x[4]), x[5], x[6]};
    const Tensor out = ops::delta_rule(operands_in(x), recurrence);
    return Tensors{out, recurrence.states.value()};
  };
  table.add("delta_rule_" + name, inputs, function).forward_only();
}

void add_convolution(Table& table, const std::string& name, const Setup& setup,
                     std::int64_t channels, std::int64_t taps) {
  std::vector<Input> inputs{floats({setup.batch, setup.tokens, channels}),
                            floats({channels, taps})};
  setup.add_recurrence(inputs, {taps - 1, channels});
  const auto function = [](const Tensors& x) {
    const ops::Recurrence recurrence{Variable(x[2]), x[3], x[4]};
    const Tensor out = ops::short_convolution(x[0], x[1], recurrence);
    return Tensors{out, recurrence.states.value()};
  };
  table.add("short_convolution_" + name, inputs, function).forward_only();
}

}  // namespace

void add_recurrent_cases(Table& table) {
  add_delta_rule(table, "short", {.batch = 2, .tokens = 5, .key_size = 3, .value_size = 5});
  add_delta_rule(table, "three_chunks", {.tokens = 150});
  add_delta_rule(table, "step",
                 {.batch = 3, .tokens = 1, .key_size = 128, .spans = {9, 1, 0, 1, 4, 0}});
  add_delta_rule(
      table, "prompt",
      {.batch = 2, .tokens = 70, .key_size = 32, .value_size = 24, .spans = {0, 70, 5, 33}});

  table.add("short_convolution", {floats({2, 9, 5}), floats({5, 3})},
            [](const Tensors& x) { return Tensors{ops::short_convolution(x[0], x[1])}; });
  table.add("short_convolution_packed",
            {floats({1, 6, 5}), floats({5, 4}), integers({1, 6}, {0, 0, 1, 2, 2, 2})},
            [](const Tensors& x) { return Tensors{ops::short_convolution(x[0], x[1], x[2])}; });
  add_convolution(table, "step", {.batch = 3, .tokens = 1, .spans = {9, 1, 0, 1, 4, 0}}, 70, 4);
  add_convolution(table, "prompt", {.batch = 3, .tokens = 37, .spans = {0, 37, 5, 2, 0, 1}}, 16, 3);
}

}  // namespace weft::test
