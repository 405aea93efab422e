#include "ops/rows.h"

#include "ops/common.h"
#include "ops/indexing.h"
#include "ops/lines.h"

namespace weft {
namespace ops {

std::string TakeRows::describe() const { return "take_rows"; }

Types TakeRows::infer(const Types& inputs) const {
  const Type& table = inputs[0];
  const Type& ids = inputs[1];
  require_inputs(table.shape.size() == 2 && ids.shape.size() == 1 && ids.dtype == DType::I32,
                 "take_rows", "a table [V, C] and i32 ids", inputs);
  return {{{ids.shape[0], table.shape[1]}, table.dtype}};
}

Tensors TakeRows::gradient(const Tensors& inputs, const Tensors& /*outputs*/,
                           const Tensors& cotangents) const {
  return {graph::make<SumRows>({inputs[1], cotangents[0]}, inputs[0].size(0)), Tensor()};
}

// A masked sum over the table is exact for every type, and no other row's NaN can reach it.
Tensors TakeRows::composite(const Tensors& inputs) const {
  const Tensor& table = inputs[0];
  const Tensor& ids = inputs[1];
  const Shape all{ids.size(0), table.size(0), table.size(1)};
  const Tensor is_taken =
      equal(reshape(ids, {ids.size(0), 1, 1}), indices(all, 1, DType::I32, ids.device()));
  return {convert(sum(where(is_taken, table, 0), {1}), table.dtype())};
}

std::string SumRows::describe() const { return concat("sum_rows(", rows, ")"); }

Types SumRows::infer(const Types& inputs) const {
  const Type& updates = inputs[1];
  require_inputs(updates.shape.size() == 2 && is_floating(updates.dtype) &&
                     inputs[0] == Type{{updates.shape[0]}, DType::I32},
                 "sum_rows", "i32 ids [R] and floats [R, C]", inputs);
  return {{{rows, updates.shape[1]}, widened(updates.dtype)}};
}

Tensors SumRows::gradient(const Tensors& inputs, const Tensors& /*outputs*/,
                          const Tensors& cotangents) const {
  return {Tensor(), take_rows(cotangents[0], inputs[0])};
}

// In a short table many updates meet in each row, and wide ones pay for the one-hot matrix.
bool SumRows::suits_product(const Type& updates) const {
  return rows <= 256 && updates.shape[1] >= 8;
}

Tensors SumRows::composite(const Tensors& inputs) const {
  const Tensor& ids = inputs[0];
  if (!suits_product(graph::type_of(inputs[1]))) {
    const Tensor lines = unsqueeze(inputs[1], 0);
    return {squeeze(scatter_lines(reshape(ids, {1, ids.size(0), 1}), lines, rows), 0)};
  }
  const Tensor one_hot = equal(indices({rows, ids.size(0)}, 0, DType::I32, ids.device()), ids);
  return {product(cast(one_hot, widened(inputs[1].dtype())), inputs[1])};
}

Tensor with_rows(const Tensor& table, const Tensor& ids, const Tensor& rows) {
  const Tensor ones = full({ids.size(0), 1}, 1, DType::F32, ids.device());
  const Tensor is_new = graph::make<SumRows>({ids, ones}, table.size(0)) > 0;
  const Tensor placed = graph::make<SumRows>({ids, rows}, table.size(0));
  return where(is_new, cast(placed, table.dtype()), table);
}

}  // namespace ops

Tensor take_rows(const Tensor& table, const Tensor& ids) {
  const Tensor flat = flatten(ops::as_ids(ids, table.size(0), "take_rows"));
  const Tensor rows = graph::make<ops::TakeRows>({table, flat});
  Shape shape = ids.shape();
  shape.push_back(table.size(1));
  return reshape(rows, shape);
}

}  // namespace weft
