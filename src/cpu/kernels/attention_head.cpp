#include "cpu/kernels/attention_head.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "base/arithmetic.h"
#include "cpu/simd/products.h"
#include "cpu/simd/rows.h"
#include "cpu/simd/softmax.h"

// Everything is computed transposed, with the queries along the lanes. The scores are then the
// right operand of the next product as they lie, and neither keys nor values need packing.

namespace weft::cpu {
namespace {

using simd::Update;

constexpr std::int64_t kBlockKeys = 16 * simd::kTileRows;

template <class T>
using PerQuery = std::array<T, simd::kMostTileColumns>;

/// A matrix with a column for each query of a tile.
class Tile : public ScratchMatrix {
 public:
  explicit Tile(std::int64_t row_count) : ScratchMatrix(row_count, simd::tile_columns()) {}

  [[nodiscard]] simd::Panels panel() const { return {at<float>(0), columns}; }

  /// Takes the transpose of a row for each query, and zeros for the lanes without one.
  void fill(const Matrix& by_query) const {
    if (by_query.rows < columns) clear();
    widen(by_query.transposed(), *this);
  }

  void store_transposed(const Matrix& by_query) const {
    if (by_query.data == nullptr) return;
    const Matrix from = with_columns({0, by_query.rows}).transposed();
    if (by_query.dtype == DType::F32 && by_query.column_stride == 1) return widen(from, by_query);
    store(ScratchMatrix(from.rows, from.columns).load(from), by_query);
  }
};

/// The queries of one tile.
class Queries {
 public:
  Queries(const AttentionHead& head, Range range)
      : head_(head), range_(range), scaled_(head.q.columns) {
    scaled_.fill(head.q.with_rows(range));
    auto* const values = scaled_.at<float>(0);
    simd::rescale(values, 0, head.spec.scale, values, scaled_.rows * scaled_.columns);
    if (head.sequence_ids) std::copy_n(head.sequence_ids + range.begin, range.size(), ids_.data());
    for (std::int64_t i = 0; head.spec.dropout > 0 && i < range.size(); ++i) {
      const auto query = static_cast<std::uint32_t>(head.first_query + range.begin + i);
      dropout_keys_[i] = hash(head.dropout_key, query);
    }
  }

  /// Writes the scores of some keys, -∞ where a query does not see one, and returns their rows.
  [[nodiscard]] Matrix score(Range keys, const Tile& room) const {
    const Matrix scores = room.with_rows({0, keys.size()});
    simd::multiply(head_.k.with_rows(keys), scaled_.panel(), scores, Update::Assign);
    if (head_.spec.biased) {
      const Tile bias(keys.size());
      bias.fill(head_.bias.with_rows(range_).with_columns(keys));
      simd::add_bias(scores, bias, ops::kHidingBias);
    }
    if (head_.spec.causal) {
      const std::int64_t end = range_.begin + head_.k.rows - head_.q.rows + 1 - keys.begin;
      const std::int64_t reach = head_.spec.window > 0 ? head_.spec.window : head_.k.rows;
      simd::hide_out_of_reach(scores, {end - reach, end});
    }
    if (head_.sequence_ids) {
      simd::hide_other_sequences(scores, head_.sequence_ids + keys.begin, ids_.data());
    }
    return scores;
  }

  void apply_dropout(Range keys, const Matrix& weights) const {
    if (head_.spec.dropout == 0) return;
    simd::drop(weights, dropout_keys_.data(), keys.begin, head_.spec.dropout);
  }

 private:
  const AttentionHead& head_;
  Range range_;
  Tile scaled_;
  PerQuery<std::int32_t> ids_{};
  PerQuery<std::uint32_t> dropout_keys_{};
};

}  // namespace

Matrix head_matrix(const Array& array, std::int64_t batch, std::int64_t head) {
  return array.matrix((batch * array.size(1) * array.size(2) + head) * array.size(3), 1, 3);
}

Range AttentionHead::visible_keys(Range queries) const {
  if (!spec.causal) return {0, k.rows};
  const std::int64_t shift = k.rows - q.rows;
  const std::int64_t oldest = spec.window > 0 ? queries.begin + shift + 1 - spec.window : 0;
  return {std::max<std::int64_t>(oldest, 0), queries.end + shift};
}

void AttentionHead::attend(Range queries, const Matrix& out, const Array& log_sums) const {
  const Tile room(kBlockKeys);
  const Tile sums(q.columns);
  queries.for_each_part(sums.columns, [&](Range range) {
    const Queries tile(*this, range);
    PerQuery<float> totals{};
    PerQuery<float> largest;
    largest.fill(-FLT_MAX);  // Finite, since a query may see no key of a block.
    auto update = Update::Assign;
    visible_keys(range).for_each_part(kBlockKeys, [&](Range keys) {
      const Matrix weights = tile.score(keys, room);
      simd::weigh(weights, largest.data(), totals.data(),
                  sums.with_rows({0, update == Update::Add ? sums.rows : 0}));
      tile.apply_dropout(keys, weights);
      simd::multiply(v.with_rows(keys).transposed(), room.panel(), sums, update);
      update = Update::Add;
    });
    for (std::int64_t i = 0; i < range.size(); ++i) {
      totals[i] += std::exp(sink - largest[i]);
      if (totals[i] != 0) continue;
      totals[i] = 1;  // The query sees no key.
      largest[i] = 0;
    }
    simd::normalize(sums, totals.data());
    sums.store_transposed(out.with_rows(range));
    if (!log_sums.exists()) return;
    for (std::int64_t i = 0; i < range.size(); ++i) largest[i] += std::log(totals[i]);
    log_sums.write(Range::sized(first_query + range.begin, range.size()), largest.data());
  });
}

// With S = scale · q kᵀ, P = exp(S - log-sum-exp) and the dropout factors M, out = (P ∘ M) v, so
//   dv = (P ∘ M)ᵀ dout,   dS = P ∘ (M ∘ (dout vᵀ) - rowsum(dout ∘ out)),
//   dq = scale · dS k,    dk = scale · dSᵀ q.
void AttentionHead::differentiate(const Matrix& out, const Array& log_sums, const Matrix& dout,
                                  const Matrix& dq, const ScratchMatrix& dk,
                                  const ScratchMatrix& dv) const {
  const Tile weight_room(kBlockKeys);
  const Tile slope_room(kBlockKeys);
  const Tile dout_across(q.columns);
  const Tile dq_across(q.columns);
  Range{0, q.rows}.for_each_part(dq_across.columns, [&](Range range) {
    const Queries tile(*this, range);
    const ScratchPanels q_down(q.with_rows(range));
    const ScratchPanels dout_down(dout.with_rows(range));
    dout_across.fill(dout.with_rows(range));
    PerQuery<float> tile_log_sums{};
    log_sums.read(Range::sized(first_query + range.begin, range.size()), tile_log_sums.data());
    PerQuery<float> means{};
    dq_across.fill(out.with_rows(range));
    simd::dot_columns(dout_across, dq_across, means.data());

    auto update = Update::Assign;
    visible_keys(range).for_each_part(kBlockKeys, [&](Range keys) {
      const Matrix weights = tile.score(keys, weight_room);
      const Matrix slopes = slope_room.with_rows({0, keys.size()});
      simd::multiply(v.with_rows(keys), dout_across.panel(), slopes, Update::Assign);
      tile.apply_dropout(keys, slopes);
      simd::weigh_back(weights, slopes, tile_log_sums.data(), means.data(), spec.scale);
      tile.apply_dropout(keys, weights);

      const Range real{0, range.size()};
      simd::multiply(weights.with_columns(real), dout_down, dv.with_rows(keys), Update::Add);
      simd::multiply(slopes.with_columns(real), q_down, dk.with_rows(keys), Update::Add);
      simd::multiply(k.with_rows(keys).transposed(), slope_room.panel(), dq_across, update);
      update = Update::Add;
    });
    dq_across.store_transposed(dq.with_rows(range));
  });
}

}  // namespace weft::cpu
