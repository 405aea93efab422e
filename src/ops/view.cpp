#include "ops/view.h"

#include <algorithm>
#include <numeric>

#include "ops/common.h"

namespace weft {
namespace ops {

std::string Identity::describe() const { return "identity"; }
Types Identity::infer(const Types& inputs) const { return inputs; }
Tensors Identity::gradient(const Tensors& /*inputs*/, const Tensors& /*outputs*/,
                           const Tensors& cotangents) const {
  return cotangents;
}

Tensor identity(const Tensor& x) { return graph::make<Identity>({x}); }

std::string Reshape::describe() const { return concat("reshape", shape); }

Types Reshape::infer(const Types& inputs) const {
  require(element_count(shape) == element_count(inputs[0].shape), "reshape cannot turn ",
          inputs[0].shape, " into ", shape, ", which has another number of elements.");
  return {{shape, inputs[0].dtype}};
}

Tensors Reshape::gradient(const Tensors& inputs, const Tensors& /*outputs*/,
                          const Tensors& cotangents) const {
  return {reshape(cotangents[0], inputs[0].shape())};
}

std::string Permute::describe() const { return concat("permute", Shape(axes.begin(), axes.end())); }

Types Permute::infer(const Types& inputs) const {
  std::vector<int> all(inputs[0].shape.size());
  std::iota(all.begin(), all.end(), 0);
  require(std::is_permutation(axes.begin(), axes.end(), all.begin(), all.end()), describe(),
          " must name each axis of ", inputs[0].shape, " once.");
  Type result{{}, inputs[0].dtype};
  for (const int axis : axes) result.shape.push_back(inputs[0].shape[axis]);
  return {result};
}

Tensors Permute::gradient(const Tensors& /*inputs*/, const Tensors& /*outputs*/,
                          const Tensors& cotangents) const {
  std::vector<int> inverse(axes.size());
  for (int i = 0; i < std::ssize(axes); ++i) inverse[axes[i]] = i;
  return {permute(cotangents[0], inverse)};
}

std::string Broadcast::describe() const { return concat("broadcast_to", shape); }
Types Broadcast::infer(const Types& inputs) const { return {{shape, inputs[0].dtype}}; }

Tensors Broadcast::gradient(const Tensors& inputs, const Tensors& /*outputs*/,
                            const Tensors& cotangents) const {
  std::vector<int> stretched;
  for (int axis = 0; axis < inputs[0].rank(); ++axis) {
    if (inputs[0].size(axis) != shape[axis]) stretched.push_back(axis);
  }
  return {stretched.empty() ? cotangents[0] : sum(cotangents[0], stretched, true)};
}

std::string Split::describe() const { return concat("split(", axis, ", ", sizes, ")"); }

Types Split::infer(const Types& inputs) const {
  Types parts(sizes.size(), inputs[0]);
  std::int64_t left = inputs[0].shape[axis];
  for (std::size_t i = 0; i < sizes.size() && left >= 0; ++i) {
    parts[i].shape[axis] = sizes[i];
    left = sizes[i] < 0 ? -1 : left - sizes[i];
  }
  require(left == 0 && !sizes.empty(), "split cannot cut axis ", axis, " of ", inputs[0].shape,
          " into ", sizes, "; the sizes must add up to its extent.");
  return parts;
}

Tensors Split::gradient(const Tensors& /*inputs*/, const Tensors& outputs,
                        const Tensors& cotangents) const {
  Tensors parts = cotangents;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i].defined())
      parts[i] = zeros(outputs[i].shape(), outputs[i].dtype(), outputs[i].device());
  }
  return {concatenate(parts, axis)};
}

std::string Concatenate::describe() const { return concat("concatenate(", axis, ")"); }

Types Concatenate::infer(const Types& inputs) const {
  Type result = inputs[0];
  std::int64_t extent = 0;
  for (const Type& part : inputs) {
    if (part.shape.size() == result.shape.size()) result.shape[axis] = part.shape[axis];
    require(part == result, "concatenate cannot join ", inputs[0], " and ", part, " along axis ",
            axis, "; their types and their other extents must be equal.");
    extent += part.shape[axis];
  }
  result.shape[axis] = extent;
  return {result};
}

Tensors Concatenate::gradient(const Tensors& inputs, const Tensors& /*outputs*/,
                              const Tensors& cotangents) const {
  std::vector<std::int64_t> sizes;
  for (const Tensor& part : inputs) sizes.push_back(part.size(axis));
  return split(cotangents[0], axis, sizes);
}

}  // namespace ops

Tensor reshape(const Tensor& x, const Shape& shape) {
  Shape resolved = shape;
  const auto unknown = std::find(resolved.begin(), resolved.end(), -1);
  if (unknown != resolved.end()) {
    *unknown = 1;
    const bool is_known = std::all_of(resolved.begin(), resolved.end(),
                                      [](std::int64_t extent) { return extent > 0; });
    require(is_known && x.count() % element_count(resolved) == 0, "reshape cannot turn ", x.shape(),
            " into ", shape, "; no single extent fits in place of -1.");
    *unknown = x.count() / element_count(resolved);
  }
  return graph::make<ops::Reshape>({x}, std::move(resolved));
}

Tensor permute(const Tensor& x, const std::vector<int>& axes) {
  std::vector<int> resolved = axes;
  for (int& axis : resolved) axis = ops::axis_of(x, axis);
  return graph::make<ops::Permute>({x}, std::move(resolved));
}

Tensor transpose(const Tensor& x, int first, int second) {
  std::vector<int> axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[ops::axis_of(x, first)], axes[ops::axis_of(x, second)]);
  return permute(x, axes);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  require(ops::broadcast_shape(x.shape(), shape, "broadcast_to") == shape,
          "broadcast_to cannot shrink ", x.shape(), " to ", shape, ".");
  Shape padded = x.shape();
  padded.insert(padded.begin(), shape.size() - padded.size(), 1);
  const Tensor aligned = reshape(x, padded);
  return padded == shape ? aligned : graph::make<ops::Broadcast>({aligned}, shape);
}

Tensors split(const Tensor& x, int axis, const std::vector<std::int64_t>& sizes) {
  Tensors parts = graph::apply(std::make_shared<ops::Split>(ops::axis_of(x, axis), sizes), {x});
  for (Tensor& part : parts) part = ops::identity(part);
  return parts;
}

Tensor concatenate(const Tensors& parts, int axis) {
  require(!parts.empty(), "concatenate needs at least one part.");
  return graph::make<ops::Concatenate>(parts, ops::axis_of(parts[0], axis));
}

Tensor stop_gradient(const Tensor& x) { return graph::make<ops::StopGradient>({x}); }

}  // namespace weft
