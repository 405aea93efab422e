// The rows of a head's state do not depend on each other. A small team keeps a few of them in its
// registers through all tokens, so the state is read and written once. The tokens come through
// shared memory a chunk at a time, and a token costs the team one exchange.

#include "ops/delta_rule.h"

#include <cmath>

#include "gpu/kernels/kernels.h"
#include "gpu/kernels/recurrence.h"
#include "gpu/kernels/stage.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

constexpr int kThreads = 128;

struct DeltaPlan {
  DeltaPlan(const Task& task, const Capabilities& device, int slice, int rows_each)
      : key_size(static_cast<int>(task.inputs[0].shape[3])),
        team{power_of_two(ceil_div(key_size, slice), 32)},
        rows_each(rows_each) {
    const int token_bytes = (32 * vectors() * team.size) + (4 * rows()) + 16;
    const int room = std::min(device.shared_bytes / 2 / token_bytes, teams());
    chunk = power_of_two(task.inputs[0].shape[1], static_cast<int>(std::bit_floor<unsigned>(room)));
  }

  [[nodiscard]] int teams() const { return kThreads / team.size; }
  /// The rows of the state that a workgroup has.
  [[nodiscard]] int rows() const { return teams() * rows_each; }
  /// A thread's vectors of four in each of its rows.
  [[nodiscard]] int vectors() const { return ceil_div(key_size, 4 * team.size); }
  [[nodiscard]] std::string describe() const {
    return concat("team ", team.size, " rows ", rows_each);
  }

  // Within a kernel.
  [[nodiscard]] U32 own_team() const { return thread() / team.size; }
  [[nodiscard]] U32 own_vector(int i) const { return team.member() + i * team.size; }

  int key_size;
  Team team;
  int rows_each;  ///< Of a team.
  int chunk = 1;
};

/// A chunk of one head's tokens in shared memory. Padding has no decay and no strength.
class SharedTokens {
 public:
  explicit SharedTokens(const DeltaPlan& plan)
      : plan_(plan),
        vectors_("queries_and_keys", {Element::F32, 4},
                 2 * plan.chunk * plan.vectors() * plan.team.size),
        values_("values", {Element::F32, 1}, plan.chunk * plan.rows()),
        scalars_("scalars", {Element::F32, 4}, plan.chunk) {}

  /// A team brings one token's q and k to unit length. The operands are [T, Dk] and [T].
  [[nodiscard]] Stage key_stage(const std::array<Operand, 2>& q_and_k, const Operand& gates,
                                const Operand& betas, U32 length) const {
    const auto fetch = [=, this](U32 first) {
      const U32 token = first + plan_.own_team() % plan_.chunk;
      std::vector<Expr> part;
      for (const Operand& x : q_and_k) {
        for (int i = 0; i < plan_.vectors(); ++i) {
          part.push_back(x[token].only_if(token < length).load(plan_.own_vector(i) * 4, 4));
        }
      }
      for (const Operand& x : {gates, betas}) part.push_back(x.only_if(token < length).load(token));
      return part;
    };
    return {fetch, [this](const std::vector<Expr>& part, U32) {
              commit_keys({part.begin(), part.end()});
            }};
  }

  /// `values` are [T, Dv], of which the workgroup has the elements from `first_row` on.
  [[nodiscard]] Stage value_stage(const Operand& values, U32 first_row, U32 length) const {
    const int count = plan_.chunk * plan_.rows();
    const auto fetch = [=, this](U32 first) {
      std::vector<Expr> part;
      deal(count, true, [&](int, U32 piece) {
        const U32 token = first + piece / plan_.rows();
        part.push_back(
            values[token].only_if(token < length).load(first_row + piece % plan_.rows()));
      });
      return part;
    };
    const auto commit = [=, this](const std::vector<Expr>& part, U32) {
      deal(count, false, [&](int round, U32 piece) { values_.store(piece, part[round]); });
    };
    return {fetch, commit};
  }

  /// This thread's i-th vector of the query (0) or the key (1).
  [[nodiscard]] F32 vector(U32 token, int which, int i) const {
    return F32(vectors_.load(place(token, which, i)));
  }
  [[nodiscard]] F32 value(U32 token, U32 row) const {
    return F32(values_.load(token * plan_.rows() + row));
  }
  /// The decay, β, and k · q.
  [[nodiscard]] F32 scalars(U32 token) const { return F32(scalars_.load(token)); }

 private:
  [[nodiscard]] U32 place(U32 token, int which, int i) const {
    return (token * 2 + which) * (plan_.vectors() * plan_.team.size) + plan_.own_vector(i);
  }

  void commit_keys(const std::vector<F32>& part) const {
    const int count = plan_.vectors();
    F32 own = F32::zeros(4);
    for (int i = 0; i < count; ++i) {
      const F32 q = part[i];
      const F32 k = part[count + i];
      own = own + F32::of({lane_sum(q * q), lane_sum(k * k), lane_sum(q * k), 0.0F});
    }
    const F32 sums = plan_.team.sum(own);
    const std::array scales{
        rsqrt((sums[0] + ops::DeltaRule::kEpsilon) * static_cast<float>(plan_.key_size)),
        rsqrt(sums[1] + ops::DeltaRule::kEpsilon)};
    const U32 token = plan_.own_team();
    when(token < plan_.chunk, [&] {
      for (int i = 0; i < 2 * count; ++i) {
        vectors_.store(place(token, i / count, i % count), part[i] * scales[i / count]);
      }
      when(equal(plan_.team.member(), 0), [&] {
        scalars_.store(token, F32::of({exp(part[2 * count]), part.back(),
                                       sums[2] * scales[0] * scales[1], 0.0F}));
      });
    });
  }

  const DeltaPlan& plan_;
  Shared vectors_, values_, scalars_;
};

/// Takes one token's step on this thread's part of a row of the state, and returns its output. The
/// write adds (k · q) times itself to that, so both dot products can use the old state.
F32 step(const DeltaPlan& plan, const SharedTokens& tokens, U32 token, U32 row,
         std::vector<Var<F32>>& state) {
  std::array dots{F32::zeros(4), F32::zeros(4)};
  for (int i = 0; i < plan.vectors(); ++i) {
    for (int which = 0; which < 2; ++which) {
      dots[which] = state[i].get() * tokens.vector(token, which, i) + dots[which];
    }
  }
  const F32 scalars = tokens.scalars(token);
  const F32 read = plan.team.sum(F32::of({lane_sum(dots[0]), lane_sum(dots[1])})) * scalars[0];
  const F32 write = scalars[1] * (tokens.value(token, row) - read[1]);
  for (int i = 0; i < plan.vectors(); ++i) {
    state[i] = tokens.vector(token, 1, i) * write + state[i].get() * scalars[0];
  }
  return scalars[2] * write + read[0];
}

void delta_kernel(Kernel& k, const Task& task, const DeltaPlan& plan) {
  const Shape& shape = task.inputs[2].shape;
  const std::int64_t blocks = ceil_div<std::int64_t>(shape[3], plan.rows());
  const Rows batches = k.rows(shape[0]);
  const U32 group = k.launch(batches.count() * shape[2] * blocks, kThreads);
  const U32 batch = group / (shape[2] * blocks) + batches.begin;
  const U32 head = group / blocks % shape[2];
  const U32 first_row = group % blocks * plan.rows();
  const auto own = [&](const std::string& name, const View& view) {
    return k.operand(name, view, Reach::OwnRows)[batch].at(1, head / (shape[2] / view.shape[2]));
  };
  const auto row_of = [&](int i) { return plan.own_team() * plan.rows_each + i; };

  std::optional<RecurrentRow> recurrent;
  if (task.op->as<ops::DeltaRule>()->continues) recurrent.emplace(k, task, batch);
  const U32 length = recurrent ? recurrent->length : U32(shape[1]);
  std::vector<std::vector<Var<F32>>> state(plan.rows_each);
  for (int i = 0; i < plan.rows_each; ++i) {
    for (int j = 0; j < plan.vectors(); ++j) {
      state[i].emplace_back("state", recurrent
                                         ? recurrent->initial[head][first_row + row_of(i)].load(
                                               plan.own_vector(j) * 4, 4)
                                         : F32::zeros(4));
    }
  }

  const SharedTokens tokens(plan);
  const std::vector stages{
      tokens.key_stage({own("q", task.inputs[0]), own("k", task.inputs[1])},
                       own("gates", task.inputs[3]), own("betas", task.inputs[4]), length),
      tokens.value_stage(own("v", task.inputs[2]), first_row, length)};
  const Operand out = own("out", task.outputs[0]).only_if(equal(plan.team.member(), 0));
  staged_loop(0, shape[1], plan.chunk, 1, stages, [&](U32 first, U32) {
    loop(0, plan.chunk, 1, [&](U32 token) {
      std::vector<F32> results(plan.rows_each);
      for (int i = 0; i < plan.rows_each; ++i)
        results[i] = step(plan, tokens, token, row_of(i), state[i]);
      for (int i = 0; i < plan.rows_each; ++i)
        out[first + token].store(first_row + row_of(i), results[i]);
    });
  });

  for (int i = 0; recurrent && i < plan.rows_each; ++i) {
    for (int j = 0; j < plan.vectors(); ++j) {
      recurrent->last[head][first_row + row_of(i)].store(plan.own_vector(j) * 4, state[i][j].get());
    }
  }
}

}  // namespace

void lower_delta_rule(Lowering& lowering, const Task& task) {
  Task complete = task;
  View& out = complete.outputs[0];
  if (!out.exists()) out = lowering.scratch(out.dtype, out.shape);
  const std::string name = concat("delta rule ", out.shape, " by ", task.inputs[0].shape[3]);
  const double flops = 7 * static_cast<double>(out.count() * task.inputs[0].shape[3]);
  Choice choice{.problem = name, .kind = "delta rule", .work = flops};
  // More of the state in a thread saves exchanges and reads of shared memory, and leaves fewer
  // threads to hide their latency.
  for (const auto& [slice, rows] : {std::pair{16, 1}, {8, 1}, {8, 2}, {16, 2}}) {
    if (slice * rows > 16 && lowering.device().registers < kAmpleRegisters) continue;
    const DeltaPlan plan(task, lowering.device(), slice, rows);
    choice.variants.push_back({plan.describe(), Method::Floats, [&, plan](Lowering& into) {
                                 into.add(name, flops,
                                          [&](Kernel& k) { delta_kernel(k, complete, plan); });
                               }});
  }
  lowering.choose(choice);
}

}  // namespace weft::gpu
