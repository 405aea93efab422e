#include "ops/scan.h"

#include "ops/common.h"
#include "ops/lines.h"

namespace weft {
namespace ops {
namespace {

/// Moves each element of `lines` one step on in a direction. Zeros take the first step.
Tensor delayed(const Tensor& lines, Direction direction) {
  if (lines.size(1) == 0) return lines;
  return direction == Direction::Forward ? pad(slice(lines, 1, 0, -1), 1, 1, 0)
                                         : pad(slice(lines, 1, 1, {}), 1, 0, 1);
}

}  // namespace

std::string Scan::describe() const {
  return direction == Direction::Forward ? "scan" : "scan(backward)";
}

Types Scan::infer(const Types& inputs) const {
  const Type& values = inputs[0];
  const Type& gates = inputs.back();
  const bool gates_fit = inputs.size() == 1 || gates.dtype == DType::Bool ||
                         is_one_family({values.dtype, gates.dtype});
  require_inputs(values.shape.size() == 3 && values.dtype != DType::Bool &&
                     gates.shape == values.shape && gates_fit,
                 "scan", "lines of numbers and perhaps their gates", inputs);
  return {{values.shape, widened(values.dtype)}};
}

// h[t] reaches the result directly and through h[t + 1], so its gradient is d[t] = g[t] +
// gates[t + 1] · d[t + 1]: a scan the other way.
Tensors Scan::gradient(const Tensors& inputs, const Tensors& outputs,
                       const Tensors& cotangents) const {
  const Direction back = direction == Direction::Forward ? Direction::Backward : Direction::Forward;
  if (inputs.size() == 1) return {graph::make<Scan>(cotangents, back)};
  const Tensor d = graph::make<Scan>({cotangents[0], delayed(inputs[1], back)}, back);
  return {d, d * delayed(outputs[0], direction)};
}

}  // namespace ops

Tensor cumulative_sum(const Tensor& x, int axis) {
  const Tensor numbers = x.dtype() == DType::Bool ? cast(x, DType::I32) : x;
  return reshape(graph::make<ops::Scan>({ops::as_lines(numbers, axis)}, ops::Direction::Forward),
                 x.shape());
}

Tensor linear_scan(const Tensor& a, const Tensor& b, int axis, const Tensor& initial) {
  ops::require_inputs(is_floating(a.dtype()) && is_floating(b.dtype()), "linear_scan", "floats",
                      graph::types_of({a, b}));
  const Shape shape = ops::broadcast_shape(a.shape(), b.shape(), "linear_scan");
  const Tensors operands = ops::in_one_family({a, b});
  const Tensor gates = broadcast_to(ops::widen(operands[0]), shape);
  Tensor values = broadcast_to(ops::widen(operands[1]), shape);
  if (initial.defined()) {
    const int along = ops::axis_of(values, axis);
    Shape state = shape;
    state.erase(state.begin() + along);
    require(ops::broadcast_shape(initial.shape(), state, "linear_scan") == state,
            "linear_scan cannot start from ", initial.shape(), "; that must broadcast to ", state,
            ", which is ", shape, " without axis ", axis, ".");
    const Tensor start = unsqueeze(broadcast_to(cast(initial, values.dtype()), state), along);
    const Tensor is_first = equal(ops::indices(shape, along, DType::I32, a.device()), 0);
    values = where(is_first, gates * start + values, values);
  }
  const Tensor states = graph::make<ops::Scan>(
      {ops::as_lines(values, axis), ops::as_lines(gates, axis)}, ops::Direction::Forward);
  return ops::convert(reshape(states, shape), a.dtype() == b.dtype() ? a.dtype() : states.dtype());
}

}  // namespace weft
