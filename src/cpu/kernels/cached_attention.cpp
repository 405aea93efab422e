#include "cpu/kernels/attention_head.h"
#include "cpu/kernels/kernels.h"
#include "cpu/simd/rows.h"

namespace weft::cpu {
namespace {

/// The cache's third axis.
enum class Part : std::uint8_t { Keys, Values };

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
        out_(binding.output(0)),
        heads_(q_.size(2)),
        groups_(k_.size(2)),
        width_(q_.size(3)),
        block_size_(cache_.size(1)) {}

  void operator()(ThreadPool& pool) const {
    const std::int64_t batches = q_.size(0);
    parallel_parts(pool, batches * groups_, rows_per_grain(q_.size(1) * width_), [&](Range part) {
      for (std::int64_t i = part.begin; i < part.end; ++i) {
        append(k_, Part::Keys, i / groups_, i % groups_);
        append(v_, Part::Values, i / groups_, i % groups_);
      }
    });
    if (!out_.exists()) return;
    pool.parallel_for(batches * heads_, [&](std::int64_t i) { attend(i / heads_, i % heads_); });
  }

 private:
  /// The positions of a row's real tokens.
  [[nodiscard]] Range new_positions(std::int64_t batch) const {
    const std::int64_t capacity = blocks_.size(1) * block_size_;
    const std::int64_t first = spans_.element<std::int32_t>(2 * batch);
    const std::int64_t count = spans_.element<std::int32_t>(2 * batch + 1);
    if (!Range{0, capacity}.contains(first) || count <= 0) return {};
    return Range::sized(first, std::min({count, q_.size(1), capacity - first}));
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
        const Matrix whole = cache_.matrix((line * groups_ + group) * width_, 1, 4);
        body(whole.with_rows(Range::sized(row, count)),
             Range::sized(position - positions.begin, count));
      }
      position += count;
    }
  }

  void append(const Array& source, Part part, std::int64_t batch, std::int64_t group) const {
    const Matrix fresh = head_matrix(source, batch, group);
    const ScratchMatrix room(std::min(block_size_, fresh.rows), width_);
    for_each_block(part, batch, group, new_positions(batch), [&](const Matrix& stored, Range rows) {
      store(room.load(fresh.with_rows(rows)), stored);
    });
  }

  void attend(std::int64_t batch, std::int64_t head) const {
    const Range fresh = new_positions(batch);
    const Matrix q = head_matrix(q_, batch, head).with_rows({0, fresh.size()});
    const Matrix out = head_matrix(out_, batch, head);
    const std::int64_t oldest = spec_.window > 0 ? fresh.begin + 1 - spec_.window : 0;
    const Range seen{std::max<std::int64_t>(oldest, 0), fresh.end};
    const std::int64_t group = head / (heads_ / groups_);
    if (q.rows == 1 && simd::can_stream(cache_.matrix(0, 1, 4))) {
      decode(q, batch, group, seen, out.with_rows({0, 1}));
    } else if (q.rows > 0) {
      prefill(q, batch, group, seen, out);
    }

    const ScratchMatrix zeros(1, width_);
    zeros.clear();
    for (std::int64_t row = q.rows; row < out.rows; ++row) {
      store(zeros, out.with_rows(Range::sized(row, 1)));
    }
  }

  /// One query reads the cache where it lies.
  void decode(const Matrix& q, std::int64_t batch, std::int64_t group, Range seen,
              const Matrix& out) const {
    const ScratchMatrix room(1, width_);
    const ScratchArray<float> weights(seen.size());
    auto* const vector = room.load(q).at<float>(0);
    simd::rescale(vector, 0, spec_.scale, vector, width_);
    std::fill_n(weights.data(), seen.size(), 0.0F);
    for_each_block(Part::Keys, batch, group, seen, [&](const Matrix& keys, Range rows) {
      simd::multiply_vector(vector, keys.transposed(), &weights[rows.begin]);
    });

    const float largest = simd::largest(weights.data(), seen.size());
    const float total = simd::exponentiate(weights.data(), largest, weights.data(), seen.size());

    room.clear();
    for_each_block(Part::Values, batch, group, seen, [&](const Matrix& values, Range rows) {
      simd::multiply_vector(&weights[rows.begin], values, vector);
    });
    simd::rescale(vector, 0, 1 / total, vector, width_);
    store(room, out);
  }

  /// Several queries are worth gathering the keys and values for.
  void prefill(const Matrix& q, std::int64_t batch, std::int64_t group, Range seen,
               const Matrix& out) const {
    const auto gather = [&](Part part, const ScratchMatrix& to) {
      to.clear();
      for_each_block(part, batch, group, seen, [&](const Matrix& stored, Range rows) {
        simd::pack(stored, {to.at<float>(rows.begin), to.row_stride});
      });
    };
    const ScratchMatrix k(seen.size(), width_);
    const ScratchMatrix v(seen.size(), width_);
    gather(Part::Keys, k);
    gather(Part::Values, v);
    AttentionHead{spec_, q, k, v}.attend({0, q.rows}, out, Array());
  }

  ops::AttentionSpec spec_;
  Array q_;
  Array k_;
  Array v_;
  Array cache_;
  Array spans_;
  Array blocks_;
  Array out_;
  std::int64_t heads_;
  std::int64_t groups_;
  std::int64_t width_;
  std::int64_t block_size_;
};

}  // namespace

Job bind_cached_attention(const Binding& binding) { return CachedAttention(binding); }

}  // namespace weft::cpu
