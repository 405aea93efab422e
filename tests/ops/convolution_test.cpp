#include <weft/convolution.h>
#include <weft/ops.h>
#include <weft/transforms.h>

#include <cmath>

#include "support/devices.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

Tensor floats(const Shape& shape) { return random_tensor(shape, 0, device()); }

TEST(Convolution, SaysWhatDoesNotFit) {
  const Tensor x = floats({1, 4, 5, 5});
  const Tensor w = floats({6, 4, 3, 3});
  EXPECT_REFUSED(conv2d(x[0], w), "conv2d", "[N, C, H, W]");
  EXPECT_REFUSED(conv2d(x, w, {.groups = 2}), "[out, in / groups, ...]", "[6, 4, 3, 3]");
  EXPECT_REFUSED(conv2d(x, w, {.groups = 3}), "3 groups");
  EXPECT_REFUSED(conv2d(x, w, floats({4})), "bias", "[6]");
  EXPECT_REFUSED(conv2d(x, w, {.stride = 0}), "stride 0");
  EXPECT_REFUSED(conv2d(x, w, {.dilation = 3}), "window of 7", "axis of 5");
  EXPECT_REFUSED(conv2d(x, w, {.output_padding = 1}), "transposed");
  EXPECT_REFUSED(conv1d(x[0], w[0], {.padding = {1, 2}}), "one number", "padding");
  EXPECT_REFUSED(conv_transpose2d(x, w), "[in, out / groups, ...]");
  EXPECT_REFUSED(conv_transpose2d(x, transpose(w, 0, 1), {.padding = 4}), "no position");
  EXPECT_REFUSED(max_pool2d(x, 2, {.padding = 2}), "at most half");
  EXPECT_REFUSED(avg_pool2d(x, 2, {.dilation = 2}), "no dilation");
  EXPECT_REFUSED(adaptive_avg_pool2d(x, 0), "extent 0");
  EXPECT_REFUSED(upsample(x, 2, {.align_corners = true}), "linear");
  EXPECT_REFUSED(batch_norm(floats({1, 4}), {}, {}), "more than one value");
  EXPECT_REFUSED(batch_norm(x, floats({5}), {}), "[C]");
  EXPECT_REFUSED(group_norm(x, 3, {}, {}), "3 groups");
}

TEST(Convolution, TakesAnEmptyBatch) {
  const Tensor w = floats({6, 4, 3, 3});
  const auto run = [](const Tensor& weight) {
    return adaptive_max_pool2d(max_pool2d(conv2d(floats({0, 4, 9, 9}), weight, {.stride = 2}), 2),
                               1);
  };
  EXPECT_EQ(run(w).shape(), (Shape{0, 6, 1, 1}));
  EXPECT_TRUE(all_close(grad([&](const Tensor& v) { return sum(run(v)); })(w), zeros_like(w), 0));
}

using Windows = DeviceTest;

TEST_P(Windows, OfAMaximumPassANanOnAndNeverPickThePadding) {
  const Tensor x = tensor({-5, -7, NAN, -1, -3, -2}, {1, 1, 6}, device());
  EXPECT_TRUE(all_close(max_pool1d(x, 2, {.padding = 1}), {-5, NAN, -1, -2}, 0));
  EXPECT_TRUE(all_close(relu(x + 2), {0, 0, NAN, 1, 0, 0}, 0));
}

// Padding with zeros must not hide behind a factor of zero, which an infinity would turn into NaN.
TEST_P(Windows, OfAConvolutionKeepAnInfinityToThemselves) {
  const Tensor x = tensor({INFINITY, 1, 2, 3, 4}, {1, 1, 5}, device());
  EXPECT_TRUE(all_close(conv1d(x, ones({1, 1, 2}, device()), {.padding = 1}),
                        {INFINITY, INFINITY, 3, 5, 7, 4}, 0));
}

INSTANTIATE_TEST_SUITE_P(, Windows, testing::ValuesIn(all_devices()), device_name);

}  // namespace
}  // namespace weft::test
