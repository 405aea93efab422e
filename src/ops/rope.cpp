#include "ops/rope.h"

#include <cmath>
#include <numbers>

#include "ops/common.h"

namespace weft {
namespace ops {

std::string Rope::describe() const {
  return concat("rope(", pairing == RopePairing::Halves ? "halves" : "adjacent",
                inverse ? ", inverse)" : ")");
}

Types Rope::infer(const Types& inputs) const {
  const Shape& x = inputs[0].shape;
  const Shape& rotation = inputs[1].shape;
  const auto has_rows = [&](std::int64_t rows) {
    return inputs[1] == Type{{rows, x[1], 2, rotation[3]}, DType::F32};
  };
  require_inputs(x.size() == 4 && rotation.size() == 4 && 2 * rotation[3] <= x[3] &&
                     is_floating(inputs[0].dtype) && (has_rows(x[0]) || has_rows(1)),
                 "rope", "floats [B, T, H, D], and an f32 rotation [B or 1, T, 2, D/2 or less]",
                 inputs);
  return {inputs[0]};
}

// A rotation's transpose is the rotation back.
Tensors Rope::gradient(const Tensors& inputs, const Tensors& /*outputs*/,
                       const Tensors& cotangents) const {
  return {graph::make<Rope>({cotangents[0], inputs[1]}, pairing, !inverse), {}};
}

Tensors Rope::composite(const Tensors& inputs) const {
  const Tensor& x = inputs[0];
  if (const std::int64_t turned = 2 * inputs[1].size(3); turned < x.size(3)) {
    const Tensors parts = split(x, 3, {turned, x.size(3) - turned});
    return {concatenate({composite({parts[0], inputs[1]})[0], parts[1]}, 3)};
  }
  // Each pair lies along `axis`, and each token has one row of cosines and one of sines.
  const int axis = pairing == RopePairing::Halves ? 3 : 4;
  Shape pairs{x.size(0), x.size(1), x.size(2), x.size(3) / 2, x.size(3) / 2};
  pairs[axis] = 2;
  Shape row{inputs[1].size(0), x.size(1), 1, pairs[3], pairs[4]};
  row[axis] = 1;

  const Tensors pair = split(reshape(x, pairs), axis, {1, 1});
  const Tensors rows = split(inputs[1], 2, {1, 1});
  const auto times = [&](int element, int which) {
    return widen(pair[element]) * reshape(rows[which], row);
  };
  const Tensor first = inverse ? times(0, 0) + times(1, 1) : times(0, 0) - times(1, 1);
  const Tensor second = inverse ? times(1, 0) - times(0, 1) : times(1, 0) + times(0, 1);
  return {reshape(concatenate({convert(first, x.dtype()), convert(second, x.dtype())}, axis),
                  x.shape())};
}

}  // namespace ops

// An angle is counted in steps of 2⁻³² turns, so that u32 arithmetic drops its whole turns exactly.
// What a frequency has beyond a whole number of steps is tiny, and is added in f32.
Tensor rope_rotation(const Tensor& positions, const std::vector<double>& frequencies,
                     float magnitude) {
  require(positions.dtype() == DType::I32, "RoPE takes i32 positions, not ", positions.dtype(),
          '.');
  constexpr double kTurn = 2 * std::numbers::pi;
  constexpr double kStep = kTurn / 0x1p32;
  constexpr std::uint32_t kQuarterTurn = 1U << 30U;

  std::vector<std::uint32_t> steps;
  std::vector<float> rests;
  for (const double frequency : frequencies) {
    require(std::isfinite(frequency) && frequency >= 0,
            "RoPE's frequencies must be 0 or more, not ", frequency, '.');
    const double exact = std::fmod(frequency, kTurn) / kStep;
    steps.push_back(static_cast<std::uint32_t>(static_cast<std::uint64_t>(exact)));
    rests.push_back(static_cast<float>(exact - std::floor(exact)));
  }
  const Device device = positions.device();
  const Shape row{std::ssize(frequencies)};
  Shape column = positions.shape();
  column.insert(column.end(), {1, 1});
  Shape shape = positions.shape();
  shape.insert(shape.end(), {2, row[0]});
  const Tensor position = broadcast_to(reshape(positions, column), shape);

  // A cosine is a sine a quarter turn later. Half a turn goes on here and comes off below, which
  // leaves the angle between -π and π, where every GPU's sine is accurate.
  const Tensor start = tensor(std::vector{3 * kQuarterTurn, 2 * kQuarterTurn}, {2, 1}, device);
  const Tensor phase = cast(position, DType::U32) * tensor(steps, row, device) + start;
  const Tensor rest = cast(position, DType::F32) * tensor(rests, row, device);
  return sin((cast(phase, DType::F32) - 0x1p31 + rest) * kStep) * magnitude;
}

Tensor rope(const Tensor& x, const Tensor& rotation, RopePairing pairing) {
  return graph::make<ops::Rope>({x, rotation}, pairing, false);
}

}  // namespace weft
