#include "ops/table.h"

namespace weft::test {
namespace {

Case::Function taken(int axis) {
  return [axis](const Tensors& x) { return Tensors{take(x[0], axis, x[1])}; };
}

Case::Function scattered(int axis) {
  return [axis](const Tensors& x) { return Tensors{scatter_add(x[0], axis, x[1], x[2])}; };
}

void add_making(Table& table) {
  table
      .add("making", {floats({3, 4}), integers({3}, {2, -1, 7})},
           [](const Tensors& x) {
             const Device device = x[0].device();
             const DType dtype = x[0].dtype();
             const Tensor ramps =
                 linspace(-1, 2, 4, dtype, device) * arange(9, 1, -2.5, dtype, device);
             return Tensors{ramps + eye(3, 4, dtype, device) * scalar(3, dtype, device),
                            one_hot(x[1], 4) + ones({4}, dtype, device)};
           })
      .forward_only();
  table
      .add("categorical", {floats({9, 5}, -3, 3), keys()},
           [](const Tensors& x) { return Tensors{categorical(x[0], x[1])}; })
      .forward_only();
}

}  // namespace

void add_indexing_cases(Table& table) {
  add_making(table);
  table.add("shapes", {floats({5, 1, 7})}, [](const Tensors& x) {
    const Tensor matrix = squeeze(x[0]);
    const Tensor odd = slice(tril(matrix, 1), -1, 1, {}, 2);
    const Tensor even = pad(slice(triu(matrix), -1, 4, {}, 2), 1, 1, 0, 3);
    return Tensors{flatten(stack({odd, even}, 1), 1) * unsqueeze(select(matrix, 1, -1), 1)};
  });
  table.add("repeat_and_tile", {floats({2, 3})}, [](const Tensors& x) {
    return Tensors{repeat(x[0], 2, 1) * flip(tile(x[0], {2, 1, 2}), {1, 2})};
  });
  table.add("slice_update", {floats({4, 9}), floats({3})}, [](const Tensors& x) {
    return Tensors{slice_update(slice_update(x[0], x[1], 1, -2, {}, -3), 7, 0, 3, 99)};
  });
  table.add("rounding", {floats({5, 9}, -4, 4), floats({9}, 0.5F, 2)}, [](const Tensors& x) {
    return Tensors{floor(x[0]) + 2 * ceil(x[0]) + 4 * round(x[0]) + remainder(x[0], -x[1])};
  });
  table
      .add("whole_numbers",
           {integers({6, 7}, -20, 20), integers({7}, {-3, 5, 1, 2, -7, 0, 4}), keys()},
           [](const Tensors& x) {
             const Tensor rest = remainder(x[0], x[1]);
             return Tensors{rest, randint(-3, 1000000, {50}, x[2]), any(rest == 3, 1), all(rest, 0),
                            is_close(rest, 1)};
           })
      .forward_only();
  table.add("prod", {floats({3, 5, 2}, -2, 2)},
            [](const Tensors& x) { return Tensors{prod(x[0], 1)}; });
  table.add("einsum", {floats({2, 3, 4}), floats({4, 5, 5})},
            [](const Tensors& x) { return Tensors{einsum("...j,jkk->k...", x)}; });
  table.add("slice_backwards", {floats({3, 10, 4})},
            [](const Tensors& x) { return Tensors{slice(x[0], 1, -2, {}, -3)}; });
  // Some indices count from the end, and some lie outside.
  table.add("gather", {floats({3, 11, 2}), integers({3, 4, 2}, -13, 13)},
            [](const Tensors& x) { return Tensors{gather(x[0], 1, x[1])}; });
  table.add("take_f16", {halves({7, 5}), integers({2, 3}, -7, 7)}, taken(0));
  table.add("take_paged", {floats({70, 9, 4}), integers({10}, 0, 9)}, taken(1)).paged();
  table.add("scatter_add", {floats({2, 9, 2}), integers({2, 40, 2}, -11, 11), floats({2, 40, 2})},
            scattered(1));
  table
      .add("scatter_add_integers",
           {integers({4, 3}, -9, 9), integers({50, 1}, 0, 4), integers({50, 3}, -99, 99)},
           scattered(0))
      .forward_only();
}

}  // namespace weft::test
