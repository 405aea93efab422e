#include "gpu/kernels/attention.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/work.h"
#include "ops/attention.h"

namespace weft::gpu {
namespace {

/// The cache as one sequence of the batch sees it.
class Sequence {
 public:
  Sequence(Kernel& k, const Task& task, U32 batch)
      : cache_(k.operand("cache", task.inputs[3], Reach::Sparse)),
        blocks_(k.operand("blocks", task.inputs[5])[batch]) {
    const Operand span = k.operand("spans", task.inputs[4])[batch];
    const std::int64_t capacity = blocks_.size(0) * cache_.size(1);
    start = min(span.load_bits(0), capacity).named("start");
    length = min(U32::from(max(I32(span.load_any(1)), 0)), task.inputs[0].shape[1]);
    length = min(length, capacity - start).named("length");
    window = std::min(task.op->as<ops::CachedAttention>()->window, capacity);
  }

  /// The key (0) or the value (1) of one head at a position.
  [[nodiscard]] Operand entry(U32 position, int which, U32 head) const {
    const std::int64_t block_size = cache_.size(1);
    return cache_[blocks_.load_bits(position / block_size)][position % block_size][which][head];
  }
  [[nodiscard]] Band band() const { return {true, window, start, length, start + length}; }

  U32 start, length;
  std::int64_t window = 0;

 private:
  Operand cache_;
  Operand blocks_;
};

void store_kernel(Kernel& k, const Task& task) {
  const Shape& shape = task.inputs[1].shape;
  const int lanes = lanes_for(shape[3]);
  const TeamItem item = launch_elements(k, task.inputs[1].count(), lanes);
  const U32 row = item.index / (shape[2] * shape[3]);
  const Sequence sequence(k, task, row / shape[1]);
  const U32 token = row % shape[1];
  for (int which = 0; which < 2; ++which) {
    const Operand fresh = k.operand(which == 0 ? "k" : "v", task.inputs[1 + which], Reach::OwnRows);
    sequence.entry(sequence.start + token, which, item.index / shape[3] % shape[2])
        .only_if(item.live && token < sequence.length)
        .store(item.index % shape[3], fresh.load(item.index, lanes));
  }
}

void prefill_kernel(Kernel& k, const Lowering& lowering, const AttentionTiling& tiling,
                    const Task& task) {
  const HeadBlock block(k, lowering, tiling, task.inputs[0], true);
  const Sequence sequence(k, task, block.batch);
  const Band band = sequence.band();
  const U32 head = block.head / (task.inputs[0].shape[2] / task.inputs[1].shape[2]);
  // Positions outside the band may hold anything, and even a zero weight would spread a NaN.
  const Range stored{band.keys_of(0).begin, band.keys};
  const auto source = [&](int which) -> RowSource {
    return [&, which](U32 position) {
      return sequence.entry(position, which, head).only_if(stored.contains(position));
    };
  };
  flash_forward(block, {.band = band,
                        .scale = task.op->as<ops::CachedAttention>()->scale,
                        .queries = block.own_rows(k, "q", task.inputs[0]),
                        .keys = source(0),
                        .values = source(1),
                        .results = block.own_rows(k, "result", task.outputs[0])});
}

/// Four elements of a head, each turned with its partner in the other half by the cosines and sines
/// of `rotation` [2, D / 2].
F32 rotate(const Operand& head, const Operand& rotation, U32 element) {
  const std::int64_t half = rotation.size(1);
  const F32 cosine = rotation[0].load(element % half, 4);
  const F32 sine = rotation[1].load(element % half, 4);
  const F32 partner = head.only_if(element < 2 * half).load((element + half) % (2 * half), 4);
  return head.load(element, 4) * cosine + partner * select(element < half, -sine, sine);
}

/// The elements of a head that one thread of the decode kernel has.
constexpr int kRun = 8;

Team decode_team(const View& q) {
  return {power_of_two(ceil_div<std::int64_t>(q.shape[3], kRun), 32)};
}

/// One new token per sequence, and a workgroup per head. Small teams each take every n-th position
/// with an online softmax of their own, and merge at the end. The new key and value are used as
/// they arrive, so this kernel can also store them, and a layer needs no dispatch for that.
///
/// With `partials` [B · H, splits, width], several workgroups share a head. Each leaves its
/// weighted values there, and in the last four places its peak and its mass.
void decode_kernel(Kernel& k, const Task& task, const View& partials) {
  constexpr int kUnroll = 4;  // Positions in flight per team.
  const std::int64_t heads = task.inputs[0].shape[2];
  const std::int64_t heads_per_key = heads / task.inputs[1].shape[2];
  const Team team = decode_team(task.inputs[0]);
  const int threads = std::min(most_threads(k.device()), 256);
  const Team teams{threads / team.size, team.size};
  const std::int64_t splits = partials.exists() ? partials.shape[1] : 1;
  const U32 launched = k.launch(task.inputs[0].shape[0] * heads * splits, threads);
  const U32 split = launched % splits;
  const U32 group = launched / splits;
  const U32 batch = group / heads;
  const U32 head = group % heads;
  const U32 key_head = head / heads_per_key;
  const Sequence sequence(k, task, batch);

  using Slice = std::vector<F32>;
  const U32 element = team.member() * kRun;
  const auto fresh = [&](const char* name, int input, U32 which_head) {
    return k.operand(name, task.inputs[input])[batch][0][which_head];
  };
  std::optional<Operand> rotation;
  if (task.inputs.size() > ops::CachedAttention::kRotation) {
    rotation = k.operand("rotation", task.inputs.back())[batch][0];
  }
  const auto turned = [&](const Operand& x) {
    return rotation ? Slice{rotate(x, *rotation, element), rotate(x, *rotation, element + 4)}
                    : x.load_run(element, kRun);
  };
  const Slice q = turned(fresh("q", 0, head));
  std::array<Slice, 2> own{turned(fresh("k", 1, key_head)),
                           fresh("v", 2, key_head).load_run(element, kRun)};
  const DType cached = task.inputs[3].dtype;
  for (Slice& slice : own) {
    for (F32& four : slice) four = is_half(cached) ? round_to_half(four, cached) : four;
  }
  const float scale = task.op->as<ops::CachedAttention>()->scale * kLog2E;
  const auto partial_score = [&](const Slice& key) {
    return lane_sum(q[0] * key[0] + q[1] * key[1]) * scale;
  };

  comment("Every team starts from the new token's score, and the first also counts its weight.");
  const Bool first_team = equal(teams.member(), 0);
  const Bool owns_token = first_team && equal(split, 0);
  Var<F32> peak("peak", team.sum(partial_score(own[0])));
  Var<F32> mass("mass", F32::from(owns_token));
  std::array totals{Var<F32>("total", select(owns_token, own[1][0], 0.0F)),
                    Var<F32>("total", select(owns_token, own[1][1], 0.0F))};

  // A short context is bound by latency, so there the store comes last, where no load waits for it.
  // A long one fills the GPU, and keeping the token in registers would leave room for fewer
  // workgroups.
  const Bool live = sequence.length > 0;
  const auto store_token = [&] {
    when(live && owns_token && equal(head % heads_per_key, 0), [&] {
      for (int i = 0; i < 4; ++i) {
        sequence.entry(sequence.start, i / 2, key_head)
            .store(element + i % 2 * 4, own[i / 2][i % 2]);
      }
    });
  };
  if (partials.exists()) store_token();

  const auto visit = [&](U32 first) {
    std::vector<U32> positions(kUnroll);
    std::vector<F32> partial(kUnroll);
    std::vector<Slice> values(kUnroll);
    for (int i = 0; i < kUnroll; ++i) {
      positions[i] = first + teams.member() + i * teams.size;
      const auto stored = [&](int which) {
        return sequence.entry(positions[i], which, key_head)
            .only_if(positions[i] < sequence.start)
            .load_run(element, kRun);
      };
      partial[i] = partial_score(stored(0));
      values[i] = stored(1);
    }
    const F32 scores =
        select(U32::of(positions) < sequence.start, team.sum(F32::of(partial)), kMaskedScore);
    const F32 higher = max(peak, F32(fold_lanes(Code::Max, scores)));
    const F32 shrink = exp2(peak - higher);
    const F32 weights = exp2(scores - higher);
    peak = higher;
    mass = mass * shrink + lane_sum(weights);
    for (int half = 0; half < 2; ++half) {
      F32 total = totals[half] * shrink;
      for (int i = 0; i < kUnroll; ++i) total = total + weights[i] * values[i][half];
      totals[half] = total;
    }
  };
  // The first visit stands outside the loop, so that its loads need not wait for the span's.
  const int stride = teams.size * kUnroll;
  const U32 begin = sequence.band().keys_of(0).begin + split * stride;
  visit(begin);
  loop(begin + splits * stride, sequence.start, splits * stride, visit);

  const F32 highest = teams.max(peak);
  const F32 shrink = exp2(peak - highest);
  const std::vector<Expr> merged =
      teams.reduce(Code::Add, {totals[0] * shrink, totals[1] * shrink, mass * shrink});
  const Operand result = partials.exists() ? k.operand("partials", partials)[group][split]
                                           : k.operand("result", task.outputs[0])[batch][0][head];
  when(first_team, [&] {
    const F32 total_mass(merged[2]);
    for (int half = 0; half < 2; ++half) {
      const F32 total(merged[half]);
      result.store(element + 4 * half,
                   select(live, partials.exists() ? total : total / total_mass, 0.0F));
    }
    if (!partials.exists()) return;
    result.only_if(equal(thread(), 0))
        .store(result.size(0) - 4, F32::of({highest, total_mass, 0.0F, 0.0F}));
  });
  if (!partials.exists()) store_token();
}

void merge_splits(Kernel& k, const View& partials_view, const View& result) {
  const std::int64_t head_size = result.shape[3];
  const int lanes = lanes_for(head_size);
  const TeamItem item = launch_elements(k, result.count(), lanes);
  const Operand partials = k.operand("partials", partials_view)[item.index / head_size];
  const auto statistics = [&](int split) { return partials[split].load(partials.size(1) - 4, 4); };

  F32 peak = kInitialPeak;
  for (int split = 0; split < partials.size(0); ++split) peak = max(peak, statistics(split)[0]);
  F32 mass = 0.0F;
  F32 total = F32::zeros(lanes);
  for (int split = 0; split < partials.size(0); ++split) {
    const F32 shrink = exp2(statistics(split)[0] - peak);
    mass = mass + shrink * statistics(split)[1];
    total = total + shrink * partials[split].load(item.index % head_size, lanes);
  }
  k.operand("result", result, Reach::OwnRows).only_if(item.live).store(item.index, total / mass);
}

void lower_decode(Lowering& lowering, Task task) {
  // A second dispatch pays once a head's positions keep one workgroup busy for longer than it
  // takes.
  constexpr std::int64_t kMostUnsplit = 512;
  constexpr std::int64_t kBusyGroups = 512;
  const View& q = task.inputs[0];
  const std::int64_t heads = q.shape[0] * q.shape[2];
  const std::int64_t capacity = task.inputs[5].shape[1] * task.inputs[3].shape[1];
  const std::int64_t splits =
      capacity <= kMostUnsplit ? 1
                               : std::min({capacity / 128, kBusyGroups / heads, std::int64_t{16}});

  if (!task.outputs[0].exists()) task.outputs[0] = lowering.scratch(q.dtype, q.shape);
  const std::int64_t width = (kRun * decode_team(q).size) + 4;
  const View partials = splits > 1 ? lowering.scratch(DType::F32, {heads, splits, width}) : View{};
  lowering.add(concat("decode attention ", q.shape), 0,
               [&](Kernel& k) { decode_kernel(k, task, partials); });
  if (!partials.exists()) return;
  lowering.add(concat("merge attention ", q.shape), 0,
               [&](Kernel& k) { merge_splits(k, partials, task.outputs[0]); });
}

}  // namespace

void lower_cached_attention(Lowering& lowering, const Task& task) {
  const View& q = task.inputs[0];
  if (q.shape[1] == 1) {
    lower_decode(lowering, task);
    return;
  }
  lowering.add(concat("store keys ", task.inputs[1].shape), 0,
               [&](Kernel& k) { store_kernel(k, task); });
  if (!task.outputs[0].exists()) return;
  // How much there is to do depends on the spans, so the tilings cannot be timed on empty buffers.
  const AttentionTiling tiling =
      attention_tilings(lowering, AttentionPass::Forward, q, task.inputs[1], task.inputs[2])
          .front();
  lowering.add(concat("prefill attention ", q.shape, " ", q.dtype),
               2.0 * static_cast<double>(q.count() * q.shape[1]),
               [&](Kernel& k) { prefill_kernel(k, lowering, tiling, task); });
}

}  // namespace weft::gpu
