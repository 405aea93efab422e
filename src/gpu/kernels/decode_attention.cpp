#include "gpu/kernels/kv_cache.h"
#include "gpu/kernels/rounding.h"
#include "gpu/kernels/work.h"

// One new token per sequence, or a few. A workgroup serves one token in some of the query heads
// that share a key head, and reads each key and value once for all of them. Its small teams each
// take every n-th position, with an online softmax of their own, and merge at the end.
//
// The new keys and values are used as they arrive, so this kernel can also store them, and a layer
// needs no dispatch for that.

namespace weft::gpu {
namespace {

/// The elements of a head that one thread has.
constexpr int kRun = 8;
using Slice = std::vector<F32>;

struct DecodePlan {
  int heads = 1;  ///< Of a team.
  /// Workgroups that share those heads. If there are several, each leaves its weighted values in
  /// partials [B · H, splits, width], and in the last four places its peak and its mass.
  std::int64_t splits = 1;
  int threads = 256;
  int unroll = 4;  ///< Positions in flight per team.

  bool operator==(const DecodePlan&) const = default;
  [[nodiscard]] std::string describe() const {
    return concat("heads ", heads, " splits ", splits, " threads ", threads, " unroll ", unroll);
  }
};

Team head_team(const CachedProblem& problem) {
  return {power_of_two(ceil_div<std::int64_t>(problem.head_size(), kRun), 64)};
}

/// Four elements of a head, each turned with its partner in the other half by the cosines and sines
/// of `rotation` [2, P]. Those beyond the first 2P stay as they are.
F32 rotate(const Operand& head, const Operand& rotation, U32 element) {
  const std::int64_t half = rotation.size(1);
  const F32 cosine = select(element < 2 * half, rotation[0].load(element % half, 4), 1.0F);
  const F32 sine = rotation[1].load(element % half, 4);
  const F32 partner = head.only_if(element < 2 * half).load((element + half) % (2 * half), 4);
  return head.load(element, 4) * cosine + partner * select(element < half, -sine, sine);
}

/// This thread's slice of the new key or value, rounded as the cache will hold it.
class NewSlice {
 public:
  NewSlice(Slice exact, const CachedProblem& problem) : values_(std::move(exact)) {
    const DType cached = problem.cache.dtype;
    if (problem.is_in_bytes()) {
      bytes_.emplace(values_,
                     Team{std::min(ops::ByteHead::kGroup / kRun, head_team(problem).size)});
      for (int i = 0; i < 2; ++i) values_[i] = byte_values(bytes_->words[i]) * bytes_->scale;
    } else if (is_half(cached)) {
      for (F32& four : values_) four = round_to_half(four, cached);
    }
  }

  [[nodiscard]] const Slice& values() const { return values_; }
  void store(const HeadRow& entry, U32 element) const {
    if (bytes_) return entry.store_bytes(element, bytes_->words, bytes_->scale);
    for (int i = 0; i < 2; ++i) entry.store(element + 4 * i, values_[i]);
  }

 private:
  Slice values_;
  std::optional<ByteGroup> bytes_;
};

/// One query head's online softmax within a team.
class HeadSums {
 public:
  /// Every team starts from the new token's score, and one of them also counts its weight.
  HeadSums(Slice query, Team team, const std::array<NewSlice, 2>& token, Bool owns_token)
      : query_(std::move(query)),
        team_(team),
        peak_("peak", team.sum(partial_score(token[0].values()))),
        mass_("mass", F32::from(owns_token)),
        totals_{Var<F32>("total", select(owns_token, token[1].values()[0], 0.0F)),
                Var<F32>("total", select(owns_token, token[1].values()[1], 0.0F))} {}

  /// Counts a score whose value is zero, in the team that `owns` it.
  void add_sink(F32 sink, Bool owns) {
    const F32 higher = max(peak_, sink);
    const F32 shrink = exp2(peak_ - higher);
    peak_ = higher;
    mass_ = mass_ * shrink + select(owns, exp2(sink - higher), 0.0F);
    for (Var<F32>& total : totals_) total *= shrink;
  }

  void add(const std::vector<Slice>& keys, const std::vector<Slice>& values, Bool are_stored) {
    std::vector<F32> partial;
    partial.reserve(keys.size());
    for (const Slice& key : keys) partial.push_back(partial_score(key));
    const F32 scores = select(are_stored, team_.sum(F32::of(partial)), kMaskedScore);
    const F32 higher = max(peak_, F32(fold_lanes(Code::Max, scores)));
    const F32 shrink = exp2(peak_ - higher);
    const F32 weights = exp2(scores - higher);
    peak_ = higher;
    mass_ = mass_ * shrink + lane_sum(weights);
    for (int half = 0; half < 2; ++half) {
      F32 total = totals_[half] * shrink;
      for (int i = 0; i < std::ssize(values); ++i) total = total + weights[i] * values[i][half];
      totals_[half] = total;
    }
  }

  /// Merges the teams' sums, of which the first team then stores the result or a split's share.
  void finish(Team teams, const Operand& result, bool is_split, Bool live) const {
    const F32 highest = teams.max(peak_);
    const F32 shrink = exp2(peak_ - highest);
    const std::vector<Expr> merged =
        teams.reduce(Code::Add, {totals_[0] * shrink, totals_[1] * shrink, mass_ * shrink});
    when(equal(teams.member(), 0), [&] {
      const F32 mass(merged[2]);
      for (int half = 0; half < 2; ++half) {
        const F32 total(merged[half]);
        result.store(team_.member() * kRun + 4 * half,
                     select(live, is_split ? total : total / mass, 0.0F));
      }
      if (!is_split) return;
      result.only_if(equal(team_.member(), 0))
          .store(result.size(0) - 4, F32::of({highest, mass, 0.0F, 0.0F}));
    });
  }

 private:
  [[nodiscard]] F32 partial_score(const Slice& key) const {
    F32 sum = query_[0][0] * key[0][0];
    for (int i = 1; i < kRun; ++i) sum = query_[i / 4][i % 4] * key[i / 4][i % 4] + sum;
    return sum;
  }

  Slice query_;  ///< Scaled, so that scores are in units of log 2.
  Team team_;
  Var<F32> peak_, mass_;
  std::array<Var<F32>, 2> totals_;
};

/// `output` is the result, or the partials.
void decode_kernel(Kernel& k, const CachedProblem& problem, const DecodePlan& plan,
                   const View& output) {
  const std::int64_t heads = problem.q.shape[2];
  const std::int64_t bundles = heads / plan.heads;
  const bool is_split = plan.splits > 1;
  const Team team = head_team(problem);
  const Team teams{plan.threads / team.size, team.size};
  // Neighbouring workgroups take the same positions, whose heads lie together in the cache.
  const std::int64_t tokens = problem.q.shape[1];
  const Rows groups = k.rows(problem.q.shape[0] * plan.splits * tokens * bundles);
  const U32 group = k.launch(groups.count(), plan.threads) + groups.begin;
  const U32 first_head = group % bundles * plan.heads;
  const U32 own = group / bundles % tokens;
  const U32 split = group / (bundles * tokens) % plan.splits;
  const U32 batch = group / (bundles * tokens * plan.splits);
  const U32 key_head = first_head / problem.heads_per_key();
  const Sequence sequence(k, problem, batch);

  const U32 element = team.member() * kRun;
  std::optional<Operand> rotation;
  if (problem.rotation.exists()) rotation = k.operand("rotation", problem.rotation)[batch];
  const auto turned = [&](const Operand& x, U32 index) {
    if (!rotation) return x.load_run(element, kRun);
    return Slice{rotate(x, (*rotation)[index], element),
                 rotate(x, (*rotation)[index], element + 4)};
  };
  const Operand new_keys = k.operand("k", problem.k)[batch];
  const Operand new_values = k.operand("v", problem.v)[batch];
  const auto new_token = [&](U32 index) {
    return std::array{NewSlice(turned(new_keys[index][key_head], index), problem),
                      NewSlice(new_values[index][key_head].load_run(element, kRun), problem)};
  };
  const std::array token = new_token(own);
  const Bool owns_token = equal(teams.member(), 0) && equal(split, 0);
  const Operand queries = k.operand("q", problem.q)[batch][own];
  std::vector<HeadSums> sums;
  for (int i = 0; i < plan.heads; ++i) {
    Slice query = turned(queries[first_head + i], own);
    for (F32& four : query) four = four * (problem.scale * kLog2E);
    sums.emplace_back(query, team, token, owns_token);
    if (problem.sinks.exists())
      sums.back().add_sink(sink_of(k, problem, first_head + i), owns_token);
  }

  // A short context is bound by latency, so there the store comes last, where no load waits for it.
  // A long one fills the GPU, and keeping the token in registers would leave room for fewer
  // workgroups.
  const Bool live = sequence.length > own;
  const auto store_token = [&] {
    when(live && owns_token && equal(first_head % problem.heads_per_key(), 0), [&] {
      for (int which = 0; which < 2; ++which) {
        token[which].store(sequence.entry(sequence.start + own, which, key_head), element);
      }
    });
  };
  if (is_split) store_token();

  const auto add_positions = [&](U32 first) {
    std::vector<U32> positions(plan.unroll);
    std::vector<std::vector<Expr>> fetched;
    for (int i = 0; i < plan.unroll; ++i) {
      positions[i] = first + teams.member() + i * teams.size;
      for (int which = 0; which < 2; ++which) {
        const HeadRow entry = sequence.entry(positions[i], which, key_head);
        fetched.push_back(entry.only_if(positions[i] < sequence.start).fetch(element));
      }
    }
    const HeadRow any_entry = sequence.entry(0, 0, 0);
    std::array<std::vector<Slice>, 2> stored;
    for (int i = 0; i < 2 * plan.unroll; ++i) stored[i % 2].push_back(any_entry.decode(fetched[i]));
    for (HeadSums& head : sums) head.add(stored[0], stored[1], U32::of(positions) < sequence.start);
  };
  // The first loads stand outside the loop, so that they need not wait for the span's.
  const std::int64_t stride = std::int64_t{teams.size} * plan.unroll;
  const std::int64_t step = plan.splits * stride;
  const U32 first_seen = sequence.band().keys_of(own).begin;
  const U32 begin = first_seen + split * stride;
  add_positions(begin);
  loop(begin + step, sequence.start, step, add_positions);

  // The new tokens before this one may not be stored yet. Each team takes one from the inputs.
  for (int first = 0; first < tokens - 1; first += teams.size) {
    const U32 index = teams.member() + first;
    const Bool is_seen = equal(split, 0) && index < own && sequence.start + index >= first_seen;
    const std::array earlier = new_token(min(index, own));
    for (HeadSums& head : sums) head.add({earlier[0].values()}, {earlier[1].values()}, is_seen);
  }

  const Operand results = k.operand("results", output);
  for (int i = 0; i < plan.heads; ++i) {
    const U32 head = first_head + i;
    sums[i].finish(teams,
                   is_split ? results[(batch * tokens + own) * heads + head][split]
                            : results[batch][own][head],
                   is_split, live);
  }
  if (!is_split) store_token();
}

/// A team to four elements of a head, and a few splits to each of its members.
void merge_splits(Kernel& k, const View& partials_view, const View& result) {
  const std::int64_t head_size = result.shape[3];
  const std::int64_t splits = partials_view.shape[1];
  const int lanes = lanes_for(head_size);
  const Team team{power_of_two(ceil_div<std::int64_t>(splits, 4), 32)};
  const Rows rows = k.rows(result.count(), lanes);
  const TeamItem item = launch_teams(k, {rows.begin / lanes, rows.end / lanes}, team, 128);
  const U32 index = item.index * lanes;
  const Operand partials = k.operand("partials", partials_view)[index / head_size];
  const auto for_each_split = [&](const std::function<void(const Operand&, F32, F32)>& body) {
    for (int first = 0; first < splits; first += team.size) {
      const U32 split = team.member() + first;
      const F32 statistics = partials[split].load(partials.size(1) - 4, 4);
      body(partials[split], select(split < splits, statistics[0], kMaskedScore), statistics[1]);
    }
  };

  F32 own_peak = kInitialPeak;
  for_each_split([&](const Operand& part, F32 peak, F32) {
    prefetch([&] { (void)part.load(index % head_size, lanes); });
    own_peak = max(own_peak, peak);
  });
  const F32 highest = team.max(own_peak);
  F32 own_mass = 0.0F;
  F32 own_total = F32::zeros(lanes);
  for_each_split([&](const Operand& part, F32 peak, F32 mass) {
    own_mass = own_mass + exp2(peak - highest) * mass;
    own_total = own_total + exp2(peak - highest) * part.load(index % head_size, lanes);
  });
  const std::vector<Expr> sums = team.reduce(Code::Add, {own_total, own_mass});
  k.operand("result", result, Reach::OwnRows)
      .only_if(item.live && equal(team.member(), 0))
      .store(index, F32(sums[0]) / F32(sums[1]));
}

/// The plans worth timing, with the best guess first.
std::vector<DecodePlan> decode_plans(const CachedProblem& problem, const Capabilities& device) {
  // A second dispatch pays once a head's positions keep one workgroup busy for longer than it
  // takes.
  constexpr std::int64_t kMostUnsplit = 512;
  if (problem.reach() <= kMostUnsplit) return {{}};

  // A head takes about 24 registers, and a position in flight 20.
  const int unroll = device.registers > Capabilities().registers ? 4 : 2;
  int together = std::min(
      {static_cast<int>(problem.heads_per_key()), 8, (device.registers - (20 * unroll)) / 24});
  while (problem.heads_per_key() % together != 0) --together;
  std::vector<DecodePlan> plans;
  const auto add = [&](int heads, std::int64_t busy_groups, int threads) {
    const std::int64_t bundles = problem.q.count() / problem.head_size() / heads;
    const int stride = threads / head_team(problem).size * unroll;
    const std::int64_t most =
        std::min<std::int64_t>(ceil_div<std::int64_t>(problem.reach(), stride), 256);
    const DecodePlan plan{heads, std::clamp<std::int64_t>(busy_groups / bundles, 1, most), threads,
                          unroll};
    if (std::ranges::count(plans, plan) == 0) plans.push_back(plan);
  };
  add(together, 264, 256);
  add(together, 264, 128);
  add(together, 528, 128);
  add(1, 512, 256);
  return plans;
}

}  // namespace

void lower_decode_attention(Lowering& lowering, const CachedProblem& problem, View result) {
  const View& q = problem.q;
  if (!result.exists()) result = lowering.scratch(q.dtype, q.shape);
  const std::string name = concat("decode attention ", q.shape);
  const double most_bytes = 2.0 * static_cast<double>(problem.k.count() * problem.reach()) *
                            static_cast<double>(size_of(problem.cache.dtype));
  Choice choice = problem.choice(name);
  choice.kind = "decode attention";
  choice.work = problem.most_flops() + (kWorkPerByte * most_bytes);
  choice.streams = true;
  for (const DecodePlan& plan : decode_plans(problem, lowering.device())) {
    choice.variants.push_back(
        {plan.describe(), Method::Floats, [&, plan](Lowering& into) {
           const std::int64_t width = (kRun * head_team(problem).size) + 4;
           const View output =
               plan.splits > 1
                   ? into.scratch(DType::F32, {q.count() / q.shape[3], plan.splits, width})
                   : result;
           into.add(name, {0, choice.work},
                    [&](Kernel& k) { decode_kernel(k, problem, plan, output); });
           if (plan.splits == 1) return;
           into.add(concat("merge attention ", q.shape), 0,
                    [&](Kernel& k) { merge_splits(k, output, result); });
         }});
  }
  lowering.choose(choice);
}

}  // namespace weft::gpu
