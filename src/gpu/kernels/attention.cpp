#include "ops/attention.h"

#include "gpu/kernels/attention.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

/// The inputs that attention and its gradient share.
struct Problem {
  ops::AttentionSpec spec;
  View q, k, v;
  View bias, sequence_ids, dropout_key;

  Problem(const Task& task, const ops::AttentionSpec& spec)
      : spec(spec), q(task.inputs[0]), k(task.inputs[1]), v(task.inputs[2]) {
    auto last = task.inputs.end();
    if (spec.dropout > 0) dropout_key = *--last;
    if (spec.packed) sequence_ids = *--last;
    if (spec.biased) bias = *--last;
  }

  [[nodiscard]] std::int64_t queries() const { return q.shape[1]; }
  [[nodiscard]] std::int64_t heads() const { return q.shape[2]; }
  [[nodiscard]] std::int64_t heads_per_key() const { return heads() / k.shape[2]; }
  [[nodiscard]] Band band() const {
    return {spec.causal, std::min(spec.window, k.shape[1]), k.shape[1] - queries(), queries(),
            k.shape[1]};
  }
  [[nodiscard]] std::array<RowSource, 2> keys_and_values(Kernel& kernel,
                                                         const HeadBlock& block) const {
    const U32 head = block.head / heads_per_key();
    return {rows_of(kernel.operand("k", k, Reach::OwnRows)[block.batch], head),
            rows_of(kernel.operand("v", v, Reach::OwnRows)[block.batch], head)};
  }

  /// [H, T, S] for the block's sequence, if there is a bias.
  [[nodiscard]] std::optional<Operand> biases(Kernel& kernel, const HeadBlock& block) const {
    if (!spec.biased) return std::nullopt;
    return kernel.operand("bias", bias, Reach::OwnRows)[block.batch];
  }

  /// Offers each tiling of one pass, which has `products` products of the size of q · kᵀ.
  void choose(Lowering& lowering, const std::string& pass_name, AttentionPass pass, int products,
              const std::function<void(Kernel&, const AttentionTiling&)>& kernel) const {
    const std::string name =
        concat(pass_name, " ", q.shape, " ", q.dtype,
               k.shape == q.shape ? "" : " on " + to_string(k.shape), spec.causal ? "" : " full",
               spec.dropout > 0 ? " dropout" : "", spec.biased ? " biased" : "");
    const std::int64_t keys_seen = spec.causal ? k.shape[1] - (queries() / 2) : k.shape[1];
    const double flops = 2.0 * products * static_cast<double>(q.count() * keys_seen);
    Choice choice{.problem = name, .kind = concat("attention ", q.dtype), .work = flops};
    for (const AttentionTiling& tiling : attention_tilings(lowering, pass, q, k, v)) {
      choice.variants.push_back({tiling.describe(), tiling.method(), [=](Lowering& into) {
                                   into.add(name, flops, [&](Kernel& k) { kernel(k, tiling); });
                                 }});
    }
    lowering.choose(choice);
  }
};

void forward_kernel(Kernel& k, const Lowering& lowering, const AttentionTiling& tiling,
                    const Task& task, const Problem& problem) {
  const HeadBlock block(k, lowering, tiling, problem.q, true);
  const auto [keys, values] = problem.keys_and_values(k, block);
  FlashForward flash{.band = problem.band(),
                     .scale = problem.spec.scale,
                     .queries = block.own_rows(k, "q", problem.q),
                     .keys = keys,
                     .values = values,
                     .results = block.own_rows(k, "result", task.outputs[0]),
                     .dropout = problem.spec.dropout};
  if (problem.spec.packed) {
    flash.sequence_ids = k.operand("ids", problem.sequence_ids, Reach::OwnRows)[block.batch];
  }
  if (problem.spec.dropout > 0) {
    const U32 key = k.operand("key", problem.dropout_key).load_bits(0);
    const U32 first = (block.batch * problem.heads() + block.head) * problem.queries();
    flash.dropout_key = [=](U32 query) { return hash(key, first + query); };
  }
  if (task.outputs[1].exists()) {
    flash.log_sums =
        k.operand("log_sums", task.outputs[1], Reach::OwnRows)[block.batch][block.head];
  }
  if (const auto biases = problem.biases(k, block)) flash.bias = (*biases)[block.head];
  flash_forward(block, flash);
}

/// All that the gradient needs to know of one query, in one vector and so in one binding.
struct QueryFacts {
  F32 log_sum;  ///< In units of log 2.
  F32 delta;    ///< out · dout, which equals the sum of weight · dweight over the keys.
  U32 sequence;
  U32 dropout_key;

  [[nodiscard]] static QueryFacts load(const Operand& facts, U32 query) {
    const U32 words(facts[query].load_any(0, 4));
    return {F32::from_bits(words[0]), F32::from_bits(words[1]), words[2], words[3]};
  }
  [[nodiscard]] U32 words() const {
    return U32::of({U32::from_bits(log_sum), U32::from_bits(delta), sequence, dropout_key});
  }
};

void facts_kernel(Kernel& k, const Task& task, const Problem& problem, const View& facts) {
  const std::int64_t heads = problem.heads();
  const std::int64_t per_batch = problem.queries() * heads;
  const std::int64_t head_size = problem.q.shape[3];
  const Team team{power_of_two(head_size / 8, 32)};
  const Rows batches = k.rows(problem.q.shape[0]);
  const TeamItem item =
      launch_teams(k, {batches.begin * per_batch, batches.end * per_batch}, team, 256);
  const Operand out = k.operand("result", task.inputs[3], Reach::OwnRows).within(3, item.index);
  const Operand dout = k.operand("dresult", task.inputs[5], Reach::OwnRows).within(3, item.index);

  Var<F32> products("products", F32::zeros(4));
  spread(team, head_size, 4, [&](U32 i) { products += out.load(i, 4) * dout.load(i, 4); });

  const U32 batch = item.index / per_batch;
  const U32 row = (batch * heads + item.index % heads) * problem.queries() +
                  item.index / heads % problem.queries();
  QueryFacts own{k.operand("log_sums", task.inputs[4], Reach::OwnRows).load(row) * kLog2E,
                 team.sum(lane_sum(products)), 0, 0};
  if (problem.spec.packed) {
    own.sequence =
        k.operand("ids", problem.sequence_ids, Reach::OwnRows).load_bits(item.index / heads);
  }
  if (problem.spec.dropout > 0) {
    own.dropout_key = hash(k.operand("key", problem.dropout_key).load_bits(0), row);
  }
  k.operand("facts", facts, Reach::OwnRows)
      .only_if(item.live && equal(team.member(), 0))
      .store(row * 4, own.words());
}

/// The logarithm to base 2 of a weight, from the score q · k.
F32 log_weight(const ops::AttentionSpec& spec, const QueryFacts& query, F32 score) {
  return score * (spec.scale * kLog2E) - query.log_sum;
}

/// The same with the bias of a query and a key. Where all of a query's biases are huge, as -1e9 is,
/// its sum has lost digits, and the weight could otherwise come out far above 1.
F32 log_weight(const ops::AttentionSpec& spec, const QueryFacts& facts, F32 score,
               const Operand& bias, U32 query, U32 key) {
  return min(biased(score * (spec.scale * kLog2E), bias, query, key) - facts.log_sum, 0.0F);
}

Bool shares_sequence(const ops::AttentionSpec& spec, const QueryFacts& query, const Operand& facts,
                     U32 key) {
  return spec.packed ? equal(query.sequence, QueryFacts::load(facts, key).sequence) : Bool(true);
}

/// From that logarithm and from dout · v: the weight after dropout, and the score's gradient,
/// weight · (dweight - delta).
struct Slopes {
  F32 weight;
  F32 dscore;

  Slopes(const ops::AttentionSpec& spec, const QueryFacts& query, U32 key, F32 log_weight,
         F32 dweight) {
    const F32 probability = exp2(log_weight);
    weight = probability;
    if (spec.dropout > 0) {
      const Bool kept = hash(query.dropout_key, key) >= dropout_threshold(spec.dropout);
      const F32 factor = select(kept, F32(1 / (1 - spec.dropout)), 0.0F);
      weight = probability * factor;
      dweight = dweight * factor;
    }
    dscore = probability * (dweight - query.delta);
  }
};

void query_gradient_kernel(Kernel& k, const Lowering& lowering, const AttentionTiling& tiling,
                           const Task& task, const Problem& problem, const View& facts_view) {
  const HeadBlock block(k, lowering, tiling, problem.q, true);
  AttentionEngine& engine = *block.engine;
  const Band band = problem.band();
  const Operand facts = k.operand("facts", facts_view, Reach::OwnRows)[block.batch][block.head];
  const std::vector<U32> queries = block.rows();
  std::vector<QueryFacts> known;
  known.reserve(queries.size());
  for (const U32 query : queries) known.push_back(QueryFacts::load(facts, query));
  const AttentionEngine::Held q = engine.hold(block.own_rows(k, "q", problem.q));
  const AttentionEngine::Held dout = engine.hold(block.own_rows(k, "dresult", task.inputs[5]));
  const std::optional<Operand> biases = problem.biases(k, block);
  AttentionEngine::Totals dq = engine.zero_totals();

  const auto step = [&](const HeadBlock::Step& streamed) {
    const std::vector<U32>& keys = streamed.rows;
    Weights scores = engine.dot(q, 0, streamed.place);
    const Weights dweights = engine.dot(dout, 1, streamed.place);
    for (std::size_t i = 0; i < queries.size(); ++i) {
      for (std::size_t j = 0; j < keys.size(); ++j) {
        F32& score = scores[i][j];
        score = biases ? log_weight(problem.spec, known[i], score, (*biases)[block.head],
                                    queries[i], keys[j])
                       : log_weight(problem.spec, known[i], score);
      }
    }
    streamed.mask(scores, problem.spec.packed, [&](std::size_t i, std::size_t j) {
      return band.keys_of(queries[i]).contains(keys[j]) &&
             shares_sequence(problem.spec, known[i], facts, keys[j]);
    });
    for (std::size_t i = 0; i < queries.size(); ++i) {
      for (std::size_t j = 0; j < keys.size(); ++j) {
        scores[i][j] = Slopes(problem.spec, known[i], keys[j], scores[i][j], dweights[i][j]).dscore;
      }
    }
    engine.accumulate(dq, scores, 0, streamed.place);
  };
  block.stream([&](U32 query) { return band.keys_of(query); }, problem.keys_and_values(k, block),
               step);
  engine.scale(dq, std::vector<F32>(queries.size(), problem.spec.scale));
  engine.store(dq, block.own_rows(k, "dq", task.outputs[0]));
}

void key_gradient_kernel(Kernel& k, const Lowering& lowering, const AttentionTiling& tiling,
                         const Task& task, const Problem& problem, const View& facts_view) {
  const HeadBlock block(k, lowering, tiling, problem.k, false);
  AttentionEngine& engine = *block.engine;
  const Band band = problem.band();
  const Operand all_facts = k.operand("facts", facts_view, Reach::OwnRows)[block.batch];
  const Operand q = k.operand("q", problem.q, Reach::OwnRows)[block.batch];
  const Operand dout = k.operand("dresult", task.inputs[5], Reach::OwnRows)[block.batch];
  const std::vector<U32> keys = block.rows();
  const AttentionEngine::Held own_k = engine.hold(block.own_rows(k, "k", problem.k));
  const AttentionEngine::Held own_v = engine.hold(block.own_rows(k, "v", problem.v));
  const std::optional<Operand> biases = problem.biases(k, block);
  AttentionEngine::Totals dk = engine.zero_totals();
  AttentionEngine::Totals dv = engine.zero_totals();

  loop(0, problem.heads_per_key(), 1, [&](U32 member) {
    const U32 head = block.head * problem.heads_per_key() + member;
    const Operand facts = all_facts[head];
    const auto step = [&](const HeadBlock::Step& streamed) {
      const std::vector<U32>& queries = streamed.rows;
      const auto known = [&](std::size_t j) { return QueryFacts::load(facts, queries[j]); };
      prefetch([&] {
        for (std::size_t j = 0; j < queries.size(); ++j) (void)known(j);
      });
      Weights weights = engine.dot(own_k, 0, streamed.place);
      Weights dscores = engine.dot(own_v, 1, streamed.place);
      for (std::size_t i = 0; i < keys.size(); ++i) {
        for (std::size_t j = 0; j < queries.size(); ++j) {
          F32& score = weights[i][j];
          score = biases ? log_weight(problem.spec, known(j), score, (*biases)[head], queries[j],
                                      keys[i])
                         : log_weight(problem.spec, known(j), score);
        }
      }
      streamed.mask(weights, problem.spec.packed, [&](std::size_t i, std::size_t j) {
        return band.queries_of(keys[i]).contains(queries[j]) &&
               shares_sequence(problem.spec, known(j), facts, keys[i]);
      });
      for (std::size_t i = 0; i < keys.size(); ++i) {
        for (std::size_t j = 0; j < queries.size(); ++j) {
          const Slopes slopes(problem.spec, known(j), keys[i], weights[i][j], dscores[i][j]);
          weights[i][j] = slopes.weight;
          dscores[i][j] = slopes.dscore;
        }
      }
      engine.accumulate(dv, weights, 1, streamed.place);
      engine.accumulate(dk, dscores, 0, streamed.place);
    };
    block.stream([&](U32 key) { return band.queries_of(key); },
                 {rows_of(q, head), rows_of(dout, head)}, step);
  });
  engine.scale(dk, std::vector<F32>(keys.size(), problem.spec.scale));
  if (task.outputs[1].exists()) engine.store(dk, block.own_rows(k, "dk", task.outputs[1]));
  if (task.outputs[2].exists()) engine.store(dv, block.own_rows(k, "dv", task.outputs[2]));
}

}  // namespace

void lower_attention(Lowering& lowering, const Task& task) {
  const Problem problem(task, task.op->as<ops::Attention>()->spec);
  Task complete = task;
  View& result = complete.outputs[0];
  if (!result.exists()) result = lowering.scratch(result.dtype, result.shape);
  problem.choose(lowering, "attention", AttentionPass::Forward, 2,
                 [&](Kernel& k, const AttentionTiling& tiling) {
                   forward_kernel(k, lowering, tiling, complete, problem);
                 });
}

// Queries and keys get a kernel each, so every gradient is summed by one workgroup in a fixed
// order. The price is computing the scores twice.
void lower_attention_gradient(Lowering& lowering, const Task& task) {
  const Problem problem(task, task.op->as<ops::AttentionGradient>()->spec);
  const View facts =
      lowering.scratch(DType::U32, {problem.q.shape[0], problem.heads(), problem.queries(), 4});
  lowering.add(concat("attention facts ", problem.q.shape), 0,
               [&](Kernel& k) { facts_kernel(k, task, problem, facts); });
  if (task.outputs[0].exists()) {
    problem.choose(lowering, "attention dq", AttentionPass::QueryGradient, 3,
                   [&](Kernel& k, const AttentionTiling& tiling) {
                     query_gradient_kernel(k, lowering, tiling, task, problem, facts);
                   });
  }
  if (task.outputs[1].exists() || task.outputs[2].exists()) {
    problem.choose(lowering, "attention dk dv", AttentionPass::KeyGradient, 4,
                   [&](Kernel& k, const AttentionTiling& tiling) {
                     key_gradient_kernel(k, lowering, tiling, task, problem, facts);
                   });
  }
}

}  // namespace weft::gpu
