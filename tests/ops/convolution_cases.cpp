#include <weft/convolution.h>

#include "ops/table.h"

namespace weft::test {
namespace {

Case& add_conv(Table& table, const std::string& name, const Shape& image, const Shape& weight,
               const ConvOptions& options) {
  const std::int64_t depth = element_count(weight) / weight[0];
  return table.add("conv_" + name, {floats(image), weights(weight, depth), floats({weight[0]})},
                   [options](const Tensors& x) {
                     return Tensors{x[0].rank() == 3 ? conv1d(x[0], x[1], x[2], options)
                                                     : conv2d(x[0], x[1], x[2], options)};
                   });
}

Case& add_transposed(Table& table, const std::string& name, const Shape& image, const Shape& weight,
                     const ConvOptions& options) {
  return table.add("conv_transpose_" + name,
                   {floats(image), weights(weight, element_count(weight) / weight[1])},
                   [options](const Tensors& x) {
                     return Tensors{x[0].rank() == 3 ? conv_transpose1d(x[0], x[1], options)
                                                     : conv_transpose2d(x[0], x[1], options)};
                   });
}

void add_convolutions(Table& table) {
  add_conv(table, "padded", {2, 8, 7, 6}, {12, 8, 3, 3}, {.padding = 1});
  add_conv(table, "stem", {2, 3, 13, 12}, {8, 3, 7, 7}, {.stride = 2, .padding = 3});
  add_conv(table, "uneven_groups", {2, 6, 9, 8}, {9, 2, 2, 3},
           {.stride = {1, 3}, .padding = {3, 1}, .dilation = 2, .groups = 3});
  add_conv(table, "depthwise", {2, 4, 7, 8}, {8, 1, 3, 2},
           {.stride = 2, .padding = 1, .groups = 4});
  add_conv(table, "signal", {3, 5, 21}, {4, 5, 4}, {.stride = 2, .padding = 1});
  // Several blocks in each direction on the CPU, and sums that a GPU splits.
  add_conv(table, "large", {2, 36, 19, 17}, {132, 36, 3, 3}, {.padding = 1});
  add_conv(table, "mixed", {2, 16, 6, 6}, {24, 16, 3, 3}, {.stride = 2, .padding = 1}).mixed();
  add_conv(table, "mixed_bf16_stem", {1, 3, 8, 9}, {5, 3, 3, 3}, {.padding = 1})
      .mixed(Precision::MixedBf16);
  add_transposed(table, "doubling", {2, 4, 3, 5}, {4, 6, 4, 4}, {.stride = 2, .padding = 1});
  add_transposed(table, "signal", {2, 4, 6}, {4, 3, 3},
                 {.stride = 3, .padding = 2, .dilation = 2, .groups = 2, .output_padding = 2});
}

void add_pooling(Table& table) {
  table.add("max_pool", {floats({2, 4, 9, 8})}, [](const Tensors& x) {
    return Tensors{max_pool2d(
        x[0], {3, 2}, {.stride = 2, .padding = {1, 0}, .dilation = {1, 2}, .ceil_mode = true})};
  });
  table.add("max_pool_f16", {halves({1, 3, 11})},
            [](const Tensors& x) { return Tensors{max_pool1d(x[0], 2)}; });
  table.add("avg_pool", {floats({2, 3, 8, 7})}, [](const Tensors& x) {
    return Tensors{avg_pool2d(
        x[0], 3,
        {.stride = Extents{2, 1}, .padding = 1, .ceil_mode = true, .counts_padding = false})};
  });
  table.add("adaptive_pool", {floats({2, 3, 7, 6})}, [](const Tensors& x) {
    return Tensors{adaptive_avg_pool2d(x[0], {3, 2}) * adaptive_max_pool2d(x[0], {3, 2})};
  });
  table.add("interpolate", {floats({1, 4, 3, 5})}, [](const Tensors& x) {
    return Tensors{upsample(x[0], {2, 1}) *
                   interpolate(x[0], {6, 5}, {.mode = Interpolation::Linear})};
  });
}

void add_norms(Table& table) {
  table.add("batch_norm", {floats({3, 8, 5, 4}, 2, 5), floats({8}), floats({8})},
            [](const Tensors& x) { return Tensors{batch_norm(x[0], x[1], x[2])}; });
  table.add("batch_norm_given", {floats({4, 5}), floats({5}), floats({5}, 0.5F, 2)},
            [](const Tensors& x) {
              return Tensors{batch_norm(x[0], {}, {}, {.mean = x[1], .variance = x[2]})};
            });
  table.add("group_norm", {floats({2, 6, 7}), floats({6}), floats({6})},
            [](const Tensors& x) { return Tensors{group_norm(x[0], 2, x[1], x[2])}; });
}

}  // namespace

void add_convolution_cases(Table& table) {
  add_convolutions(table);
  add_pooling(table);
  add_norms(table);
}

}  // namespace weft::test
