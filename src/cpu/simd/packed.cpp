#include "cpu/simd/packed.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/simd_targets.h"
#include "cpu/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/packed.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "base/half_simd.h"

// A lane holds a quad: four neighbouring weights, whose codes are its bytes. A vector thus covers a
// unit or half of one, and becomes four vectors of floats, one for each place in a quad.

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using quant::Format;
using quant::kUnit;
using weft::HWY_NAMESPACE::promote_f16;

constexpr int kQuads = kUnit / 4;
constexpr int kHalfUnit = kUnit / 2;
/// In a block of more than one unit.
constexpr int kBlockUnits = 8;

constexpr hn::CappedTag<float, kQuads> kFloats;
constexpr hn::RebindToUnsigned<decltype(kFloats)> kWords;
constexpr hn::RebindToSigned<decltype(kFloats)> kIntegers;
constexpr hn::Rebind<std::uint16_t, decltype(kFloats)> kShorts;
constexpr hn::Repartition<std::int8_t, decltype(kFloats)> kBytes;
constexpr int kLanes = hn::MaxLanes(kFloats);

using V = hn::Vec<decltype(kFloats)>;
using Words = hn::Vec<decltype(kWords)>;

/// (i / Divisor % Modulus) · Factor for each quad i of a unit.
template <int Divisor, int Modulus = kQuads, int Factor = 1>
constexpr auto kPerQuad = [] {
  std::array<std::uint32_t, kQuads> values{};
  for (int i = 0; i < kQuads; ++i) values[i] = i / Divisor % Modulus * Factor;
  return values;
}();

/// The bit field of each lane as a float, signed or not.
template <int First, int Bits, bool Signed = false>
HWY_INLINE V field(Words words) {
  const Words top = hn::ShiftLeft<32 - First - Bits>(words);
  if constexpr (Signed) {
    return hn::ConvertTo(kFloats, hn::ShiftRight<32 - Bits>(hn::BitCast(kIntegers, top)));
  } else {
    return hn::ConvertTo(kFloats, hn::BitCast(kIntegers, hn::ShiftRight<32 - Bits>(top)));
  }
}

/// One row at a time, with the scale and the offset of each half of some units worked out.
class Row {
 public:
  Row(const PackedRows& rows, Range weights)
      : rows_(rows),
        planes_(quant::planes_of(rows.format, rows.width)),
        units_{weights.begin / kUnit, weights.end / kUnit},
        gathered_(planes_.end),
        scales_(room_for_halves(units_.size())),
        offsets_(room_for_halves(units_.size())) {
    std::fill_n(scales_.data(), room_for_halves(units_.size()), 0.0F);
    std::fill_n(offsets_.data(), room_for_halves(units_.size()), 0.0F);
  }

  /// Vectors are read and written past the last half.
  static std::int64_t room_for_halves(std::int64_t units) { return 2 * (units + kLanes); }

  void select(std::int64_t row) {
    words_ = rows_.words.at<std::uint32_t>(row);
    if (rows_.words.column_stride != 1) {
      for (std::int64_t i = 0; i < planes_.end; ++i) {
        gathered_[i] = words_[i * rows_.words.column_stride];
      }
      words_ = gathered_.data();
    }
    for (std::int64_t unit = units_.begin; unit < units_.end; unit += kLanes) work_out(unit);
  }

  [[nodiscard]] Range units() const { return units_; }
  [[nodiscard]] int zero() const { return rows_.format.zero; }
  [[nodiscard]] const std::uint32_t* low() const { return words_; }
  [[nodiscard]] const std::uint32_t* high() const { return words_ + planes_.high; }
  /// Both start at the first of `units`.
  [[nodiscard]] const float* scales() const { return scales_.data(); }
  [[nodiscard]] const float* offsets() const { return offsets_.data(); }

 private:
  struct Factors {
    V scale, offset;
  };

  /// The entry of a plane of 16 or 32 bits for each unit from `unit` on.
  template <class D>
  [[nodiscard]] HWY_INLINE hn::Vec<D> entries(D d, std::int64_t plane, std::int64_t unit,
                                              bool per_block) const {
    using T = hn::TFromD<D>;
    const auto* first = reinterpret_cast<const std::uint8_t*>(words_ + plane);
    if (per_block) {
      T entry = 0;
      std::memcpy(&entry, first + (unit / kBlockUnits * sizeof(T)), sizeof(T));
      return hn::Set(d, entry);
    }
    const hn::Repartition<std::uint8_t, D> bytes;
    const std::int64_t rest = units_.end - unit;
    first += unit * sizeof(T);
    return hn::BitCast(
        d, rest >= kLanes ? hn::LoadU(bytes, first) : hn::LoadN(bytes, first, rest * sizeof(T)));
  }

  [[nodiscard]] HWY_INLINE Factors block_factors(std::int64_t unit) const {
    const bool per_block = rows_.format.block_units > 1;
    if (rows_.format.blocks == Format::Blocks::Half) {
      return {promote_f16(kFloats, entries(kShorts, planes_.blocks, unit, per_block)),
              hn::Zero(kFloats)};
    }
    const Words bits = entries(kWords, planes_.blocks, unit, per_block);
    if (rows_.format.blocks == Format::Blocks::Float) {
      return {hn::BitCast(kFloats, bits), hn::Zero(kFloats)};
    }
    return {promote_f16(kFloats, hn::TruncateTo(kShorts, bits)),
            promote_f16(kFloats, hn::TruncateTo(kShorts, hn::ShiftRight<16>(bits)))};
  }

  [[nodiscard]] HWY_INLINE std::array<Factors, 2> group_factors(std::int64_t unit) const {
    const V one = hn::Set(kFloats, 1);
    if (rows_.format.groups == Format::Groups::None) return {{{one, one}, {one, one}}};
    const Words bits = hn::PromoteTo(kWords, entries(kShorts, planes_.groups, unit, false));
    if (rows_.format.groups == Format::Groups::TwoScales) {
      return {{{field<0, 8, true>(bits), one}, {field<8, 8, true>(bits), one}}};
    }
    if (rows_.format.groups == Format::Groups::Nibbles) {
      return {{{field<0, 4>(bits), field<4, 4>(bits)}, {field<8, 4>(bits), field<12, 4>(bits)}}};
    }
    const Factors both{field<0, 8>(bits), field<8, 8>(bits)};
    return {both, both};
  }

  /// One unit to a lane.
  HWY_INLINE void work_out(std::int64_t unit) {
    const Factors block = block_factors(unit);
    const std::array<Factors, 2> halves = group_factors(unit);
    const std::int64_t at = 2 * (unit - units_.begin);
    hn::StoreInterleaved2(hn::Mul(block.scale, halves[0].scale),
                          hn::Mul(block.scale, halves[1].scale), kFloats, &scales_[at]);
    if (rows_.format.blocks != Format::Blocks::HalfAndOffset) return;
    hn::StoreInterleaved2(hn::Mul(block.offset, halves[0].offset),
                          hn::Mul(block.offset, halves[1].offset), kFloats, &offsets_[at]);
  }

  const PackedRows& rows_;
  quant::Planes planes_;
  Range units_;
  const std::uint32_t* words_ = nullptr;
  ScratchArray<std::uint32_t> gathered_;
  ScratchArray<float> scales_;
  ScratchArray<float> offsets_;
};

/// The bits that a plane holds of the quads from `quad` on, of one unit.
template <int Bits>
HWY_INLINE Words quads_of(const std::uint32_t* plane, std::int64_t unit, int quad) {
  constexpr int kPerWord = 8 / Bits;
  const std::uint32_t* first = plane + (unit * Bits) + (quad / kPerWord);
  if constexpr (Bits == 8) {
    return hn::LoadU(kWords, first);
  } else {
    Words words = hn::Set(kWords, *first);
    if constexpr (kLanes > kPerWord) {
      const hn::CappedTag<std::uint32_t, kLanes / kPerWord> needed;
      words = hn::TableLookupLanes(hn::ResizeBitCast(kWords, hn::LoadU(needed, first)),
                                   hn::SetTableIndices(kWords, kPerQuad<kPerWord>.data()));
    }
    const Words shifts = hn::LoadU(kWords, &kPerQuad<1, kPerWord, Bits>[quad]);
    return hn::And(hn::Shr(words, shifts), hn::Set(kWords, 0x01010101U * ((1U << Bits) - 1)));
  }
}

/// Each quad's own of the values that start with the first quad's half.
HWY_INLINE V per_quad(const float* halves) {
  if constexpr (kLanes == 4) return hn::Set(kFloats, *halves);
  return hn::TableLookupLanes(hn::LoadU(kFloats, halves),
                              hn::SetTableIndices(kFloats, kPerQuad<4>.data()));
}

/// The loops over a row's codes, for one way of holding them.
template <int Low, int High, bool NonLinear = false>
struct Codes {
  static HWY_INLINE std::array<V, 4> levels_of(const Row& row, std::int64_t unit, int quad) {
    Words codes = quads_of<Low>(row.low(), unit, quad);
    if constexpr (High > 0) {
      codes = hn::Or(codes, hn::ShiftLeft<Low>(quads_of<High>(row.high(), unit, quad)));
    }
    const auto bytes = hn::BitCast(kBytes, codes);
    const Words levels = hn::BitCast(
        kWords, NonLinear
                    ? hn::TableLookupBytes(hn::LoadDup128(kBytes, quant::kLevels.data()), bytes)
                    : hn::Sub(bytes, hn::Set(kBytes, static_cast<std::int8_t>(row.zero()))));
    return {field<0, 8, true>(levels), field<8, 8, true>(levels), field<16, 8, true>(levels),
            field<24, 8, true>(levels)};
  }

  static void decode(const Row& row, float* to) {
    const Range units = row.units();
    for (std::int64_t i = 0; i < units.size(); ++i) {
      for (int quad = 0; quad < kQuads; quad += kLanes, to += 4 * kLanes) {
        const std::array<V, 4> levels = levels_of(row, units.begin + i, quad);
        const V scale = per_quad(row.scales() + (2 * i) + (quad / 4));
        const V offset = per_quad(row.offsets() + (2 * i) + (quad / 4));
        hn::StoreInterleaved4(hn::MulAdd(levels[0], scale, offset),
                              hn::MulAdd(levels[1], scale, offset),
                              hn::MulAdd(levels[2], scale, offset),
                              hn::MulAdd(levels[3], scale, offset), kFloats, to);
      }
    }
  }

  /// The product of a whole row, less its offsets, with an x that `arrange` has reordered.
  static float dot(const Row& row, const float* x) {
    V total = hn::Zero(kFloats);
    for (std::int64_t unit = 0; unit < row.units().end; ++unit) {
      for (int quad = 0; quad < kQuads; quad += kLanes, x += 4 * kLanes) {
        const std::array<V, 4> levels = levels_of(row, unit, quad);
        V sum = hn::Mul(levels[0], hn::LoadU(kFloats, x));
        sum = hn::MulAdd(levels[1], hn::LoadU(kFloats, x + kLanes), sum);
        sum = hn::MulAdd(levels[2], hn::LoadU(kFloats, x + (2 * kLanes)), sum);
        sum = hn::MulAdd(levels[3], hn::LoadU(kFloats, x + (3 * kLanes)), sum);
        total = hn::MulAdd(sum, per_quad(row.scales() + (2 * unit) + (quad / 4)), total);
      }
    }
    return hn::ReduceSum(kFloats, total);
  }
};

struct Loops {
  void (*decode)(const Row& row, float* to);
  float (*dot)(const Row& row, const float* x);
};

template <class C>
constexpr Loops kLoops{C::decode, C::dot};

Loops loops_for(const Format& format) {
  if (format.non_linear) return kLoops<Codes<4, 0, true>>;
  switch (format.low_bits + format.high_bits) {
    case 2: return kLoops<Codes<2, 0>>;
    case 3: return kLoops<Codes<2, 1>>;
    case 4: return kLoops<Codes<4, 0>>;
    case 5: return kLoops<Codes<4, 1>>;
    case 6: return kLoops<Codes<4, 2>>;
    default: return kLoops<Codes<8, 0>>;
  }
}

void decode(const PackedRows& rows, Range weights, const Matrix& to) {
  const Loops loops = loops_for(rows.format);
  Row row(rows, weights);
  for (std::int64_t i = 0; i < rows.words.rows; ++i) {
    row.select(i);
    loops.decode(row, to.at<float>(i));
  }
}

/// Puts x in the order in which `levels_of` gives the weights, and adds up each half of a unit.
void arrange(const float* x, std::int64_t width, float* arranged, float* half_sums) {
  for (std::int64_t first = 0; first < width; first += 4 * kLanes) {
    for (int i = 0; i < 4 * kLanes; ++i) {
      arranged[first + (i % 4 * kLanes) + (i / 4)] = x[first + i];
      half_sums[(first + i) / kHalfUnit] += x[first + i];
    }
  }
}

/// What a whole row's offsets add to its product.
HWY_INLINE float offset_dot(const Row& row, const float* half_sums) {
  V total = hn::Zero(kFloats);
  for (std::int64_t i = 0; i < 2 * row.units().end; i += kLanes) {
    total =
        hn::MulAdd(hn::LoadU(kFloats, row.offsets() + i), hn::LoadU(kFloats, half_sums + i), total);
  }
  return hn::ReduceSum(kFloats, total);
}

void multiply_packed(const Matrix& x, const PackedRows& rows, const Matrix& y) {
  const ScratchMatrix arranged(x.rows, rows.width);
  const ScratchMatrix half_sums(x.rows, Row::room_for_halves(rows.width / kUnit));
  half_sums.clear();
  for (std::int64_t m = 0; m < x.rows; ++m) {
    arrange(x.at<float>(m), rows.width, arranged.at<float>(m), half_sums.at<float>(m));
  }

  const Loops loops = loops_for(rows.format);
  const bool has_offsets = rows.format.blocks == Format::Blocks::HalfAndOffset;
  Row row(rows, {0, rows.width});
  for (std::int64_t n = 0; n < rows.words.rows; ++n) {
    row.select(n);
    for (std::int64_t m = 0; m < x.rows; ++m) {
      *y.at<float>(m, n) = loops.dot(row, arranged.at<float>(m)) +
                           (has_offsets ? offset_dot(row, half_sums.at<float>(m)) : 0);
    }
  }
}

}  // namespace
}  // namespace weft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu::simd {

HWY_EXPORT(decode);
HWY_EXPORT(multiply_packed);

void decode(const PackedRows& rows, Range weights, const Matrix& to) {
  HWY_DYNAMIC_DISPATCH(decode)(rows, weights, to);
}

void multiply_packed(const Matrix& x, const PackedRows& rows, const Matrix& y) {
  HWY_DYNAMIC_DISPATCH(multiply_packed)(x, rows, y);
}

}  // namespace weft::cpu::simd
#endif
