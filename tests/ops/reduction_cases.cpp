#include "ops/table.h"

namespace weft::test {
namespace {

Case::Function sums(const Axes& axes) {
  return [axes](const Tensors& x) { return Tensors{sum(x[0], axes)}; };
}

Case::Function extremes(int axis) {
  return [axis](const Tensors& x) {
    return Tensors{max(x[0], {axis}), min(x[0], {axis}, true), argmax(x[0], axis)};
  };
}

Case::Function softmaxes(int axis) {
  return [axis](const Tensors& x) { return Tensors{softmax(x[0], axis)}; };
}

void add_sums(Table& table) {
  table.add("sum_inner_short", {floats({130, 3})}, sums({1}));
  table.add("sum_inner", {floats({5, 300})}, sums({1}));
  table.add("sum_inner_long", {weights({2, 70001}, 70001)}, sums({1}));
  table.add("sum_outer_short", {floats({3, 601})}, sums({0}));
  table.add("sum_outer_aligned", {floats({300, 64})}, sums({0}));
  table.add("sum_outer_long", {weights({5003, 5}, 5003)}, sums({0}));
  table.add("sum_middle", {floats({3, 37, 5})}, sums({1}));
  table.add("sum_middle_long", {weights({2, 1100, 12}, 1100)}, sums({1}));
  table.add("sum_apart", {floats({3, 4, 5, 6})}, sums({0, 2}));
  table.add("sum_all", {floats({9, 31})}, sums({}));
  table.add("sum_of_nothing", {floats({3, 0})}, sums({1}));
  table.add("sum_f16", {halves({7, 33})}, sums({1}));
  table.add("sum_integers", {integers({5, 301}, -100, 100)}, sums({1})).forward_only();
  table.add("sum_inner_paged", {floats({83, 61})}, sums({1})).paged();
  table.add("sum_outer_paged", {floats({83, 61})}, sums({0})).paged();
  table.add("sum_all_paged", {floats({5001})}, sums({})).paged();
  table.add("mean_of_chain", {floats({9, 31}), floats({31})}, [](const Tensors& x) {
    return Tensors{mean(square(x[0] - x[1]), {-1}, true), mean(transpose(x[0]), {1})};
  });
}

void add_extremes(Table& table) {
  table.add("extremes_inner", {floats({5, 300})}, extremes(1));
  table.add("extremes_inner_long", {floats({2, 70001})}, extremes(1)).forward_only();
  table.add("extremes_outer", {floats({300, 6}, -3, -1)}, extremes(0));
  table.add("extremes_middle", {floats({3, 37, 5}, 1, 3)}, extremes(1));
  table.add("extremes_f16", {halves({7, 33})}, extremes(1)).forward_only();
  table.add("extremes_with_ties", {integers({5, 300}, -9, 9)}, extremes(1)).forward_only();
  table.add("extremes_with_ties_long", {integers({9001, 2}, -99, 99)}, extremes(0)).forward_only();
  table.add("extremes_unsigned", {keys({3, 70})}, extremes(1)).forward_only();
  table.add("extremes_paged", {floats({5001})}, extremes(0)).forward_only().paged();
}

void add_scans(Table& table) {
  const auto gated = [](const Tensors& x) { return Tensors{linear_scan(x[0], x[1], 1)}; };
  table.add("linear_scan", {floats({3, 203}), floats({3, 203})}, gated);
  table.add("linear_scan_paged", {floats({1, 150, 17}, 0.9F, 1), floats({1, 150, 17})}, gated)
      .paged();
  table.add("cumulative_sum_f16", {halves({2, 12})},
            [](const Tensors& x) { return Tensors{cumulative_sum(x[0], -1)}; });
}

void add_sorts(Table& table) {
  table.add("top_k", {floats({2, 150, 3})}, [](const Tensors& x) {
    const auto [values, indices] = top_k(x[0], 5, 1);
    return Tensors{values, indices};
  });
  table
      .add("sort_with_ties_paged", {integers({31, 70}, -9, 9)},
           [](const Tensors& x) { return Tensors{sort(x[0]).indices}; })
      .forward_only()
      .paged();
}

}  // namespace

void add_reduction_cases(Table& table) {
  add_sums(table);
  add_extremes(table);
  add_scans(table);
  add_sorts(table);
  table.add("statistics", {floats({4, 9}, -3, 3)}, [](const Tensors& x) {
    return Tensors{variance(x[0], {1}) + standard_deviation(x[0], {1}, false, 1) +
                   logsumexp(x[0], {-1}) + argmin(x[0], 1)};
  });
  table.add("softmax", {floats({5, 67}, -5, 5)}, softmaxes(-1));
  table.add("softmax_middle", {floats({3, 9, 5}, -5, 5)}, softmaxes(1));
  table.add("softmax_f16", {halves({5, 67}, -5, 5)}, softmaxes(-1));
  table.add("log_softmax", {floats({5, 64}, -5, 5)},
            [](const Tensors& x) { return Tensors{log_softmax(x[0])}; });
}

}  // namespace weft::test
