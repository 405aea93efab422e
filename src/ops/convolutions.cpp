// The public convolutions: their checks, and their layouts as those of `ops::Convolution`.

#include <weft/convolution.h>

#include <algorithm>

#include "ops/channels.h"
#include "ops/common.h"
#include "ops/convolution.h"

namespace weft {
namespace {

using ops::Window;

/// One call, with one or two `axes` of positions. A signal is an image of one row.
class Call {
 public:
  Call(std::string_view op, int axes, const Tensor& x, const Tensor& weight, const Tensor& bias,
       const ConvOptions& options)
      : op_(op),
        axes_(axes),
        groups_(options.groups),
        given_(graph::types_of({x, weight})),
        output_padding_(setting(options.output_padding, 0, "output_padding")) {
    ops::require_positions(x, axes, op);
    ops::require_inputs(
        is_floating(weight.dtype()) && weight.rank() == x.rank() && weight.count() > 0, op,
        concat("x and a weight of floats with ", x.rank(), " axes, which is not empty"), given_);
    require(groups_ >= 1 && x.size(1) % groups_ == 0 && weight.size(0) % groups_ == 0, op,
            " cannot make ", groups_, " groups; they must divide the channels of x ", x.shape(),
            " and the first axis of the weight ", weight.shape(), '.');
    const Shape strides = setting(options.stride, 1, "stride");
    const Shape dilations = setting(options.dilation, 1, "dilation");
    const Shape paddings = setting(options.padding, 0, "padding");
    const Tensors operands = ops::in_one_family({x, weight, bias});
    x_ = in_groups(as_image(ops::channels_last(ops::mixed_operand(operands[0])), 1), 3);
    weight_ = in_groups(as_image(ops::mixed_operand(operands[1]), 2), 0);
    if (bias.defined()) bias_ = operands[2];
    for (int axis = 0; axis < 2; ++axis) {
      spec_.windows[axis] = {weight_.size(3 + axis), strides[axis], dilations[axis],
                             paddings[axis]};
    }
  }

  Tensor forward() {
    ops::require_inputs(weight_.size(2) == x_.size(4), op_,
                        "x [N, in, ...] and a weight [out, in / groups, ...]", given_);
    require(output_padding_ == Shape{0, 0}, op_,
            " takes no output_padding; that is for a transposed convolution.");
    for (int axis = 0; axis < 2; ++axis)
      spec_.windows[axis] = fitted(spec_.windows[axis], x_.size(1 + axis), op_);
    return finish(permute(graph::make<ops::Convolution>({x_, weight_}, spec_), {1, 2, 3, 0, 4}));
  }

  /// x has a position for each window of the convolution whose gradient this is.
  Tensor transposed() {
    ops::require_inputs(weight_.size(1) == x_.size(4), op_,
                        "x [N, in, ...] and a weight [in, out / groups, ...]", given_);
    Shape extents;
    for (int axis = 0; axis < 2; ++axis) {
      Window& window = spec_.windows[axis];
      require(output_padding_[axis] < std::max(window.stride, window.dilation), op_,
              " takes an output_padding below the stride or the dilation, not ",
              output_padding_[axis], '.');
      window.count = x_.size(1 + axis);
      extents.push_back(window.reach() - (2 * window.before) + output_padding_[axis]);
      require(window.count > 0 && extents.back() > 0, op_, " leaves no position of ", given_[0],
              "; use a larger input or less padding.");
    }
    return finish(ops::convolve_back(permute(x_, {3, 0, 1, 2, 4}), weight_, spec_, extents));
  }

 private:
  /// For both axes of the image. The one that a signal lacks has the `least` value.
  [[nodiscard]] Shape setting(Extents extents, std::int64_t least, std::string_view name) const {
    Shape numbers = ops::per_axis(extents, axes_, least, name, op_);
    if (axes_ == 1) numbers.insert(numbers.begin(), least);
    return numbers;
  }

  [[nodiscard]] Tensor as_image(const Tensor& x, int row_axis) const {
    return axes_ == 1 ? unsqueeze(x, row_axis) : x;
  }

  [[nodiscard]] Tensor in_groups(const Tensor& x, int axis) const {
    Shape shape = ops::with_extent(x.shape(), axis, x.size(axis) / groups_);
    shape.insert(shape.begin() + axis, groups_);
    return reshape(x, shape);
  }

  /// The result, from the sums [N, H, W, G, O].
  [[nodiscard]] Tensor finish(const Tensor& sums) const {
    Tensor image = ops::widen(flatten(sums, 3));
    if (axes_ == 1) image = squeeze(image, 1);
    if (bias_.defined()) {
      ops::require_inputs(is_floating(bias_.dtype()) && bias_.shape() == Shape{image.size(-1)}, op_,
                          concat("a bias of floats [", image.size(-1), ']'),
                          {graph::type_of(bias_)});
    }
    return ops::channels_first(ops::finish_product(image, bias_, x_, weight_));
  }

  std::string_view op_;
  int axes_;
  std::int64_t groups_;
  ops::Types given_;
  Shape output_padding_;
  ops::ConvolutionSpec spec_;
  Tensor x_;
  Tensor weight_;
  Tensor bias_;
};

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return Call("conv1d", 1, x, weight, bias, options).forward();
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  return conv1d(x, weight, Tensor(), options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return Call("conv2d", 2, x, weight, bias, options).forward();
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  return conv2d(x, weight, Tensor(), options);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvOptions& options) {
  return Call("conv_transpose1d", 1, x, weight, bias, options).transposed();
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  return conv_transpose1d(x, weight, Tensor(), options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvOptions& options) {
  return Call("conv_transpose2d", 2, x, weight, bias, options).transposed();
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  return conv_transpose2d(x, weight, Tensor(), options);
}

}  // namespace weft
