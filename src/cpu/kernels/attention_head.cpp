#include "cpu/kernels/attention_head.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "cpu/simd/products.h"
#include "cpu/simd/rows.h"

namespace weft::cpu {
namespace {

using simd::Update;

/// Short bands waste little work above the diagonal of a causal head.
constexpr std::int64_t kBandRows = 4 * simd::kTileRows;

/// The keys of a band, from the start of a panel on.
Range band_keys(const AttentionHead& head, Range queries) {
  const Range keys = head.visible_keys(queries);
  return {keys.begin - keys.begin % simd::tile_columns(), keys.end};
}

/// Scales each row of `matrix`.
void scale_rows(const Matrix& matrix, float scale) {
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    simd::rescale(matrix.at<float>(row), 0, scale, matrix.at<float>(row), matrix.columns);
  }
}

/// One query's row of a band's matrix, which is indexed by key.
class KeyRow {
 public:
  KeyRow(const AttentionHead& head, std::int64_t query, float* row)
      : head_(head), query_(query), row_(row), keys_(head.visible_keys(Range::sized(query, 1))) {}

  [[nodiscard]] float* visible() const { return row_ + keys_.begin; }
  [[nodiscard]] std::int64_t count() const { return keys_.size(); }

  /// Gives keys of other sequences a score that has no weight.
  void hide_other_sequences() const {
    const std::int32_t* ids = head_.sequence_ids;
    if (ids == nullptr) return;
    for (std::int64_t key = keys_.begin; key < keys_.end; ++key) {
      if (ids[key] != ids[query_]) row_[key] = -INFINITY;
    }
  }

  /// Zeroes the keys of the band that this query does not see.
  void clear_hidden(Range band_keys) const {
    std::fill(row_ + band_keys.begin, row_ + keys_.begin, 0.0F);
    std::fill(row_ + keys_.end, row_ + band_keys.end, 0.0F);
  }

  void apply_dropout() const {
    const float rate = head_.spec.dropout;
    if (rate == 0) return;
    const std::uint32_t row_key =
        hash(head_.dropout_key, static_cast<std::uint32_t>(head_.first_query + query_));
    const std::uint32_t threshold = dropout_threshold(rate);
    const std::array<float, 2> factors{0, 1 / (1 - rate)};
    for (std::int64_t key = keys_.begin; key < keys_.end; ++key) {
      row_[key] *= factors[hash(row_key, static_cast<std::uint32_t>(key)) >= threshold];
    }
  }

 private:
  const AttentionHead& head_;
  std::int64_t query_;
  float* row_;
  Range keys_;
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
  const Range all_keys{0, visible_keys(queries).end};
  const ScratchPanels keys_across(k.with_rows(all_keys).transposed());
  const ScratchPanels values(v.with_rows(all_keys));
  const ScratchMatrix q_room(kBandRows, q.columns);
  const ScratchMatrix weights(kBandRows, all_keys.end);
  const ScratchMatrix sums(kBandRows, q.columns);

  queries.for_each_part(kBandRows, [&](Range band) {
    const Range keys = band_keys(*this, band);
    const Matrix scaled_q = q_room.load(q.with_rows(band));
    scale_rows(scaled_q, spec.scale);
    const Matrix band_weights = weights.with_rows({0, band.size()}).with_columns(keys);
    simd::multiply(scaled_q, keys_across.from(0, keys.begin), band_weights, Update::Assign);

    std::array<float, kBandRows> totals{};
    std::array<float, kBandRows> band_log_sums{};
    for (std::int64_t i = 0; i < band.size(); ++i) {
      const KeyRow row(*this, band.begin + i, weights.at<float>(i));
      row.hide_other_sequences();
      const float largest = simd::largest(row.visible(), row.count());
      totals[i] = simd::exponentiate(row.visible(), largest, row.visible(), row.count());
      band_log_sums[i] = largest + std::log(totals[i]);
      row.apply_dropout();
      row.clear_hidden(keys);
    }

    simd::multiply(band_weights, values.from(keys.begin, 0), sums, Update::Assign);
    for (std::int64_t i = 0; i < band.size(); ++i) {
      scale_rows(sums.with_rows(Range::sized(i, 1)), 1 / totals[i]);
    }
    store(sums, out.with_rows(band));
    log_sums.write(Range::sized(first_query + band.begin, band.size()), band_log_sums.data());
  });
}

// With S = scale · q kᵀ, P = exp(S - log-sum-exp) and the dropout factors M, out = (P ∘ M) v, so
//   dv = (P ∘ M)ᵀ dout,   dS = P ∘ (M ∘ (dout vᵀ) - rowsum(dout ∘ out)),
//   dq = scale · dS k,    dk = dSᵀ (scale · q).
void AttentionHead::differentiate(const Matrix& out, const Array& log_sums, const Matrix& dout,
                                  const Matrix& dq, const ScratchMatrix& dk,
                                  const ScratchMatrix& dv) const {
  const ScratchPanels keys_across(k.transposed());
  const ScratchPanels values_across(v.transposed());
  const ScratchPanels keys_down(k);
  const ScratchMatrix q_room(kBandRows, q.columns);
  const ScratchMatrix dout_room(kBandRows, q.columns);
  const ScratchMatrix room(kBandRows, q.columns);
  const ScratchMatrix weights(kBandRows, k.rows);
  const ScratchMatrix slopes(kBandRows, k.rows);

  Range{0, q.rows}.for_each_part(kBandRows, [&](Range band) {
    const Range keys = band_keys(*this, band);
    const Matrix scaled_q = q_room.load(q.with_rows(band));
    scale_rows(scaled_q, spec.scale);
    const Matrix band_dout = dout_room.load(dout.with_rows(band));
    const Matrix band_out = room.load(out.with_rows(band));
    const Matrix band_weights = weights.with_rows({0, band.size()}).with_columns(keys);
    const Matrix band_slopes = slopes.with_rows({0, band.size()}).with_columns(keys);
    simd::multiply(scaled_q, keys_across.from(0, keys.begin), band_weights, Update::Assign);
    simd::multiply(band_dout, values_across.from(0, keys.begin), band_slopes, Update::Assign);

    std::array<float, kBandRows> band_log_sums{};
    log_sums.read(Range::sized(first_query + band.begin, band.size()), band_log_sums.data());
    for (std::int64_t i = 0; i < band.size(); ++i) {
      const KeyRow p(*this, band.begin + i, weights.at<float>(i));
      const KeyRow ds(*this, band.begin + i, slopes.at<float>(i));
      p.hide_other_sequences();
      simd::exponentiate(p.visible(), band_log_sums[i], p.visible(), p.count());
      ds.apply_dropout();
      const float mean = simd::dot(band_dout.at<float>(i), band_out.at<float>(i), q.columns);
      simd::rescale(ds.visible(), mean, 1, ds.visible(), ds.count());
      simd::multiply_add(ds.visible(), p.visible(), nullptr, ds.visible(), ds.count());
      p.apply_dropout();
      p.clear_hidden(keys);
      ds.clear_hidden(keys);
    }

    simd::multiply(band_weights.transposed(), ScratchPanels(band_dout), dv.with_rows(keys),
                   Update::Add);
    simd::multiply(band_slopes.transposed(), ScratchPanels(scaled_q), dk.with_rows(keys),
                   Update::Add);
    const Matrix band_dq = room.with_rows({0, band.size()});
    simd::multiply(band_slopes, keys_down.from(keys.begin, 0), band_dq, Update::Assign);
    scale_rows(band_dq, spec.scale);
    store(band_dq, dq.with_rows(band));
  });
}

}  // namespace weft::cpu
