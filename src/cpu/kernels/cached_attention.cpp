#include <cfloat>
#include <cmath>
#include <span>

#include "cpu/kernels/attention_head.h"
#include "cpu/kernels/byte_heads.h"
#include "cpu/kernels/kernels.h"
#include "cpu/simd/rows.h"

namespace weft::cpu {
namespace {

/// The cache's third axis.
enum class Part : std::uint8_t { Keys, Values };

/// A lone query's keys are cut into segments of this many, so that a long context gives all threads
/// work however few heads there are.
constexpr std::int64_t kSegmentKeys = 64;
/// Up to this many new tokens of a sequence are each a lone query. A step that checks guesses then
/// gives the very bits of the plain steps that it replaces.
constexpr std::int64_t kMostLoneQueries = 8;

/// Spans and block tables are device data that nobody has checked. A position that they place
/// outside the cache is not stored, and reads as zeros.
class CachedAttention {
 public:
  explicit CachedAttention(const Binding& binding)
      : spec_{.window = binding.op<ops::CachedAttention>().window,
              .scale = binding.op<ops::CachedAttention>().scale},
        q_(binding.input(0)),
        k_(binding.input(1)),
        v_(binding.input(2)),
        cache_(binding.input(3)),
        spans_(binding.input(4)),
        blocks_(binding.input(5)),
        rotation_(binding.op<ops::CachedAttention>().rotates(binding.task.inputs.size())
                      ? binding.input(ops::CachedAttention::kRotation)
                      : Array()),
        sinks_(binding.op<ops::CachedAttention>().has_sinks
                   ? binding.input(binding.task.inputs.size() - 1)
                   : Array()),
        out_(binding.output(0)),
        batches_(q_.size(0)),
        tokens_(q_.size(1)),
        heads_(q_.size(2)),
        groups_(k_.size(2)),
        width_(q_.size(3)),
        block_size_(cache_.size(1)) {}

  void operator()(ThreadPool& pool) const {
    const ScratchArray<Sequence> sequences(batches_);
    const ScratchArray<Query> queries(batches_ * kMostLoneQueries);
    std::size_t lone = 0;
    std::int64_t segments = 0;
    std::int64_t parts = 0;
    for (std::int64_t batch = 0; batch < batches_; ++batch) {
      const Sequence& sequence = sequences[batch] = sequence_of(batch);
      const Range fresh = sequence.fresh;
      if (!sequence.has_lone_queries) {
        parts = std::max(parts, ceil_div(fresh.size(), kQueriesPerPart));
        continue;
      }
      for (std::int64_t position = fresh.begin; position < fresh.end; ++position) {
        const Range seen{oldest_seen(position), position + 1};
        const Range own = Range::sized(segments, ceil_div(seen.size(), kSegmentKeys));
        queries[lone++] = {batch, position - fresh.begin, seen, own};
        segments = own.end;
      }
    }

    parallel_parts(pool, batches_ * groups_, rows_per_grain(tokens_ * width_), [&](Range part) {
      for (std::int64_t i = part.begin; i < part.end; ++i) {
        append(Part::Keys, sequences[i / groups_], i % groups_);
        append(Part::Values, sequences[i / groups_], i % groups_);
      }
    });
    if (!out_.exists()) return;

    // The last queries see the most keys, and so go first.
    pool.parallel_for(batches_ * heads_ * parts, [&](std::int64_t i) {
      prefill(sequences[i / parts / heads_], i / parts % heads_, parts - 1 - i % parts);
    });
    decode(pool, {queries.data(), lone}, segments);
    for (std::int64_t batch = 0; batch < batches_; ++batch) clear_padding(sequences[batch]);
  }

 private:
  struct Sequence {
    std::int64_t batch = 0;
    Range fresh;  ///< The positions of its real tokens.
    bool has_lone_queries = false;
  };

  struct Query {
    std::int64_t batch = 0;
    std::int64_t token = 0;
    Range seen;      ///< The positions that it attends to.
    Range segments;  ///< Its own among those of all lone queries.
  };

  [[nodiscard]] Sequence sequence_of(std::int64_t batch) const {
    const std::int64_t capacity = blocks_.size(1) * block_size_;
    const std::int64_t first = spans_.element<std::int32_t>(2 * batch);
    const std::int64_t count = spans_.element<std::int32_t>(2 * batch + 1);
    Sequence sequence{.batch = batch};
    if (!Range{0, capacity}.contains(first) || count <= 0) return sequence;
    sequence.fresh = Range::sized(first, std::min({count, tokens_, capacity - first}));
    sequence.has_lone_queries = sequence.fresh.size() <= kMostLoneQueries &&
                                (is_in_bytes() || simd::can_stream(cache_.matrix(0, 1, 4)));
    return sequence;
  }

  [[nodiscard]] std::int64_t oldest_seen(std::int64_t position) const {
    return spec_.window > 0 ? std::max<std::int64_t>(position + 1 - spec_.window, 0) : 0;
  }

  /// Calls `body(stored, rows)` for each block's share of `positions`: `stored` is its matrix in
  /// the cache, and `rows` its place among the positions.
  template <class Body>
  void for_each_block(Part part, std::int64_t batch, std::int64_t group, Range positions,
                      const Body& body) const {
    for (std::int64_t position = positions.begin; position < positions.end;) {
      const std::int64_t row = position % block_size_;
      const std::int64_t count = std::min(block_size_ - row, positions.end - position);
      const std::int64_t block =
          blocks_.element<std::int32_t>(batch * blocks_.size(1) + position / block_size_);
      if (Range{0, cache_.size(0)}.contains(block)) {
        const std::int64_t line = block * block_size_ * 2 + static_cast<int>(part);
        const Matrix whole = cache_.matrix((line * groups_ + group) * cache_.size(4), 1, 4);
        body(whole.with_rows(Range::sized(row, count)),
             Range::sized(position - positions.begin, count));
      }
      position += count;
    }
  }

  [[nodiscard]] bool is_in_bytes() const { return cache_.dtype() == DType::U32; }

  /// The same for reading, with `stored` as floats of some type.
  template <class Body>
  void read_blocks(Part part, std::int64_t batch, std::int64_t group, Range positions,
                   const Body& body) const {
    if (!is_in_bytes()) return for_each_block(part, batch, group, positions, body);
    const ScratchMatrix room(block_size_, width_);
    for_each_block(part, batch, group, positions, [&](const Matrix& words, Range rows) {
      const Matrix floats = room.with_rows({0, rows.size()});
      widen_byte_heads(words, floats);
      body(floats, rows);
    });
  }

  /// Turns each row by the rotation of its token, if there is one. The first is at `first_token`,
  /// and the others are `step` tokens apart.
  void rotate(const Matrix& rows, std::int64_t batch, std::int64_t first_token,
              std::int64_t step = 1) const {
    if (!rotation_.exists()) return;
    const std::int64_t pairs = rotation_.size(3);
    const ScratchArray<float> room(width_);
    for (std::int64_t row = 0; row < rows.rows; ++row) {
      const Range angles = row_range(batch * tokens_ + first_token + row * step, 2 * pairs);
      simd::rotate(rows.at<float>(row), rotation_.load(angles, room.data()), pairs);
    }
  }

  void append(Part part, const Sequence& sequence, std::int64_t group) const {
    const Matrix fresh = head_matrix(part == Part::Keys ? k_ : v_, sequence.batch, group);
    const ScratchMatrix room(std::min(block_size_, tokens_), width_);
    const auto copy = [&](const Matrix& stored, Range tokens) {
      const Matrix rows = room.load(fresh.with_rows(tokens));
      if (part == Part::Keys) rotate(rows, sequence.batch, tokens.begin);
      is_in_bytes() ? round_to_byte_heads(rows, stored) : store(rows, stored);
    };
    for_each_block(part, sequence.batch, group, sequence.fresh, copy);
  }

  /// Several queries are worth gathering the keys and values for.
  void prefill(const Sequence& sequence, std::int64_t head, std::int64_t part) const {
    const Range tokens = Range{0, sequence.fresh.size()}.part(part, kQueriesPerPart);
    if (tokens.size() <= 0 || sequence.has_lone_queries) return;
    const Range seen{oldest_seen(sequence.fresh.begin + tokens.begin),
                     sequence.fresh.begin + tokens.end};
    const auto gather = [&](Part which, const ScratchMatrix& to) {
      to.clear();
      read_blocks(which, sequence.batch, head / (heads_ / groups_), seen,
                  [&](const Matrix& stored, Range rows) { widen(stored, to.with_rows(rows)); });
    };
    const ScratchMatrix q(tokens.size(), width_);
    const ScratchMatrix k(seen.size(), width_);
    const ScratchMatrix v(seen.size(), width_);
    rotate(q.load(head_matrix(q_, sequence.batch, head).with_rows(tokens)), sequence.batch,
           tokens.begin);
    gather(Part::Keys, k);
    gather(Part::Values, v);
    const float sink = sinks_.exists() ? sinks_.element<float>(head) : -INFINITY;
    AttentionHead{.spec = spec_, .q = q, .k = k, .v = v, .sink = sink}.attend(
        {0, q.rows}, head_matrix(out_, sequence.batch, head).with_rows(tokens), Array());
  }

  /// Lone queries read the cache where it lies. Each segment leaves, for each head, its weighted
  /// sum of values and then the largest score and the total of the weights.
  void decode(ThreadPool& pool, std::span<const Query> queries, std::int64_t segments) const {
    if (segments == 0) return;
    const ScratchMatrix partials(segments * heads_, width_ + 2);
    pool.parallel_for(segments * groups_, [&](std::int64_t i) {
      const std::int64_t segment = i / groups_;
      const Query& query = *std::ranges::partition_point(
          queries, [&](const Query& other) { return other.segments.end <= segment; });
      attend_segment(query, i % groups_,
                     query.seen.part(segment - query.segments.begin, kSegmentKeys),
                     partials.with_rows(row_range(i, heads_ / groups_)));
    });
    const std::int64_t work = ceil_div<std::int64_t>(segments, std::ssize(queries)) * width_;
    parallel_parts(pool, std::ssize(queries) * heads_, rows_per_grain(work), [&](Range part) {
      for (std::int64_t i = part.begin; i < part.end; ++i) {
        merge_segments(queries[i / heads_], i % heads_, partials);
      }
    });
  }

  /// The heads of a group take turns on its keys and values while those are cached.
  void attend_segment(const Query& query, std::int64_t group, Range seen,
                      const Matrix& partials) const {
    const std::int64_t batch = query.batch;
    const std::int64_t heads = partials.rows;
    const ScratchMatrix q(heads, width_);
    const ScratchMatrix weights(heads, seen.size());
    const Matrix all_heads = q_.matrix((batch * tokens_ + query.token) * heads_ * width_, 2, 3);
    rotate(q.load(all_heads.with_rows(row_range(group, heads))), batch, query.token, 0);
    weights.clear();
    read_blocks(Part::Keys, batch, group, seen, [&](const Matrix& keys, Range rows) {
      simd::multiply_vectors(q, keys.transposed(), weights.with_columns(rows));
    });
    for (std::int64_t head = 0; head < heads; ++head) {
      auto* const scores = weights.at<float>(head);
      auto* const partial = partials.at<float>(head);
      simd::rescale(scores, 0, spec_.scale, scores, seen.size());
      std::fill_n(partial, width_, 0.0F);
      partial[width_] = std::max(simd::largest(scores, seen.size()), -FLT_MAX);
      partial[width_ + 1] = simd::exponentiate(scores, partial[width_], scores, seen.size());
    }
    read_blocks(Part::Values, batch, group, seen, [&](const Matrix& values, Range rows) {
      simd::multiply_vectors(weights.with_columns(rows), values, partials);
    });
  }

  void merge_segments(const Query& query, std::int64_t head, const Matrix& partials) const {
    const auto partial = [&](std::int64_t i) { return partials.at<float>(i * heads_ + head); };
    const auto [first, end] = query.segments;
    float largest = -INFINITY;
    for (std::int64_t i = first; i < end; ++i) largest = std::max(largest, partial(i)[width_]);

    const ScratchArray<float> sum(width_);
    std::fill_n(sum.data(), width_, 0.0F);
    float total = sinks_.exists() ? std::exp(sinks_.element<float>(head) - largest) : 0;
    for (std::int64_t i = first; i < end; ++i) {
      const float share = std::exp(partial(i)[width_] - largest);
      simd::add_scaled(partial(i), share, sum.data(), width_);
      total += share * partial(i)[width_ + 1];
    }
    simd::rescale(sum.data(), 0, 1 / total, sum.data(), width_);
    out_.write(row_range((query.batch * tokens_ + query.token) * heads_ + head, width_),
               sum.data());
  }

  /// The tokens that are not real come out as zeros.
  void clear_padding(const Sequence& sequence) const {
    if (sequence.fresh.size() == tokens_) return;
    const ScratchMatrix zeros(1, heads_ * width_);
    zeros.clear();
    for (std::int64_t token = sequence.fresh.size(); token < tokens_; ++token) {
      out_.write(row_range(sequence.batch * tokens_ + token, zeros.columns), zeros.data);
    }
  }

  ops::AttentionSpec spec_;
  Array q_;
  Array k_;
  Array v_;
  Array cache_;
  Array spans_;
  Array blocks_;
  Array rotation_;
  Array sinks_;
  Array out_;
  std::int64_t batches_;
  std::int64_t tokens_;
  std::int64_t heads_;
  std::int64_t groups_;
  std::int64_t width_;
  std::int64_t block_size_;
};

}  // namespace

Job bind_cached_attention(const Binding& binding) { return CachedAttention(binding); }

}  // namespace weft::cpu
