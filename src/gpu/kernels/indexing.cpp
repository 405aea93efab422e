#include "gpu/kernels/formula.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/search.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

/// One element of an output [outer, length, inner], or several along the inner axis.
struct Cell {
  TeamItem item;
  U32 outer, step, inner;
};

/// Launches a thread for each cell. The kernel's rows are the outer axis, or if that has only one
/// index the elements.
Cell launch_cells(Kernel& k, const Shape& shape, int lanes) {
  const std::int64_t slab = shape[1] * shape[2];
  TeamItem item;
  if (shape[0] == 1) {
    item = launch_elements(k, slab, lanes);
  } else {
    const Rows rows = k.rows(shape[0]);
    item = launch_teams(k, {rows.begin * slab / lanes, rows.end * slab / lanes}, {}, 256);
    item.index = item.index * lanes;
  }
  return {item, item.index / slab, item.index / shape[2] % shape[1], item.index % shape[2]};
}

/// The lines of `view` that belong to a cell, as [length, inner]. One index serves all cells.
Operand lines_of(Kernel& k, const std::string& name, const View& view, const Cell& cell) {
  const std::int64_t outer = view.shape[0];
  return k.operand(name, view, outer > 1 ? Reach::OwnRows : Reach::Sparse)[cell.outer % outer];
}

}  // namespace

void lower_gather(Lowering& lowering, const Task& task) {
  const Shape& shape = task.outputs[0].shape;
  const std::int64_t id_columns = task.inputs[1].shape[2];
  lowering.add(concat("gather ", shape, describe_epilogue(*task.epilogue)), 0, [&](Kernel& k) {
    const int lanes = id_columns == 1 ? lanes_for(shape[2]) : 1;
    const Cell cell = launch_cells(k, shape, lanes);
    const Operand source = lines_of(k, "source", task.inputs[0], cell);
    const Operand ids = lines_of(k, "ids", task.inputs[1], cell);
    const FormulaCode epilogue(k, *task.epilogue);
    const U32 id = ids[cell.step].load_bits(cell.inner % id_columns);
    when(cell.item.live,
         [&] { epilogue.finish(cell.item.index, source[id].load_any(cell.inner, lanes)); });
  });
}

void lower_find_last(Lowering& lowering, const Task& task) {
  const View& output = task.outputs[0];
  lowering.add(concat("find last ", output.shape), 0, [&](Kernel& k) {
    const Cell cell = launch_cells(k, output.shape, 1);
    const Operand sorted = lines_of(k, "sorted", task.inputs[0], cell).at(1, cell.inner);
    const Operand places = k.operand("places", output, Reach::OwnRows);
    const I32 wanted = I32::from(cell.step);
    const U32 end = partition_point(
        sorted.size(0), [&](U32 place) { return I32(sorted.load_any(place)) <= wanted; });
    const Bool found = end > 0 && equal(I32(sorted.load_any(end - 1)), wanted);
    places.only_if(cell.item.live).store(cell.item.index, select(found, I32::from(end) - 1, -1));
  });
}

}  // namespace weft::gpu
