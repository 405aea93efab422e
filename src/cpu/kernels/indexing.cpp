#include <optional>

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/value_types.h"
#include "cpu/memory.h"

namespace weft::cpu {
namespace {

Range all_of(const Array& lines) { return {0, lines.size(0) * lines.size(1) * lines.size(2)}; }

/// All values of an array [O, R, I] in contiguous memory, where an O or I of 1 serves every index.
template <class T>
class Lines {
 public:
  explicit Lines(const Array& array)
      : values_(static_cast<const T*>(array.borrow(all_of(array)))),
        outer_stride_(array.size(0) == 1 ? 0 : array.size(1) * array.size(2)),
        inner_(array.size(2)) {
    if (values_ == nullptr)
      values_ = array.load(all_of(array), room_.emplace(all_of(array).size()).data());
  }

  /// Whether each step has one value for all of the inner axis.
  [[nodiscard]] bool is_shared() const { return inner_ == 1; }
  [[nodiscard]] const T* at(std::int64_t outer, std::int64_t step) const {
    return values_ + outer * outer_stride_ + step * inner_;
  }

 private:
  std::optional<ScratchArray<T>> room_;
  const T* values_;
  std::int64_t outer_stride_;
  std::int64_t inner_;
};

template <class T>
void gather(ThreadPool& pool, const Array& source, const Array& id_array, const Array& output) {
  const Range line{0, source.size(1)};
  const std::int64_t count = output.size(1);
  const std::int64_t inner = output.size(2);
  const Lines<std::int32_t> ids(id_array);
  // Only a little of the source may be wanted, so it is never copied whole.
  const auto* dense = static_cast<const T*>(source.borrow(all_of(source)));

  parallel_parts(pool, output.size(0) * count, rows_per_grain(inner), [&](Range rows) {
    const ScratchArray<T> values(rows.size() * inner);
    T* next = values.data();
    for (std::int64_t row = rows.begin; row < rows.end; ++row, next += inner) {
      const std::int64_t first = row / count * line.size();
      const std::int32_t* id = ids.at(row / count, row % count);
      if (ids.is_shared() && inner > 1) {
        if (line.contains(*id)) {
          source.read(row_range(first + *id, inner), next);
        } else {
          std::fill_n(next, inner, T{});
        }
        continue;
      }
      for (std::int64_t i = 0; i < inner; ++i) {
        const std::int64_t index = (first + id[i]) * inner + i;
        next[i] = T{};
        if (line.contains(id[i])) next[i] = dense ? dense[index] : source.element<T>(index);
      }
    }
    output.write(Range::sized(rows.begin * inner, rows.size() * inner), values.data());
  });
}

/// A thread owns a band of the output, and adds the updates that fall into it in their own order.
/// It reads every id for that, so lines are cut into bands only where an id serves many updates.
template <class T>
void scatter_add(ThreadPool& pool, const Array& id_array, const Array& update_array,
                 const Array& output) {
  const Range line{0, output.size(1)};
  const std::int64_t count = update_array.size(1);
  const std::int64_t inner = output.size(2);
  const Lines<std::int32_t> ids(id_array);
  const Lines<T> updates(update_array);
  const std::int64_t most_bands = ids.is_shared() ? std::clamp<std::int64_t>(inner / 8, 1, 64) : 1;
  const std::int64_t band_size = ceil_div(line.size(), most_bands);
  const std::int64_t bands = ceil_div(line.size(), band_size);

  const std::int64_t grain = rows_per_grain((count / bands + band_size) * inner);
  parallel_parts(pool, output.size(0) * bands, grain, [&](Range pieces) {
    const ScratchArray<T> sums(band_size * inner);
    for (std::int64_t piece = pieces.begin; piece < pieces.end; ++piece) {
      const std::int64_t outer = piece / bands;
      const Range band = line.part(piece % bands, band_size);
      std::fill_n(sums.data(), band.size() * inner, T{});
      for (std::int64_t step = 0; step < count; ++step) {
        const std::int32_t* id = ids.at(outer, step);
        const T* update = updates.at(outer, step);
        if (!ids.is_shared()) {
          for (std::int64_t i = 0; i < inner; ++i) {
            if (band.contains(id[i])) sums[(id[i] - band.begin) * inner + i] += update[i];
          }
        } else if (band.contains(*id)) {
          T* row = &sums[(*id - band.begin) * inner];
          for (std::int64_t i = 0; i < inner; ++i) row[i] += update[i];
        }
      }
      output.write(Range::sized((outer * line.size() + band.begin) * inner, band.size() * inner),
                   sums.data());
    }
  });
}

}  // namespace

Job bind_gather(const Binding& binding) {
  const auto kernel =
      with_sum_type(binding.task.outputs[0].dtype, []<class T>(T) { return &gather<T>; });
  return [kernel, source = binding.input(0), ids = binding.input(1),
          output = binding.output(0)](ThreadPool& pool) { kernel(pool, source, ids, output); };
}

Job bind_scatter_add(const Binding& binding) {
  const auto kernel =
      with_sum_type(binding.task.outputs[0].dtype, []<class T>(T) { return &scatter_add<T>; });
  return [kernel, ids = binding.input(0), updates = binding.input(1),
          output = binding.output(0)](ThreadPool& pool) { kernel(pool, ids, updates, output); };
}

Job bind_find_last(const Binding& binding) {
  return [sorted = binding.input(0), output = binding.output(0)](ThreadPool& pool) {
    const Range line{0, output.size(1)};
    const std::int64_t inner = output.size(2);
    const Lines<std::int32_t> ids(sorted);
    pool.parallel_for(output.size(0), [&](std::int64_t outer) {
      const ScratchArray<std::int32_t> places(line.size() * inner);
      std::fill_n(places.data(), line.size() * inner, -1);
      for (std::int32_t step = 0; step < sorted.size(1); ++step) {
        const std::int32_t* id = ids.at(outer, step);
        for (std::int64_t i = 0; i < inner; ++i) {
          if (line.contains(id[i])) places[id[i] * inner + i] = step;
        }
      }
      output.write(row_range(outer, line.size() * inner), places.data());
    });
  };
}

}  // namespace weft::cpu
