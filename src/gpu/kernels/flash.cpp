#include "gpu/kernels/attention.h"
#include "ops/attention.h"

namespace weft::gpu {
namespace {

/// a - b, or zero if that is negative.
U32 less_or_zero(U32 a, U32 b) { return max(a, b) - b; }

}  // namespace

Range Band::keys_of(U32 query) const {
  if (!causal) return {0, keys};
  const U32 end = min(query + shift + 1, keys);
  return {window > 0 ? less_or_zero(end, window) : 0, end};
}

Range Band::queries_of(U32 key) const {
  if (!causal) return {0, queries};
  return {less_or_zero(key, shift),
          window > 0 ? min(less_or_zero(key + window, shift), queries) : queries};
}

HeadBlock::HeadBlock(Kernel& k, const Lowering& lowering, const AttentionTiling& tiling,
                     const View& own, bool last_first)
    : tiling(tiling) {
  const Rows batches = k.rows(own.shape[0]);
  const std::int64_t blocks = ceil_div<std::int64_t>(own.shape[1], tiling.rows);
  const std::int64_t heads = own.shape[2];
  const U32 group = k.launch(batches.count() * heads * blocks, tiling.threads(k.device()));
  const U32 block = last_first ? assume_below(blocks - 1 - group % blocks, blocks) : group % blocks;
  batch = (group / (blocks * heads) + batches.begin).named("batch");
  head = (group / blocks % heads).named("head");
  first = (block * tiling.rows).named("first");
  const auto head_size = static_cast<int>(own.shape[3]);
  engine = tiling.team > 0 ? register_engine(tiling, head_size)
                           : matrix_engine(tiling, head_size, own.dtype, lowering);
}

RowSource HeadBlock::own_rows(Kernel& k, const std::string& name, const View& view) const {
  const RowSource all = rows_of(k.operand(name, view, Reach::OwnRows)[batch], head);
  return [all, this](U32 row) { return all(first + row); };
}

std::vector<U32> HeadBlock::rows() const {
  std::vector<U32> rows = engine->rows();
  for (U32& row : rows) row = first + row;
  return rows;
}

void HeadBlock::stream(const std::function<Range(U32)>& visible,
                       const std::array<RowSource, 2>& sources,
                       const std::function<void(const Step&)>& step) const {
  const U32 begin = visible(first).begin / tiling.staged * tiling.staged;
  const U32 end = visible(first + (tiling.rows - 1)).end;
  const Range inside{visible(first + (tiling.rows - 1)).begin, visible(first).end};
  staged_loop(begin, end, tiling.staged, 1,
              {engine->stage(0, sources[0]), engine->stage(1, sources[1])}, [&](U32 position, U32) {
                loop(0, tiling.staged, tiling.step, [&](U32 place) {
                  std::vector<U32> columns = engine->columns();
                  for (U32& column : columns) column = position + place + column;
                  const U32 from = position + place;
                  step({columns, place, inside.begin <= from && from + tiling.step <= inside.end});
                });
              });
}

void HeadBlock::Step::mask(Weights& scores, bool packed,
                           const std::function<Bool(std::size_t, std::size_t)>& seen) const {
  std::vector<std::vector<Var<F32>>> masked(scores.size());
  for (std::size_t i = 0; i < scores.size(); ++i) {
    for (const F32 score : scores[i]) masked[i].emplace_back("score", score);
  }
  when(packed ? Bool(true) : !is_inside, [&] {
    for (std::size_t i = 0; i < scores.size(); ++i) {
      for (std::size_t j = 0; j < rows.size(); ++j) {
        masked[i][j] = select(seen(i, j), scores[i][j], kMaskedScore);
      }
    }
  });
  for (std::size_t i = 0; i < scores.size(); ++i)
    scores[i].assign(masked[i].begin(), masked[i].end());
}

F32 biased(F32 score, const Operand& bias, U32 query, U32 key) {
  const F32 own = bias[query].load(key);
  return select(own <= ops::kHidingBias, kMaskedScore, score + own * kLog2E);
}

// The online softmax: each query keeps its largest score so far, and the sums of weights and of
// weighted values relative to that. Both shrink when a larger score arrives.
void flash_forward(const HeadBlock& block, const FlashForward& problem) {
  AttentionEngine& engine = *block.engine;
  const std::vector<U32> queries = block.rows();
  const AttentionEngine::Held q = engine.hold(problem.queries);
  AttentionEngine::Totals totals = engine.zero_totals();
  std::vector<Var<F32>> peaks;
  std::vector<Var<F32>> masses;
  for (const U32 query : queries) {
    peaks.emplace_back("peak", kInitialPeak);
    masses.emplace_back("mass", 0.0F);
    if (problem.dropout > 0) (void)problem.dropout_key(query).named("row_key");
  }
  const auto sees = [&](U32 query, U32 key) {
    const Bool in_band = problem.band.keys_of(query).contains(key);
    const std::optional<Operand>& ids = problem.sequence_ids;
    return ids ? in_band && equal(ids->load_bits(query), ids->load_bits(key)) : in_band;
  };

  const auto step = [&](const HeadBlock::Step& streamed) {
    const std::vector<U32>& keys = streamed.rows;
    Weights weights = engine.dot(q, 0, streamed.place);
    for (std::size_t i = 0; i < queries.size(); ++i) {
      for (std::size_t j = 0; j < keys.size(); ++j) {
        F32& score = weights[i][j];
        score = score * (problem.scale * kLog2E);
        if (problem.bias) score = biased(score, *problem.bias, queries[i], keys[j]);
      }
    }
    streamed.mask(weights, problem.sequence_ids.has_value(),
                  [&](std::size_t i, std::size_t j) { return sees(queries[i], keys[j]); });
    std::vector<F32> shrink(queries.size());
    for (std::size_t i = 0; i < queries.size(); ++i) {
      F32 peak = peaks[i];
      for (const F32 score : weights[i]) peak = max(peak, score);
      peak = engine.across_columns(Code::Max, peak);
      shrink[i] = exp2(peaks[i] - peak);
      F32 mass = masses[i] * shrink[i];
      for (std::size_t j = 0; j < keys.size(); ++j) {
        weights[i][j] = exp2(weights[i][j] - peak);
        mass = mass + weights[i][j];
        if (problem.dropout == 0) continue;
        const U32 draw = hash(problem.dropout_key(queries[i]), keys[j]);
        weights[i][j] = select(draw >= dropout_threshold(problem.dropout), weights[i][j], 0.0F);
      }
      peaks[i] = peak;
      masses[i] = mass;
    }
    engine.scale(totals, shrink);
    engine.accumulate(totals, weights, 1, streamed.place);
  };
  block.stream([&](U32 query) { return problem.band.keys_of(query); },
               {problem.keys, problem.values}, step);

  std::vector<F32> factors;
  for (std::size_t i = 0; i < queries.size(); ++i) {
    F32 mass = engine.across_columns(Code::Add, masses[i]);
    if (problem.sink) mass = mass + exp2(min(*problem.sink - peaks[i], 100.0F));
    if (problem.bias) {
      const Bool sees_none = equal(mass, 0.0F);
      mass = select(sees_none, 1.0F, mass);
      peaks[i] = select(sees_none, 0.0F, peaks[i].get());
    }
    factors.push_back(
        select(queries[i] < problem.band.queries, 1.0F / (mass * (1 - problem.dropout)), 0.0F));
    if (!problem.log_sums) continue;
    problem.log_sums->only_if(engine.leads()).store(queries[i], (peaks[i] + log2(mass)) * kLn2);
  }
  engine.scale(totals, factors);
  engine.store(totals, problem.results);
}

}  // namespace weft::gpu
