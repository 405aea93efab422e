// A scan in tiles. A thread takes a few steps, and its team joins those of a tile through shared
// memory. Where a line has several tiles, a first pass sums up each, a scan of those sums gives the
// state at which each starts, and a last pass writes the results.

#include "ops/scan.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "gpu/kernels/kernels.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

constexpr int kThreads = 256;
constexpr std::int64_t kStepsPerThread = 8;
/// How many members' stretches a thread joins per round through shared memory.
constexpr int kRadix = 16;

/// What some consecutive steps do to the state h: it becomes gate · h + value.
struct Stretch {
  Expr value;
  std::optional<Expr> gate;

  [[nodiscard]] Expr of(Expr state) const {
    if (!gate) return apply(Code::Add, state, value);
    const Expr passed = gate->type().element == Element::U32
                            ? choose(not_equal(U32(*gate), 0), state, literal(state.type(), 0))
                            : apply(Code::Multiply, *gate, state);
    return apply(Code::Add, passed, value);
  }

  /// The same, except that a zero state stays zero where the product of many gates has overflowed,
  /// as it would step by step.
  [[nodiscard]] Expr after_many(Expr state) const {
    if (!gate) return of(state);
    return choose(apply(Code::Equal, state, literal(state.type(), 0)), value, of(state));
  }

  [[nodiscard]] Stretch then(const Stretch& next) const {
    Stretch both{next.after_many(value), std::nullopt};
    if (gate) both.gate = apply(Code::Multiply, *gate, *next.gate);
    return both;
  }

  /// No steps, in the same types.
  [[nodiscard]] Stretch none() const {
    Stretch nothing{literal(value.type(), 0), std::nullopt};
    if (gate) nothing.gate = emit(Code::Convert, gate->type(), {U32(1)});
    return nothing;
  }
};

/// Each thread's stretch, in shared memory.
class SharedStretches {
 public:
  SharedStretches(int round, const Stretch& own)
      : none_(own.none()), values_(concat("values", round), own.value.type(), thread_count()) {
    values_.store(thread(), own.value);
    if (own.gate) {
      gates_.emplace(concat("gates", round), own.gate->type(), thread_count());
      gates_->store(thread(), *own.gate);
    }
    barrier();
  }

  /// Those of `count` threads, `stride` apart, one after another.
  [[nodiscard]] Stretch joined(U32 first, U32 count, int stride) const {
    Var<Expr> value("value", none_.value);
    std::optional<Var<Expr>> gate;
    if (gates_) gate.emplace("gate", *none_.gate);
    const auto so_far = [&] {
      return Stretch{value.get(), gate ? std::optional(gate->get()) : std::nullopt};
    };
    loop(0, count, 1, [&](U32 i) {
      const Stretch both = so_far().then(load(first + i * stride));
      value = both.value;
      if (gate) *gate = *both.gate;
    });
    return so_far();
  }

 private:
  [[nodiscard]] Stretch load(U32 index) const {
    return {values_.load(index), gates_ ? std::optional(gates_->load(index)) : std::nullopt};
  }

  Stretch none_;
  Shared values_;
  std::optional<Shared> gates_;
};

/// The stretches of the members before this one, joined.
Stretch before_member(Team team, const Stretch& own) {
  Stretch before = own.none();
  for (int span = 1; span < team.size; span *= kRadix) {
    // Each member knows the members before it within a span, so the last knows the whole span.
    const SharedStretches spans(span, before.then(own));
    const U32 within = team.member() % (span * kRadix);
    const U32 first = thread() - within * team.stride + (span - 1) * team.stride;
    before = spans.joined(first, within / span, span * team.stride).then(before);
  }
  return before;
}

/// Lines [outer, length, inner]. The gates may not exist.
struct Lines {
  View values;
  View gates;
};

/// A team for each tile of each line. Neighbouring threads take neighbouring memory.
struct ScanPlan {
  std::int64_t outer, length, inner;
  bool is_backward;
  std::int64_t steps;  ///< Of one thread.
  int lanes;
  Team team;

  ScanPlan(const Shape& shape, ops::Direction direction)
      : outer(shape[0]),
        length(shape[1]),
        inner(shape[2]),
        is_backward(direction == ops::Direction::Backward),
        steps(std::min(length, kStepsPerThread)),
        lanes(inner == 1 ? lanes_for(length) : 1) {
    team.size = power_of_two(ceil_div(length, steps), kThreads / power_of_two(inner, 16));
    team.stride = inner == 1 ? 1 : kThreads / team.size;
  }

  [[nodiscard]] std::int64_t tile_length() const { return steps * team.size; }
  [[nodiscard]] std::int64_t tiles() const { return ceil_div(length, tile_length()); }

  /// The items, numbered over [outer, tiles, inner], of this dispatch.
  [[nodiscard]] Rows items(Kernel& k) const {
    if (outer > 1) {
      const Rows rows = k.rows(outer);
      return {rows.begin * tiles() * inner, rows.end * tiles() * inner};
    }
    const Rows rows = k.rows(length, tile_length());
    return {rows.begin / tile_length() * inner, ceil_div(rows.end, tile_length()) * inner};
  }
};

/// One thread's steps of its team's tile. Those beyond the line load as zeros, which is harmless:
/// they come after all others, or before all while the state is still zero.
class Tile {
 public:
  Tile(Kernel& k, const ScanPlan& plan, const Lines& input)
      : k_(k), plan_(plan), item_(launch_teams(k, plan.items(k), plan.team, kThreads)) {
    const U32 member = plan.team.member();
    const U32 place = plan.is_backward ? plan.team.size - 1 - member : member;
    first_ = (index() * plan.team.size + place) * plan.steps;
    for (const Expr value : load("values", input.values)) steps_.push_back({value, std::nullopt});
    if (input.gates.exists()) {
      auto step = steps_.begin();
      for (const Expr gate : load("gates", input.gates)) step++->gate = gate;
    }
    own_ = steps_.front();
    for (std::size_t i = 1; i < steps_.size(); ++i) own_ = own_.then(steps_[i]);
    before_ = before_member(plan.team, own_);
  }

  /// Writes what the whole tile does, as one step of `sums` [outer, tiles, inner].
  void store_sum(const Lines& sums) const {
    const Stretch all = before_.then(own_);
    const Bool writes = item_.live && equal(plan_.team.member(), plan_.team.size - 1);
    per_tile("sums", sums.values).only_if(writes).store(index(), all.value);
    if (all.gate) per_tile("products", sums.gates).only_if(writes).store(index(), *all.gate);
  }

  /// Writes the state after each step. `ends` holds that after each tile, if there are several.
  void store_states(const View& output, const View& ends) const {
    Expr state = before_.value;
    if (ends.exists()) {
      const U32 previous = plan_.is_backward ? index() + 1 : index() - 1;
      state = before_.after_many(per_tile("ends", ends).load_any(previous));
    }
    std::vector<Expr> states;
    states.reserve(steps_.size());
    for (const Stretch& step : steps_) states.push_back(state = step.of(state));
    if (plan_.is_backward) std::reverse(states.begin(), states.end());
    const Operand result = line("states", output, Reach::OwnRows).only_if(item_.live);
    for (int i = 0; i < plan_.steps; i += plan_.lanes) {
      result.store(first_ + i, join({states.begin() + i, states.begin() + i + plan_.lanes}));
    }
  }

 private:
  [[nodiscard]] U32 index() const { return item_.index / plan_.inner % plan_.tiles(); }

  [[nodiscard]] Operand line(const std::string& name, const View& view, Reach reach) const {
    const U32 outer = item_.index / (plan_.inner * plan_.tiles());
    return k_.operand(name, view, reach)[outer].at(1, item_.index % plan_.inner);
  }
  [[nodiscard]] Operand per_tile(const std::string& name, const View& view) const {
    return line(name, view, plan_.outer > 1 ? Reach::OwnRows : Reach::Whole);
  }

  /// This thread's elements, in the order of the scan.
  [[nodiscard]] std::vector<Expr> load(const std::string& name, const View& view) const {
    const Operand source = line(name, view, Reach::OwnRows);
    std::vector<Expr> elements;
    for (int i = 0; i < plan_.steps; i += plan_.lanes) {
      const Expr vector = source.load_any(first_ + i, plan_.lanes);
      for (int j = 0; j < plan_.lanes; ++j) elements.push_back(lane(vector, U32(j)));
    }
    if (plan_.is_backward) std::reverse(elements.begin(), elements.end());
    return elements;
  }

  Kernel& k_;
  const ScanPlan& plan_;
  TeamItem item_;
  U32 first_;
  std::vector<Stretch> steps_;
  Stretch own_;
  Stretch before_;  ///< The tile's steps before this thread's.
};

void scan_lines(Lowering& lowering, const Lines& input, ops::Direction direction,
                const View& output) {
  const ScanPlan plan(output.shape, direction);
  const auto flops = static_cast<double>(output.count());
  View ends;
  if (plan.tiles() > 1) {
    const Shape shape{plan.outer, plan.tiles(), plan.inner};
    Lines sums{lowering.scratch(output.dtype, shape), {}};
    if (input.gates.exists()) {
      const bool chooses = input.gates.dtype == DType::Bool;
      sums.gates = lowering.scratch(chooses ? DType::Bool : output.dtype, shape);
    }
    lowering.add(concat("sum tiles ", output.shape), flops,
                 [&](Kernel& k) { Tile(k, plan, input).store_sum(sums); });
    ends = lowering.scratch(output.dtype, shape);
    scan_lines(lowering, sums, direction, ends);
  }
  lowering.add(concat("scan ", output.shape), flops,
               [&](Kernel& k) { Tile(k, plan, input).store_states(output, ends); });
}

}  // namespace

void lower_scan(Lowering& lowering, const Task& task) {
  scan_lines(lowering, {task.inputs[0], task.inputs.size() > 1 ? task.inputs[1] : View{}},
             task.op->as<ops::Scan>()->direction, task.outputs[0]);
}

}  // namespace weft::gpu
