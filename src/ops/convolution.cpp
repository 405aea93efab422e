#include "ops/convolution.h"

#include <algorithm>

#include "ops/common.h"

namespace weft::ops {
namespace {

/// [G, N, H, W, C] as [N, H, W, G, C], and back.
Tensor groups_inside(const Tensor& x) { return permute(x, {1, 2, 3, 0, 4}); }
Tensor groups_outside(const Tensor& x) { return permute(x, {3, 0, 1, 2, 4}); }

/// For each weight in row-major order, what it meets in every window: [N, down, across, G, C].
Tensors taps_by_weight(const Tensor& x, const ConvolutionSpec& spec) {
  const auto& [down, across] = spec.windows;
  // Padding the second axis first leaves one copy for all taps.
  const Tensor wide = taps_of(x, 2, {.before = across.before, .count = across.room()})[0];
  Window within = across;
  within.before = 0;
  Tensors taps;
  for (const Tensor& row : taps_of(wide, 1, down)) {
    for (const Tensor& tap : taps_of(row, 2, within)) taps.push_back(tap);
  }
  if (spec.is_reversed) std::ranges::reverse(taps);
  return taps;
}

/// The patches as matrices [G, windows, C · taps].
Tensor patches_of(const Tensor& x, const ConvolutionSpec& spec) {
  return flatten(groups_outside(flatten(stack(taps_by_weight(x, spec), -1), -2)), 1, 3);
}

/// Weights that `Phases::rows` slides along `axis`: that axis becomes its taps and its phases.
Tensor by_phase(const Tensor& weights, int axis, const Window& window, const Phases& phases) {
  if (phases.count == 1) return unsqueeze(weights, axis + 1);
  Tensor spread =
      flatten(pad(unsqueeze(weights, axis + 1), axis + 1, 0, window.dilation - 1), axis, axis + 1);
  spread = slice(spread, axis, 0, window.span());
  spread = pad(spread, axis, phases.shift,
               (phases.rows.size * phases.count) - phases.shift - window.span());
  Shape shape = with_extent(weights.shape(), axis, phases.count);
  shape.insert(shape.begin() + axis, phases.rows.size);
  return reshape(spread, shape);
}

}  // namespace

std::string ConvolutionSpec::describe() const {
  return concat('(', windows[0].describe(), ", ", windows[1].describe(),
                is_reversed ? ", reversed)" : ")");
}

// The phases of a strided convolution become channels of the result.
Tensor convolve_back(const Tensor& cotangent, const Tensor& weights, const ConvolutionSpec& spec,
                     const Shape& extents) {
  const Phases down(spec.windows[0], extents[0]);
  const Phases across(spec.windows[1], extents[1]);
  // The channels stay last while the weights are rearranged, so that long runs of them move at
  // once.
  const Tensor by_tap = permute(weights, {0, 3, 4, 1, 2});
  const Tensor phased =
      by_phase(by_phase(by_tap, 2, spec.windows[1], across), 1, spec.windows[0], down);
  // [G, taps, phases, taps, phases, O, C] → [G, taps, taps, O, phases · C] → [G, phases · C, O,
  // taps, taps]
  const Tensor turned =
      permute(flatten(permute(phased, {0, 1, 3, 5, 2, 4, 6}), 4), {0, 4, 3, 1, 2});
  const Tensor sums =
      graph::make<Convolution>({groups_inside(cotangent), turned},
                               ConvolutionSpec{{down.rows, across.rows}, !spec.is_reversed});
  if (down.count * across.count == 1) return groups_inside(sums);

  // Rounding before the phases are put in order lets it join the kernel.
  const Tensor rounded = finish_product(sums, {}, cotangent, weights);
  const Tensor apart =
      reshape(rounded, {sums.size(0), sums.size(1), down.rows.count, across.rows.count, down.count,
                        across.count, weights.size(2)});
  return across.merge(down.merge(permute(apart, {1, 2, 4, 3, 5, 0, 6}), 1), 2);
}

std::string Convolution::describe() const { return "convolution" + spec.describe(); }

Types Convolution::infer(const Types& inputs) const {
  const Shape& x = inputs[0].shape;
  return {{{x[3], x[0], spec.windows[0].count, spec.windows[1].count, inputs[1].shape[1]},
           widened(inputs[0].dtype)}};
}

Tensors Convolution::gradient(const Tensors& inputs, const Tensors& /*outputs*/,
                              const Tensors& cotangents) const {
  const Tensor& x = inputs[0];
  const Tensor g = like_operands(cotangents[0], x, inputs[1]);
  const Tensor dweights = graph::make<ConvolutionWeightGradient>({x, g}, spec);
  return {convolve_back(g, inputs[1], spec, {x.size(1), x.size(2)}), dweights};
}

Tensors Convolution::composite(const Tensors& inputs) const {
  const Tensor& x = inputs[0];
  const Tensor weights = flatten(inputs[1], 2);
  if (!is_depthwise(graph::type_of(x))) {
    return {reshape(product(patches_of(x, spec), transpose(weights)),
                    infer(graph::types_of(inputs))[0].shape)};
  }
  // With the taps outermost, the weights of neighbouring channels lie together.
  Tensors by_tap;
  for (std::int64_t i = 0; i < spec.taps(); ++i) by_tap.push_back(widen(select(weights, 2, i)));
  const Tensor factors = stack(by_tap);
  const Tensors taps = taps_by_weight(x, spec);
  Tensor total = widen(taps[0]) * factors[0];
  for (std::int64_t i = 1; i < spec.taps(); ++i) total += widen(taps[i]) * factors[i];
  return {groups_outside(total)};
}

std::string ConvolutionWeightGradient::describe() const {
  return "convolution_weight_gradient" + spec.describe();
}

Types ConvolutionWeightGradient::infer(const Types& inputs) const {
  const Shape& x = inputs[0].shape;
  return {{{x[3], inputs[1].shape[4], x[4], spec.windows[0].size, spec.windows[1].size},
           widened(inputs[0].dtype)}};
}

Tensors ConvolutionWeightGradient::gradient(const Tensors& inputs, const Tensors& /*outputs*/,
                                            const Tensors& cotangents) const {
  const Tensor& x = inputs[0];
  const Tensor weights = like_operands(cotangents[0], x, inputs[1]);
  return {convolve_back(inputs[1], weights, spec, {x.size(1), x.size(2)}),
          graph::make<Convolution>({x, weights}, spec)};
}

Tensors ConvolutionWeightGradient::composite(const Tensors& inputs) const {
  const Tensor& x = inputs[0];
  const Shape shape = infer(graph::types_of(inputs))[0].shape;
  if (!is_depthwise(graph::type_of(x))) {
    return {reshape(product(transpose(flatten(inputs[1], 1, 3)), patches_of(x, spec)), shape)};
  }
  const Tensor g = widen(groups_inside(inputs[1]));
  Tensors sums;
  for (const Tensor& tap : taps_by_weight(x, spec)) sums.push_back(sum(widen(tap) * g, {0, 1, 2}));
  return {reshape(stack(sums, -1), shape)};
}

}  // namespace weft::ops
