#include "cpu/simd/rows.h"

#include <cstring>
#include <numeric>

#include "cpu/kernels/kernels.h"
#include "cpu/memory.h"

namespace weft::cpu {

Job bind_take_rows(const Binding& binding) {
  return [table = binding.input(0), ids = binding.input(1),
          output = binding.output(0)](ThreadPool& pool) {
    const std::int64_t width = table.size(1);
    const std::int64_t row_bytes = width * value_bytes(table.dtype());
    parallel_parts(pool, ids.size(0), rows_per_grain(width), [&](Range rows) {
      const Scratch values(row_bytes);
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        const auto id = ids.element<std::int32_t>(row);
        if (Range{0, table.size(0)}.contains(id)) {
          table.read(row_range(id, width), values.data());
        } else {
          std::memset(values.data(), 0, row_bytes);
        }
        output.write(row_range(row, width), values.data());
      }
    });
  };
}

Job bind_sum_rows(const Binding& binding) {
  return [id_array = binding.input(0), updates = binding.input(1),
          output = binding.output(0)](ThreadPool& pool) {
    const std::int64_t count = updates.size(0);
    const std::int64_t width = updates.size(1);
    const ScratchArray<std::int32_t> ids(count);
    id_array.read({0, count}, ids.data());

    // The updates in the order of their ids, and in their own order within one id.
    const ScratchArray<std::int64_t> order(count);
    std::int64_t* const end = order.data() + count;
    std::iota(order.data(), end, 0);
    std::stable_sort(order.data(), end, [&](auto a, auto b) { return ids[a] < ids[b]; });

    parallel_parts(pool, output.size(0), rows_per_grain(width), [&](Range rows) {
      const ScratchArray<float> sum(width);
      const ScratchArray<float> room(width);
      const std::int64_t* next = std::partition_point(
          order.data(), end, [&](std::int64_t update) { return ids[update] < rows.begin; });
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        std::fill_n(sum.data(), width, 0.0F);
        for (; next != end && ids[*next] == row; ++next) {
          simd::add_scaled(updates.load(row_range(*next, width), room.data()), 1, sum.data(),
                           width);
        }
        output.write(row_range(row, width), sum.data());
      }
    });
  };
}

}  // namespace weft::cpu
