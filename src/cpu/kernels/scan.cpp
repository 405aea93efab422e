#include "ops/scan.h"

#include <type_traits>

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/value_types.h"
#include "cpu/memory.h"

namespace weft::cpu {
namespace {

/// How many elements are loaded at a time, and the most lines that advance side by side.
constexpr std::int64_t kBlockElements = 2048;
constexpr std::int64_t kMostColumns = 256;

/// Threads take different lines, and each line is summed in order. A float's state is a double,
/// since a running f32 sum stands still once it is 2²⁴ times its terms.
template <class T>
class Scan {
 public:
  explicit Scan(const Binding& binding)
      : values_(binding.input(0)),
        gates_(binding.input(1)),
        output_(binding.output(0)),
        is_backward_(binding.op<ops::Scan>().direction == ops::Direction::Backward),
        length_(values_.size(1)),
        inner_(values_.size(2)) {}

  void operator()(ThreadPool& pool) const {
    if (!gates_.exists()) {
      run<T>(pool, [](State state, const T* /*gates*/, std::int64_t /*i*/) { return state; });
    } else if (gates_.dtype() == DType::Bool) {
      run<std::uint32_t>(pool, [](State state, const std::uint32_t* gates, std::int64_t i) {
        return gates[i] != 0 ? state : State{};
      });
    } else {
      run<T>(pool, [](State state, const T* gates, std::int64_t i) { return state * gates[i]; });
    }
  }

 private:
  using State = std::conditional_t<std::is_floating_point_v<T>, double, T>;

  template <class Gate, class Pass>
  void run(ThreadPool& pool, const Pass& pass) const {
    const std::int64_t strips = ceil_div(inner_, kMostColumns);
    const std::int64_t grain = rows_per_grain(length_ * std::min(inner_, kMostColumns));
    parallel_parts(pool, values_.size(0) * strips, grain, [&](Range pieces) {
      for (std::int64_t i = pieces.begin; i < pieces.end; ++i) {
        scan_strip<Gate>(i / strips, Range{0, inner_}.part(i % strips, kMostColumns), pass);
      }
    });
  }

  /// `pass(state, gates, i)` is what gate i lets through.
  template <class Gate, class Pass>
  void scan_strip(std::int64_t outer, Range columns, const Pass& pass) const {
    const std::int64_t width = columns.size();
    const ScratchArray<T> room(kBlockElements);
    const ScratchArray<Gate> gate_room(kBlockElements);
    const ScratchArray<State> states(width);
    std::fill_n(states.data(), width, State{});

    // Several steps are one range of elements only if the strip has all columns.
    const std::int64_t block_steps = width == inner_ ? kBlockElements / width : 1;
    const std::int64_t blocks = ceil_div(length_, block_steps);
    for (std::int64_t block = 0; block < blocks; ++block) {
      const Range steps = Range{0, length_}.part(in_order(block, blocks), block_steps);
      const Range cells = Range::sized((outer * length_ + steps.begin) * inner_ + columns.begin,
                                       steps.size() * width);
      const T* values = values_.load(cells, room.data());
      const Gate* gates = gates_.exists() ? gates_.load(cells, gate_room.data()) : nullptr;
      for (std::int64_t column = 0; column < width; ++column) {
        State state = states[column];
        for (std::int64_t step = 0; step < steps.size(); ++step) {
          const std::int64_t i = in_order(step, steps.size()) * width + column;
          state = pass(state, gates, i) + values[i];
          room[i] = static_cast<T>(state);
        }
        states[column] = state;
      }
      output_.write(cells, room.data());
    }
  }

  [[nodiscard]] std::int64_t in_order(std::int64_t turn, std::int64_t count) const {
    return is_backward_ ? count - 1 - turn : turn;
  }

  Array values_;
  Array gates_;
  Array output_;
  bool is_backward_;
  std::int64_t length_;
  std::int64_t inner_;
};

}  // namespace

Job bind_scan(const Binding& binding) {
  return with_sum_type(binding.task.outputs[0].dtype,
                       [&]<class T>(T) -> Job { return Scan<T>(binding); });
}

}  // namespace weft::cpu
