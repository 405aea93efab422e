// A merge sort in which every element finds its own place: its rank in its sorted run, plus the
// number of elements that go before it in each of the other runs that are merged with that. No
// thread waits for another. For the first k, each merged run keeps only k, so later passes shrink.
// Two elements with one rank would leave another rank unwritten, so floats go by their keys.

#include "ops/sort.h"

#include "gpu/kernels/kernels.h"
#include "gpu/kernels/order.h"
#include "gpu/kernels/search.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

/// Rows [outer, inner, length], each of sorted runs. The last run may be shorter.
struct Runs {
  View keys;    ///< Does not exist after the last pass.
  View places;  ///< Does not exist before the first.
  std::int64_t length = 0;
  std::int64_t run = 1;

  [[nodiscard]] std::int64_t count() const { return ceil_div(length, run); }

  /// How many runs the next pass joins. An element searches each of them, so a wide merge pays only
  /// while they are single elements, or where it drops most elements.
  [[nodiscard]] std::int64_t ways(std::int64_t kept) const {
    if (run == 1) return std::min<std::int64_t>(count(), 64);
    return count() <= 8 || run == kept ? std::min<std::int64_t>(count(), 8) : 4;
  }
};

DType key_type(DType dtype) {
  if (!is_floating(dtype)) return dtype;
  return dtype == DType::F64 ? DType::I64 : DType::I32;
}

void merge_kernel(Kernel& k, const Runs& from, const Runs& to, std::int64_t ways,
                  ops::Order order) {
  const Rows rows = k.rows(from.keys.count() / from.length);
  const TeamItem item =
      launch_teams(k, {rows.begin * from.length, rows.end * from.length}, {}, 256);
  const auto row_of = [&](const std::string& name, const View& view) {
    return k.operand(name, view, Reach::OwnRows).within(2, item.index / from.length);
  };
  const auto precedes = [&](Expr a, Expr b) {
    return Bool(order == ops::Order::Ascending ? apply(Code::Less, a, b) : apply(Code::Less, b, a));
  };
  const Operand keys = row_of("keys", from.keys);
  const U32 index = item.index % from.length;
  const U32 group = index / (from.run * ways);
  const U32 own_way = index / from.run % ways;
  const Expr own = order_key(keys.load_any(index));

  Var<U32> rank("rank", index % from.run);
  loop(0, ways, 1, [&](U32 way) {
    const U32 first = (group * ways + way) * from.run;
    when(not_equal(way, own_way), [&] {
      rank += partition_point(from.run, [&](U32 i) {
        // Among equals, the earlier run goes first.
        const Expr other = order_key(keys.load_any(first + i));
        return first + i < from.length &&
               (precedes(other, own) || (way < own_way && !precedes(own, other)));
      });
    });
  });

  const Bool is_kept = item.live && rank.get() < to.run;
  const U32 target = group * to.run + rank;
  const Expr place =
      from.places.exists() ? row_of("places", from.places).load_any(index) : I32::from(index);
  row_of("merged_places", to.places).only_if(is_kept).store(target, place);
  if (to.keys.exists()) row_of("merged_keys", to.keys).only_if(is_kept).store(target, own);
}

}  // namespace

void lower_arg_sort(Lowering& lowering, const Task& task) {
  const auto& op = *task.op->as<ops::ArgSort>();
  const Shape& shape = task.inputs[0].shape;
  Runs from{.keys = task.inputs[0].transposed(1, 2), .length = shape[1]};
  while (from.keys.exists()) {
    const std::int64_t ways = from.ways(op.count);
    const std::int64_t joined = from.run * ways;
    Runs to{.run = std::min(joined, op.count)};
    to.length = from.length / joined * to.run + std::min(from.length % joined, to.run);
    if (to.count() == 1) {
      to.places = task.outputs[0].transposed(1, 2);
    } else {
      to.keys = lowering.scratch(key_type(from.keys.dtype), {shape[0], shape[2], to.length});
      to.places = lowering.scratch(DType::I32, to.keys.shape);
    }
    const auto comparisons = static_cast<double>(
        from.keys.count() * ways * std::bit_width(static_cast<std::uint64_t>(from.run)));
    lowering.add(concat("merge ", ways, " runs of ", from.run, " in ", from.keys.shape),
                 comparisons, [&](Kernel& k) { merge_kernel(k, from, to, ways, op.order); });
    from = to;
  }
}

}  // namespace weft::gpu
