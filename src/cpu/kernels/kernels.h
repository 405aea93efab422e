#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "base/arithmetic.h"
#include "base/thread_pool.h"
#include "compiler/task.h"
#include "cpu/array.h"

namespace weft::cpu {

/// A task, and the memory that it is to run on.
struct Binding {
  const compiler::Task& task;
  Memory memory;

  /// An input that the task lacks does not exist.
  [[nodiscard]] Array input(std::size_t index) const {
    return index < task.inputs.size() ? Array(task.inputs[index], memory) : Array();
  }
  [[nodiscard]] Array output(std::size_t index) const { return {task.outputs[index], memory}; }

  template <class Kind>
  [[nodiscard]] const Kind& op() const {
    return *task.op->as<Kind>();
  }
};

/// Carries out one task. How a sum is ordered depends only on shapes, so the number of threads
/// changes no bit of a result.
using Job = std::function<void(ThreadPool&)>;

[[nodiscard]] Job bind_elementwise(const Binding& binding);
[[nodiscard]] Job bind_reduce(const Binding& binding);
[[nodiscard]] Job bind_matmul(const Binding& binding);
[[nodiscard]] Job bind_packed_matmul(const Binding& binding);
[[nodiscard]] Job bind_expert_product(const Binding& binding);
[[nodiscard]] Job bind_convolution(const Binding& binding);
[[nodiscard]] Job bind_convolution_weight_gradient(const Binding& binding);
[[nodiscard]] Job bind_delta_rule(const Binding& binding);
[[nodiscard]] Job bind_unpack(const Binding& binding);
[[nodiscard]] Job bind_take_rows(const Binding& binding);
[[nodiscard]] Job bind_sum_rows(const Binding& binding);
[[nodiscard]] Job bind_gather(const Binding& binding);
[[nodiscard]] Job bind_scatter_add(const Binding& binding);
[[nodiscard]] Job bind_find_last(const Binding& binding);
[[nodiscard]] Job bind_scan(const Binding& binding);
[[nodiscard]] Job bind_arg_sort(const Binding& binding);
[[nodiscard]] Job bind_norm(const Binding& binding);
[[nodiscard]] Job bind_norm_gradient(const Binding& binding);
[[nodiscard]] Job bind_attention(const Binding& binding);
[[nodiscard]] Job bind_attention_gradient(const Binding& binding);
[[nodiscard]] Job bind_cached_attention(const Binding& binding);
[[nodiscard]] Job bind_cross_entropy(const Binding& binding);
[[nodiscard]] Job bind_sample(const Binding& binding);

/// About the fewest elements that are worth handing to a thread.
inline constexpr std::int64_t kGrain = 16384;

/// How many rows of `width` elements make a grain.
[[nodiscard]] inline std::int64_t rows_per_grain(std::int64_t width) {
  return ceil_div(kGrain, std::max<std::int64_t>(width, 1));
}

/// Calls `body` with consecutive ranges of `part_size` indices that together cover `count`.
template <class Body>
void parallel_parts(ThreadPool& pool, std::int64_t count, std::int64_t part_size,
                    const Body& body) {
  pool.parallel_for(ceil_div(count, part_size),
                    [&](std::int64_t i) { body(Range{0, count}.part(i, part_size)); });
}

/// The elements of one row of a matrix that is `width` wide.
[[nodiscard]] inline Range row_range(std::int64_t row, std::int64_t width) {
  return Range::sized(row * width, width);
}

}  // namespace weft::cpu
