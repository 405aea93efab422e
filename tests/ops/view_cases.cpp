#include "ops/table.h"

namespace weft::test {
namespace {

Tensors transposed(const Tensors& x) { return {transpose(x[0])}; }

Tensors inner_slice(const Tensors& x) { return {slice(slice(x[0], 0, 1, 4), -1, 1, 6)}; }

Case::Function joined(int axis) {
  return [axis](const Tensors& x) { return Tensors{concatenate(x, axis)}; };
}

}  // namespace

void add_view_cases(Table& table) {
  table.add("reshape", {floats({3, 4, 5})},
            [](const Tensors& x) { return Tensors{reshape(x[0], {-1, 6}) * 2}; });
  table.add("reshape_of_transpose", {floats({3, 4, 5})},
            [](const Tensors& x) { return Tensors{reshape(transpose(x[0], 0, 2), {6, 10})}; });
  table.add("permute", {floats({2, 3, 5, 4})}, [](const Tensors& x) {
    return Tensors{permute(x[0], {2, 0, 3, 1}), permute(x[0], {0, 2, 1, 3})};
  });
  table.add("transpose", {floats({37, 21})}, transposed);
  table.add("transpose_f16", {halves({7, 9})}, transposed);
  table.add("transpose_paged", {floats({70, 50})}, transposed).paged();
  table.add("broadcast_to", {floats({3, 1, 5})},
            [](const Tensors& x) { return Tensors{broadcast_to(x[0], {2, 3, 4, 5})}; });
  table.add("slice", {floats({5, 3, 8})}, inner_slice);
  table.add("slice_f16", {halves({5, 3, 7})}, inner_slice);
  table
      .add("slice_paged", {floats({90, 61})},
           [](const Tensors& x) { return Tensors{slice(x[0], 0, 20, 75) + 1}; })
      .paged();
  table.add("split", {floats({4, 12})}, [](const Tensors& x) {
    const Tensors parts = split(x[0], 1, {3, 4, 5});
    return Tensors{parts[0] * 2, exp(parts[2])};
  });
  table.add("concatenate_rows", {floats({3, 7}), floats({1, 7}), floats({4, 7})}, joined(0));
  table.add("concatenate_columns", {floats({5, 4}), floats({5, 8}), floats({5, 3})}, joined(1));
  table.add("concatenate_f16_rows", {halves({3, 7}), halves({1, 7}), halves({5, 7})}, joined(0));
  table.add("concatenate_f16_columns", {halves({5, 3}), halves({5, 1}), halves({5, 5})}, joined(1));
  table.add("concatenate_paged", {floats({50, 61}), floats({45, 61})}, joined(0)).paged();
  table.add("concatenate_empty", {floats({3, 0}), floats({3, 5})}, joined(1));
  table.add("views_of_views", {floats({4, 6, 5}), floats({6})}, [](const Tensors& x) {
    const Tensor turned = slice(permute(x[0], {2, 0, 1}), 0, 1, 4) * x[1];
    return Tensors{concatenate({transpose(turned, 0, 1), reshape(turned, {4, 3, 6})}, 1)};
  });
}

}  // namespace weft::test
