#include "ops/sort.h"

#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/value_types.h"
#include "cpu/memory.h"

namespace weft::cpu {
namespace {

/// An unsigned integer that is ordered as `ops::ArgSort` orders the values.
template <class T>
auto order_key(T value) {
  using Key = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  constexpr Key kSign = Key{1} << (std::numeric_limits<Key>::digits - 1U);
  const auto bits = std::bit_cast<Key>(value);
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return std::numeric_limits<Key>::max();
    return value < 0 ? ~bits : bits | kSign;
  } else {
    return std::is_signed_v<T> ? bits ^ kSign : bits;
  }
}

/// Sorts pairs of a key and a place, no two of which are equal, so any algorithm is stable.
template <class T>
Job sort_lines(const Binding& binding) {
  const auto as_rows = [&](const compiler::View& view) {
    return Array(view.transposed(1, 2), binding.memory);
  };
  return [input = as_rows(binding.task.inputs[0]), output = as_rows(binding.task.outputs[0]),
          descends = binding.op<ops::ArgSort>().order == ops::Order::Descending](ThreadPool& pool) {
    const std::int64_t length = input.size(2);
    const std::int64_t count = output.size(2);
    parallel_parts(pool, input.size(0) * input.size(1), rows_per_grain(length), [&](Range rows) {
      const ScratchArray<T> room(length);
      const ScratchArray<std::int32_t> places(count);
      std::vector<std::pair<decltype(order_key(T{})), std::int32_t>> entries(length);
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        const T* values = input.load(row_range(row, length), room.data());
        for (std::int32_t i = 0; i < length; ++i) {
          entries[i] = {descends ? ~order_key(values[i]) : order_key(values[i]), i};
        }
        std::nth_element(entries.begin(), entries.begin() + count, entries.end());
        std::sort(entries.begin(), entries.begin() + count);
        for (std::int64_t i = 0; i < count; ++i) places[i] = entries[i].second;
        output.write(row_range(row, count), places.data());
      }
    });
  };
}

}  // namespace

Job bind_arg_sort(const Binding& binding) {
  return with_value_type(binding.task.inputs[0].dtype,
                         [&]<class T>(T) { return sort_lines<T>(binding); });
}

}  // namespace weft::cpu
