#include "cpu/simd/packed_products.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/packed_products.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/dot.h"
#include "cpu/simd/tile.h"
#include "cpu/simd/units.h"

// A lane of 32 bits holds a pair: two 16-bit integers, whose products with another pair are summed
// by one instruction. The four codes of a quad are a lane's bytes, so masking gives the pair of its
// weights 0 and 2, and shifting that of 1 and 3. Rounded values are stored in that order too.

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::simd::HWY_NAMESPACE {
namespace {

using quant::kUnit;
using Word = std::uint32_t;

constexpr int kUnitPairs = kUnit / 2;

// Rounding x.

/// Rounds one unit, and returns its scale. That is not finite unless all values are.
HWY_INLINE float round_unit(const float* x, std::int16_t* levels) {
  using narrow::kLanes, narrow::kShorts;
  const narrow::UnitLevels unit(x);
  const auto rounded = [&](int i)
                           HWY_ATTR { return hn::Per4LaneBlockShuffle<3, 1, 2, 0>(unit.from(i)); };
  WEFT_UNROLLED for (int i = 0; i < kUnit; i += 2 * kLanes) {
    hn::StoreU(hn::OrderedDemote2To(kShorts, rounded(i), rounded(i + kLanes)), kShorts, levels + i);
  }
  return unit.scale();
}

/// The sum of the rounded values of each of a unit's groups.
HWY_INLINE void sum_groups(const std::int16_t* levels, float scale, int groups, float* sums) {
  using narrow::kIntegers, narrow::kLanes, narrow::kShorts;
  for (int group = 0; group < groups; ++group) {
    auto total = hn::Zero(kIntegers);
    for (int i = 0; i < kUnit / groups; i += 2 * kLanes, levels += 2 * kLanes) {
      total += hn::WidenMulPairwiseAdd(kIntegers, hn::LoadU(kShorts, levels), hn::Set(kShorts, 1));
    }
    sums[group] = scale * static_cast<float>(hn::ReduceSum(kIntegers, total));
  }
}

// Decoding weights.

/// The codes of quad number `quad` in each word of the low plane, a byte each. Each byte of `high`
/// starts with the bits that belong to that word.
template <class C, class Words>
HWY_INLINE Words quad_of(Words low, Words high, int quad) {
  const hn::DFromV<Words> d;
  const auto bits = [&](Words words, int count) HWY_ATTR {
    return hn::ShiftRightSame(words, quad * count) & hn::Set(d, 0x01010101U * ((1U << count) - 1));
  };
  Words codes = bits(low, C::kLow);
  if constexpr (C::kHigh > 0) codes |= hn::ShiftLeft<C::kLow>(bits(high, C::kHigh));
  if constexpr (C::kNonLinear) {
    const hn::Repartition<std::int8_t, decltype(d)> bytes;
    const auto levels = hn::LoadDup128(bytes, C::kLevels.data());
    codes = hn::TableLookupBytes(hn::BitCast(d, levels) ^ hn::Set(d, 0x01010101U * kNonLinearZero),
                                 codes);
  }
  return codes;
}

/// The two pairs of each quad of `codes`.
template <class Words>
HWY_INLINE auto pairs_of(Words codes) {
  const hn::Repartition<std::int16_t, hn::DFromV<Words>> shorts;
  const auto both = hn::BitCast(hn::RebindToUnsigned<decltype(shorts)>(), codes);
  return std::array{hn::BitCast(shorts, codes) & hn::Set(shorts, 0xFF),
                    hn::BitCast(shorts, hn::ShiftRight<8>(both))};
}

/// How many words of the low plane share a word of the high one.
template <class C>
constexpr int kLowPerHigh = C::kLow / std::max(C::kHigh, 1);

/// Where the high bits of a word of the low plane start, in each byte of their own word.
template <class C>
constexpr int high_shift(std::int64_t word) {
  return static_cast<int>(word % kLowPerHigh<C>) * (8 / kLowPerHigh<C>);
}

}  // namespace

// A few rows of x. A vector is consecutive words of a row's low plane, and each lane sums the
// products of its own word.

namespace narrow {
namespace {

/// The rows of weights are read as this many streams, each of which is fetched this far ahead.
constexpr std::int64_t kStreams = 8;
constexpr std::int64_t kWordsAhead = 256;

/// What one row of x has for one vector of words.
template <class C>
struct Step {
  static constexpr int kPairs = kUnitPairs / C::kLow;

  std::array<std::array<Word, kLanes>, kPairs> pairs;
  std::array<float, kLanes> scales;
  /// -zero · Σ x, which turns a sum over codes into one over levels.
  std::array<float, kLanes> biases;
};

/// `value(i)` in each lane i.
template <class Value>
HWY_INLINE Words per_lane(const Value& value) {
  std::array<Word, kLanes> values{};
  WEFT_UNROLLED for (int i = 0; i < kLanes; ++i) values[i] = value(i);
  return hn::LoadU(kWords, values.data());
}

template <class C>
class Streamer {
 public:
  explicit Streamer(const PackedRows& weights)
      : weights_(weights),
        units_(weights.width / kUnit),
        groups_(groups_per_unit(weights.format)),
        steps_(ceil_div(units_ * C::kLow, kLanes)),
        group_shift_(std::countr_zero(static_cast<unsigned>(C::kLow / groups_))) {
    for (int lane = 0; lane < kLanes; ++lane) {
      picks_[lane] = 0x03020100U + (0x04040404U * (lane >> group_shift_));
    }
  }

  void multiply(const Matrix& x, const Matrix& y) const {
    const ScratchArray<Step<C>> steps(x.rows * steps_);
    const ScratchMatrix sums(x.rows, units_ * groups_);
    sums.clear();
    for (std::int64_t m = 0; m < x.rows; ++m) {
      arrange(x.at<float>(m), &steps[m * steps_], sums.at<float>(m));
    }

    const ScratchFactors factors(weights_.format, kStreams, units_);
    const std::int64_t gap = y.columns / kStreams;
    const auto multiply_rows = [&](std::int64_t first, std::int64_t count, std::int64_t step) {
      PackedRows rows = weights_.with_rows(Range::sized(first, count));
      rows.words.row_stride *= step;
      Matrix results = y.with_columns(Range::sized(first, count));
      results.column_stride = step;
      read_factors(rows, {0, units_}, factors);
      multiply_batch(steps.data(), rows.words, factors.scales, results);
      if (has_offsets(weights_.format)) add_offsets(sums, factors.offsets, results);
    };
    for (std::int64_t first = 0; first < gap; ++first) multiply_rows(first, kStreams, gap);
    multiply_rows(gap * kStreams, y.columns % kStreams, 1);
  }

 private:
  static constexpr int kPairs = Step<C>::kPairs;

  HWY_INLINE void multiply_batch(const Step<C>* x, const Matrix& words, const Matrix& scales,
                                 const Matrix& y) const {
    for (std::int64_t m = 0; m < y.rows;) {
      const std::int64_t left = y.rows - m;
      const auto dots = left >= 4   ? &Streamer::dots<4>
                        : left >= 2 ? &Streamer::dots<2>
                                    : &Streamer::dots<1>;
      m += (this->*dots)(x + (m * steps_), words, scales, y.with_rows({m, y.rows}));
    }
  }

  /// Both the sums and the offsets are zero past their last group.
  static void add_offsets(const Matrix& sums, const Matrix& offsets, const Matrix& y) {
    for (std::int64_t m = 0; m < y.rows; ++m) {
      const auto* x = sums.at<float>(m);
      for (std::int64_t n = 0; n < y.columns; ++n) {
        const auto* row = offsets.at<float>(n);
        Floats total = hn::Zero(kFloats);
        for (std::int64_t i = 0; i < offsets.columns; i += kLanes) {
          total = hn::MulAdd(hn::LoadU(kFloats, x + i), hn::LoadU(kFloats, row + i), total);
        }
        *y.at<float>(m, n) += hn::ReduceSum(kFloats, total);
      }
    }
  }

  /// Rounds a row of x, and puts it in the order in which the words give their weights.
  void arrange(const float* x, Step<C>* steps, float* sums) const {
    steps[steps_ - 1] = {};
    for (std::int64_t unit = 0; unit < units_; ++unit) {
      std::array<std::int16_t, kUnit> levels;
      const float scale = round_unit(x + (unit * kUnit), levels.data());
      if (has_offsets(weights_.format)) {
        sum_groups(levels.data(), scale, groups_, sums + (unit * groups_));
      }
      WEFT_UNROLLED for (int i = 0; i < C::kLow; ++i) {
        const std::uint64_t word = (unit * C::kLow) + i;
        Step<C>& step = steps[word / kLanes];
        step.scales[word % kLanes] = scale;
        WEFT_UNROLLED for (int pair = 0; pair < kPairs; ++pair) {
          std::memcpy(&step.pairs[pair][word % kLanes], &levels[2 * (i * kPairs + pair)], 4);
        }
      }
    }
    const auto minus_zero = hn::Set(kShorts, -zero_of(weights_.format));
    for (Step<C>* step = steps; step != steps + steps_; ++step) {
      Integers total = hn::Zero(kIntegers);
      for (const auto& pairs : step->pairs) total += product(pairs, minus_zero);
      hn::StoreU(hn::ConvertTo(kFloats, total) * hn::LoadU(kFloats, step->scales.data()), kFloats,
                 step->biases.data());
    }
  }

  static HWY_INLINE Integers product(const std::array<Word, kLanes>& x,
                                     hn::Vec<decltype(kShorts)> codes) {
    return hn::WidenMulPairwiseAdd(kIntegers, codes,
                                   hn::BitCast(kShorts, hn::LoadU(kWords, x.data())));
  }

  /// The high bits for the vector of low words from `word` on.
  static HWY_INLINE Words high_bits(const Word* plane, std::uint64_t word) {
    if constexpr (C::kHigh == 0) {
      return hn::Zero(kWords);
    } else {
      constexpr int kShared = kLowPerHigh<C>;
      const hn::CappedTag<Word, kLanes / kShared> needed;
      const Words words = hn::ResizeBitCast(kWords, hn::LoadU(needed, plane + (word / kShared)));
      const auto owners = hn::IndicesFromVec(kWords, per_lane([](int i) { return i / kShared; }));
      return hn::TableLookupLanes(words, owners) >> per_lane(high_shift<C>);
    }
  }

  /// The scale of each lane of the vector of low words from `word` on. Codes of two bits have one
  /// group to a word.
  HWY_INLINE Floats scales_at(const float* scales, std::int64_t word) const {
    if (C::kLow == 8 && groups_ == 1) return hn::Set(kFloats, scales[word >> 3]);
    if constexpr (C::kLow == 2) return hn::LoadU(kFloats, scales + word);
    const Words four =
        hn::BitCast(kWords, hn::LoadDup128(kFloats, scales + (word >> group_shift_)));
    return hn::BitCast(kFloats, hn::TableLookupBytes(four, hn::LoadU(kWords, picks_.data())));
  }

  /// Adds the products of one vector of a row's words with `Count` rows of x.
  template <std::size_t Count>
  HWY_INLINE void add_step(const Step<C>* x, const Word* row, const float* scales,
                           std::int64_t word, std::array<Floats, Count>& totals) const {
    hwy::Prefetch(row + word + kWordsAhead);
    // Only an odd unit of four bits ends within a vector, and then other planes follow.
    const Words low = hn::LoadU(kWords, row + word);
    const Words high = high_bits(row + (units_ * C::kLow), word);
    std::array<Integers, Count> sums;
    WEFT_UNROLLED for (int quad = 0; quad < kPairs / 2; ++quad) {
      const auto [even, odd] = pairs_of(quad_of<C>(low, high, quad));
      WEFT_UNROLLED for (std::size_t m = 0; m < Count; ++m) {
        const auto& pairs = x[m * steps_].pairs;
        const Integers sum = product(pairs[2 * quad], even) + product(pairs[2 * quad + 1], odd);
        sums[m] = quad == 0 ? sum : sums[m] + sum;
      }
    }
    const Floats scale = scales_at(scales, word);
    WEFT_UNROLLED for (std::size_t m = 0; m < Count; ++m) {
      const Floats sum = hn::MulAdd(hn::ConvertTo(kFloats, sums[m]),
                                    hn::LoadU(kFloats, x[m * steps_].scales.data()),
                                    hn::LoadU(kFloats, x[m * steps_].biases.data()));
      totals[m] = hn::MulAdd(sum, scale, totals[m]);
    }
  }

  /// Writes the products of `Count` rows of x with the rows of `words`, and returns `Count`. Four
  /// sums are under way at once, since one alone would mostly wait for its own last step.
  template <int Count>
  int dots(const Step<C>* x, const Matrix& words, const Matrix& scales, const Matrix& y) const {
    constexpr int kRows = 4 / Count;
    for (std::int64_t first = 0; first < words.rows; first += kRows) {
      std::array<std::array<Floats, Count>, kRows> totals;
      std::array<const Word*, kRows> rows;
      std::array<const float*, kRows> row_scales;
      WEFT_UNROLLED for (int r = 0; r < kRows; ++r) {
        const std::int64_t n = std::min(first + r, words.rows - 1);
        rows[r] = reinterpret_cast<const Word*>(words.data) + (n * words.row_stride);
        row_scales[r] = reinterpret_cast<const float*>(scales.data) + (n * scales.row_stride);
        WEFT_UNROLLED for (int m = 0; m < Count; ++m) totals[r][m] = hn::Zero(kFloats);
      }
      const Step<C>* step = x;
      for (std::int64_t word = 0; word < steps_ * kLanes; word += kLanes, ++step) {
        WEFT_UNROLLED for (int r = 0; r < kRows; ++r) {
          add_step(step, rows[r], row_scales[r], word, totals[r]);
        }
      }
      WEFT_UNROLLED for (int r = 0; r < kRows; ++r) {
        const std::int64_t n = std::min(first + r, words.rows - 1);
        auto* const result = reinterpret_cast<float*>(y.data) + (n * y.column_stride);
        WEFT_UNROLLED for (int m = 0; m < Count; ++m) {
          result[m * y.row_stride] = hn::ReduceSum(kFloats, totals[r][m]);
        }
      }
    }
    return Count;
  }

  const PackedRows& weights_;
  std::int64_t units_;
  int groups_;
  std::int64_t steps_;
  int group_shift_;  ///< The logarithm of the low words of a group.
  /// The bytes of each lane's scale, among the four scales from the vector's first on.
  std::array<Word, kLanes> picks_{};
};

template <class C>
void stream(const Matrix& x, const PackedRows& weights, const Matrix& y) {
  Streamer<C>(weights).multiply(x, y);
}

}  // namespace
}  // namespace narrow

namespace {

void multiply_streamed(const Matrix& x, const PackedRows& weights, const Matrix& y) {
  with_codes(weights.format, []<class C>(C /*codes*/) { return &narrow::stream<C>; })(x, weights,
                                                                                      y);
}

// Many rows of x. A lane is a row of weights, as in a product of floats.
//
// With ARM's dot products, a lane holds a quad of weights as signed bytes in place of a pair, and a
// level of x is split into 256 · an upper byte + a lower one. Two instructions then do the work of
// four that multiply pairs, and give the same sums.

constexpr hn::RebindToSigned<decltype(kTag)> kIntegers;
constexpr hn::RebindToUnsigned<decltype(kTag)> kWords;
constexpr hn::Repartition<std::int16_t, decltype(kTag)> kShorts;
constexpr hn::Repartition<std::int8_t, decltype(kTag)> kBytes;

/// Turns each eight levels into four quads of bytes: the lower ones of both quads of levels, in the
/// order of their weights, and then the upper ones.
template <class Shorts>
void split_into_bytes(Shorts shorts, std::int16_t* levels) {
  for (std::int16_t* end = levels + kUnit; levels != end; levels += 2 * kLanes) {
    const auto whole = hn::Per4LaneBlockShuffle<3, 1, 2, 0>(hn::LoadU(shorts, levels));
    const auto upper = hn::ShiftRight<8>(whole + hn::Set(shorts, 128));
    const auto bytes =
        hn::ConcatEven(kBytes, hn::BitCast(kBytes, upper), hn::BitCast(kBytes, whole));
    hn::StoreU(hn::BitCast(shorts, bytes), shorts, levels);
  }
}

void round_rows(const Matrix& x, const quant::Format& format, const RoundedRows& to) {
  const int groups = groups_per_unit(format);
  if (x.rows % kTileRows != 0) {
    std::fill_n(to.strips + (x.rows / kTileRows * to.units), to.units, RoundedUnit{});
  }
  for (std::int64_t row = 0; row < x.rows; ++row) {
    const auto* values = x.at<float>(row);
    auto* sums = to.sums.at<float>(row);
    RoundedUnit* strip = to.strips + (row / kTileRows * to.units);
    const std::int64_t r = row % kTileRows;
    for (std::int64_t unit = 0; unit < to.units; ++unit) {
      const float scale = round_unit(values + (unit * kUnit), strip[unit].levels[r]);
      strip[unit].scales[r] = scale;
      if (has_offsets(format)) {
        sum_groups(strip[unit].levels[r], scale, groups, sums + (unit * groups));
      }
      with_dots([&](auto dots) HWY_ATTR {
        if constexpr (dots.value) split_into_bytes(kShorts, strip[unit].levels[r]);
      });
    }
  }
}

/// Decodes one panel, from panels of its planes' words.
template <class C, bool Dots>
void decode_panel(const float* low, const float* high, std::int64_t words, int zero, float* to) {
  constexpr int kWordQuads = 8 / C::kLow;
  constexpr int kQuadRows = Dots ? 1 : 2;
  for (std::int64_t word = 0; word < words; ++word) {
    for (std::int64_t column = 0; column < kTileColumns; column += kLanes) {
      const auto load = [&](const float* plane, std::int64_t row) HWY_ATTR {
        return hn::BitCast(kWords, hn::LoadU(kTag, plane + (row * kTileColumns) + column));
      };
      const auto low_bits = load(low, word);
      const auto high_bits = C::kHigh == 0 ? low_bits
                                           : hn::ShiftRightSame(load(high, word / kLowPerHigh<C>),
                                                                high_shift<C>(word));
      float* place = to + (word * kWordQuads * kQuadRows * kTileColumns) + column;
      WEFT_UNROLLED for (int quad = 0; quad < kWordQuads; ++quad) {
        const auto codes = quad_of<C>(low_bits, high_bits, quad);
        if constexpr (Dots) {
          const auto zeros = hn::Set(kBytes, static_cast<std::int8_t>(zero));
          hn::StoreU(hn::BitCast(kTag, hn::BitCast(kBytes, codes) - zeros), kTag, place);
        } else {
          const auto zeros = hn::Set(kShorts, static_cast<std::int16_t>(zero));
          const auto [even, odd] = pairs_of(codes);
          hn::StoreU(hn::BitCast(kTag, even - zeros), kTag, place);
          hn::StoreU(hn::BitCast(kTag, odd - zeros), kTag, place + kTileColumns);
        }
        place += kQuadRows * kTileColumns;
      }
    }
  }
}

/// Words are transposed before they are decoded, while they are few.
void decode_panels(const PackedRows& weights, const LevelPanels& to) {
  const quant::Format& format = weights.format;
  void (*decode)(const float*, const float*, std::int64_t, int, float*) = nullptr;
  with_dots([&]<bool Dots>(std::bool_constant<Dots>) {
    decode = with_codes(format, []<class C>(C /*codes*/) { return &decode_panel<C, Dots>; });
  });
  const std::int64_t high_plane = quant::planes_of(format, weights.width).high;
  const ScratchFactors factors(format, kTileColumns, to.units.size());
  for (std::int64_t first = 0; first < weights.words.rows; first += kTileColumns) {
    const Range columns{first, std::min(first + kTileColumns, weights.words.rows)};
    const PackedRows rows = weights.with_rows(columns);
    const auto plane = [&](std::int64_t start, int bits) {
      const Range words{start + (to.units.begin * bits), start + (to.units.end * bits)};
      return rows.words.with_columns(words).transposed();
    };
    const ScratchPanels low(plane(0, format.low_bits));
    const ScratchPanels high(plane(high_plane, format.high_bits));
    decode(low.data, high.data, to.units.size() * format.low_bits, zero_of(format),
           to.levels.from(0, first).data);

    read_factors(rows, to.units, factors);
    const Range filled{0, columns.size()};
    pack(factors.scales.with_rows(filled).transposed(), to.scales.from(0, first));
    if (has_offsets(format)) {
      pack(factors.offsets.with_rows(filled).transposed(), to.offsets.from(0, first));
    }
  }
}

/// y += sums · the scale of x · the scales of the weights, for one vector.
HWY_INLINE void add_scaled(hn::Vec<decltype(kIntegers)> sums, float x_scale, const float* scales,
                           float* y) {
  const V scale = hn::Set(kTag, x_scale) * hn::LoadU(kTag, scales);
  hn::StoreU(hn::MulAdd(hn::ConvertTo(kTag, sums), scale, hn::LoadU(kTag, y)), kTag, y);
}

/// NEON keeps a sum of pairs in two registers, and so has room for half a tile.
constexpr int kSumVectors = HWY_ARCH_ARM ? 2 : kTileVectors;

/// Adds the products of one group to `kSumVectors` of a tile. The integer sums fill the registers,
/// so the tile itself stays in the first cache.
HWY_INLINE void add_group(const RoundedUnit& x, Range pairs, const float* levels,
                          const float* scales, float* y, std::int64_t y_stride) {
  using Sums = std::array<std::array<hn::Vec<decltype(kIntegers)>, kSumVectors>, kTileRows>;
  Sums sums;
  Sums more;
  WEFT_UNROLLED for (int r = 0; r < kTileRows; ++r) {
    WEFT_UNROLLED for (int v = 0; v < kSumVectors; ++v) {
      sums[r][v] = more[r][v] = hn::Zero(kIntegers);
    }
  }
  std::int64_t pair = pairs.begin;
  WEFT_ROLLED do {
    std::array<hn::Vec<decltype(kShorts)>, kSumVectors> weights;
    WEFT_UNROLLED for (int v = 0; v < kSumVectors; ++v) {
      weights[v] = hn::BitCast(kShorts, hn::LoadU(kTag, levels + (v * kLanes)));
    }
    WEFT_UNROLLED for (int r = 0; r < kTileRows; ++r) {
      std::int32_t both = 0;
      std::memcpy(&both, &x.levels[r][2 * pair], sizeof both);
      const auto factor = hn::BitCast(kShorts, hn::Set(kIntegers, both));
      WEFT_UNROLLED for (int v = 0; v < kSumVectors; ++v) {
        sums[r][v] =
            hn::ReorderWidenMulAccumulate(kIntegers, factor, weights[v], sums[r][v], more[r][v]);
        keep_in_register(sums[r][v]);
      }
    }
    levels += kTileColumns;
  }
  while (++pair != pairs.end);
  WEFT_UNROLLED for (int r = 0; r < kTileRows; ++r, y += y_stride) {
    WEFT_UNROLLED for (int v = 0; v < kSumVectors; ++v) {
      add_scaled(hn::RearrangeToOddPlusEven(sums[r][v], more[r][v]), x.scales[r],
                 scales + (v * kLanes), y + (v * kLanes));
    }
  }
}

/// The two sums of each place leave registers for half the rows of a tile.
constexpr int kDotRows = kTileRows / 2;

/// `add_group` by dot products, for `kDotRows` rows of a tile from `row` on.
template <class Bytes>
HWY_INLINE void add_group_by_dots(Bytes bytes, const RoundedUnit& x, int row, Range pairs,
                                  const float* levels, const float* scales, float* y,
                                  std::int64_t y_stride) {
  hn::Vec<decltype(kIntegers)> lower[kDotRows][kTileVectors];
  hn::Vec<decltype(kIntegers)> upper[kDotRows][kTileVectors];
  WEFT_UNROLLED for (int r = 0; r < kDotRows; ++r) {
    WEFT_UNROLLED for (int v = 0; v < kTileVectors; ++v) {
      lower[r][v] = upper[r][v] = hn::Zero(kIntegers);
    }
  }
  std::int64_t pair = pairs.begin;
  WEFT_ROLLED do {
    hn::Vec<Bytes> quads[kDotRows];
    WEFT_UNROLLED for (int r = 0; r < kDotRows; ++r) {
      quads[r] = hn::BitCast(bytes, hn::LoadU(kShorts, &x.levels[row + r][2 * pair]));
    }
    WEFT_UNROLLED for (int v = 0; v < kTileVectors; ++v, levels += kLanes) {
      const auto first = hn::BitCast(bytes, hn::LoadU(kTag, levels));
      WEFT_UNROLLED for (int r = 0; r < kDotRows; ++r) {
        add_quad_dots<0>(lower[r][v], first, quads[r]);
        add_quad_dots<2>(upper[r][v], first, quads[r]);
      }
    }
    WEFT_UNROLLED for (int v = 0; v < kTileVectors; ++v, levels += kLanes) {
      const auto second = hn::BitCast(bytes, hn::LoadU(kTag, levels));
      WEFT_UNROLLED for (int r = 0; r < kDotRows; ++r) {
        add_quad_dots<1>(lower[r][v], second, quads[r]);
        add_quad_dots<3>(upper[r][v], second, quads[r]);
      }
    }
    pair += 4;
  }
  while (pair != pairs.end);
  WEFT_UNROLLED for (int r = 0; r < kDotRows; ++r) {
    WEFT_UNROLLED for (int v = 0; v < kTileVectors; ++v) {
      add_scaled(lower[r][v] + hn::ShiftLeft<8>(upper[r][v]), x.scales[row + r],
                 scales + (v * kLanes), y + ((row + r) * y_stride) + (v * kLanes));
    }
  }
}

template <bool Dots>
HWY_NOINLINE void add_tile(const RoundedUnit* x, std::int64_t units, int group_pairs,
                           const float* levels, const float* scales, float* y,
                           std::int64_t y_stride) {
  for (const RoundedUnit* end = x + units; x != end; ++x) {
    for (int pair = 0; pair < kUnitPairs; pair += group_pairs) {
      const Range pairs = Range::sized(pair, group_pairs);
      if constexpr (Dots) {
        WEFT_ROLLED for (int row = 0; row < kTileRows; row += kDotRows) {
          add_group_by_dots(kBytes, *x, row, pairs, levels, scales, y, y_stride);
        }
      } else {
        for (std::int64_t column = 0; column < kTileColumns; column += kSumVectors * kLanes) {
          add_group(*x, pairs, levels + column, scales + column, y + column, y_stride);
        }
      }
      levels += (Dots ? group_pairs / 2 : group_pairs) * kTileColumns;
      scales += kTileColumns;
    }
  }
}

void multiply_tiled(const RoundedRows& x, const LevelPanels& weights, const Matrix& y,
                    Update update) {
  const int groups = groups_per_unit(weights.format);
  const Range units = weights.units;
  for (std::int64_t row = 0; row < y.rows; row += kTileRows) {
    const RoundedUnit* strip = x.strips + (row / kTileRows * x.units) + units.begin;
    auto* sums = y.at<float>(row);
    if (update == Update::Assign) std::fill_n(sums, kTileRows * y.row_stride, 0.0F);
    for (std::int64_t panel = 0; panel * kTileColumns < y.columns; ++panel) {
      with_dots([&](auto dots) HWY_ATTR {
        add_tile<dots.value>(strip, units.size(), kUnitPairs / groups,
                             weights.levels.data + (panel * weights.levels.panel_stride),
                             weights.scales.data + (panel * weights.scales.panel_stride),
                             sums + (panel * kTileColumns), y.row_stride);
      });
    }
  }
  if (!has_offsets(weights.format)) return;
  multiply(x.sums.with_columns({units.begin * groups, units.end * groups}), weights.offsets, y,
           Update::Add);
}

}  // namespace
}  // namespace weft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu::simd {

HWY_EXPORT(multiply_streamed);
HWY_EXPORT(round_rows);
HWY_EXPORT(decode_panels);
HWY_EXPORT(multiply_tiled);

void multiply_streamed(const Matrix& x, const PackedRows& weights, const Matrix& y) {
  HWY_DYNAMIC_DISPATCH(multiply_streamed)(x, weights, y);
}

void round_rows(const Matrix& x, const quant::Format& format, const RoundedRows& to) {
  HWY_DYNAMIC_DISPATCH(round_rows)(x, format, to);
}

LevelPanels::LevelPanels(const PackedRows& weights, Range units)
    : format(weights.format),
      units(units),
      levels(units.size() * quant::kUnit / 2, weights.words.rows),
      scales(units.size() * groups_per_unit(format), weights.words.rows),
      offsets(units.size() * groups_per_unit(format), weights.words.rows) {
  HWY_DYNAMIC_DISPATCH(decode_panels)(weights, *this);
}

void multiply_tiled(const RoundedRows& x, const LevelPanels& weights, const Matrix& y,
                    Update update) {
  HWY_DYNAMIC_DISPATCH(multiply_tiled)(x, weights, y, update);
}

}  // namespace weft::cpu::simd
#endif
