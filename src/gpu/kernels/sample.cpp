#include "gpu/kernels/kernels.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

/// More halvings than there are between the ends of f32's range.
constexpr int kMostBisections = 300;

/// One workgroup on one row of logits. Nothing is sorted: each filter is a threshold, which is
/// found by bisection.
class Sampler {
 public:
  Sampler(Operand logits, Team team) : logits_(std::move(logits)), team_(team) {}

  /// The first token with the highest score.
  [[nodiscard]] U32 best(const std::function<F32(U32, F32)>& score) const {
    const std::int64_t last = logits_.size(0) - 1;
    Var<F32> highest("highest", kLowest);
    Var<U32> token("token", last);
    each([&](U32 i, F32 logit) {
      const F32 own = score(i, logit);
      token = select(own > highest, i, token);
      highest = max(highest, own);
    });
    return U32(team_.reduce(Code::Min, select(equal(highest, team_.max(highest)), token, last)));
  }

  /// The largest logit, and the least of the threads' largest. At least as many logits as there
  /// are threads reach the second.
  [[nodiscard]] std::array<F32, 2> peaks() const {
    Var<F32> peak("peak", kLowest);
    each([&](U32, F32 logit) { peak = max(peak, logit); });
    const F32 both = team_.max(F32::of({peak, -peak}));
    return {both[0], -both[1]};
  }

  struct Census {
    F32 weight;  ///< Of the logits from the pivot up.
    F32 above;   ///< The least of those.
    F32 below;   ///< The largest of the others.
  };
  using Weight = std::function<F32(F32)>;

  [[nodiscard]] Census census(F32 pivot, const Weight& weight) const {
    Var<F32> total("total", 0.0F);
    Var<F32> nearest("nearest", F32::of({kLowest, kLowest}));
    each([&](U32, F32 logit) {
      const Bool kept = logit >= pivot;
      total += select(kept, weight(logit), 0.0F);
      nearest =
          max(nearest, F32::of({select(kept, -logit, kLowest), select(kept, kLowest, logit)}));
    });
    const F32 both = team_.max(nearest);
    return {team_.sum(total), -both[0], both[1]};
  }

  /// Raises `low`, from which the logits weigh at least `wanted`, as far as that stays true. Both
  /// ends of the interval snap to logits that occur, so a few passes close it.
  void raise(Var<F32>& low, F32 peak, F32 wanted, const Weight& weight) const {
    Var<F32> high("high", peak);
    loop(0, kMostBisections, 1, [&](U32) {
      when(uniform(!(low < high)), leave_loop);
      const F32 middle = low * 0.5F + high * 0.5F;
      const Census found = census(select(middle > low, middle, high), weight);
      const Bool enough = found.weight >= wanted;
      low = select(enough, found.above, low);
      high = select(enough, select(equal(found.weight, wanted), found.above, high), found.below);
    });
  }

 private:
  /// The compiler is not told where the loop ends. Else it would unroll it, and keep all logits in
  /// registers from one pass to the next, which no GPU has room for.
  void each(const std::function<void(U32, F32)>& body) const {
    constexpr int kLoadsInFlight = 2;
    const std::int64_t count = logits_.size(0);
    const int lanes = lanes_for(count);
    const int step = team_.size * lanes;
    loop(team_.member() * lanes, in_register(count), kLoadsInFlight * step, [&](U32 first) {
      for (int load = 0; load < kLoadsInFlight; ++load) {
        const U32 i = first + load * step;
        const F32 logits = select(i < count, logits_.load(i, lanes), kLowest);
        for (int lane = 0; lane < lanes; ++lane) body(i + lane, logits[lane]);
      }
    });
  }

  Operand logits_;
  Team team_;
};

void sample_kernel(Kernel& k, const Task& task) {
  const std::int64_t count = task.inputs[0].shape[1];
  const Team team{power_of_two(count / 4, most_threads(k.device()))};
  const Rows rows = k.rows(task.inputs[0].shape[0]);
  const U32 row = k.launch(rows.count(), team.size) + rows.begin;
  const Sampler sampler(k.operand("logits", task.inputs[0], Reach::OwnRows)[row], team);
  const F32 settings = k.operand("settings", task.inputs[1], Reach::OwnRows)[row].load(0, 4);
  const U32 key = k.operand("keys", task.inputs[2], Reach::OwnRows).load_bits(row);
  const Operand tokens =
      k.operand("tokens", task.outputs[0], Reach::OwnRows).only_if(equal(thread(), 0));
  const F32 temperature = settings[0].named("temperature");
  const F32 top_k = settings[1].named("top_k");
  const F32 top_p = settings[2].named("top_p");
  const F32 min_p = settings[3].named("min_p");

  when(temperature <= 0.0F,
       [&] { tokens.store(row, I32::from(sampler.best([](U32, F32 logit) { return logit; }))); });
  when(temperature > 0.0F, [&] {
    const std::array<F32, 2> peaks = sampler.peaks();
    const F32 peak = peaks[0];
    const F32 sharpness = 1.0F / temperature;
    const Sampler::Weight mass = [&](F32 logit) { return exp((logit - peak) * sharpness); };

    Var<F32> threshold("threshold", kLowest);
    when(top_k >= 1.0F && top_k < count, [&] {
      threshold = select(top_k <= team.size, peaks[1], kLowest);
      sampler.raise(threshold, peak, top_k, [](F32) { return F32(1.0F); });
    });
    when(top_p < 1.0F, [&] {
      const Sampler::Census left = sampler.census(threshold, mass);
      threshold = left.above;
      sampler.raise(threshold, peak, top_p * left.weight, mass);
    });
    when(min_p > 0.0F, [&] { threshold = max(threshold, peak + temperature * log(min_p)); });

    comment("The largest of z + Gumbel noise is a draw from softmax(z).");
    const U32 token = sampler.best([&](U32 i, F32 logit) {
      const F32 u = (F32::from(hash(key, i) >> kUniformShift) + 0.5F) * kUniformStep;
      // Just below 1, a GPU's logarithm is too coarse to stay negative.
      const F32 waiting = select(u > 0.999F, (1.0F - u) * (1.5F - 0.5F * u), -log(u));
      return select(logit >= threshold && logit > kLowest,
                    (logit - peak) * sharpness - log(waiting), kLowest);
    });
    tokens.store(row, I32::from(token));
  });
}

}  // namespace

void lower_sample(Lowering& lowering, const Task& task) {
  lowering.add(concat("sample ", task.inputs[0].shape), 0,
               [&](Kernel& k) { sample_kernel(k, task); });
}

}  // namespace weft::gpu
