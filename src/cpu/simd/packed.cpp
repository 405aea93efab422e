#include "cpu/simd/packed.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/simd_targets.h"
#include "quant/codebook.h"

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

/// Works out the scales and offsets of a row's groups, one unit to a lane.
class FactorReader {
 public:
  FactorReader(const PackedRows& rows, Range units)
      : format_(rows.format), planes_(quant::planes_of(rows.format, rows.width)), units_(units) {}

  HWY_INLINE void read(const std::uint32_t* row, float* scales, float* offsets) const {
    // The last vector overlaps the one before it, so that nothing is read past a plane.
    const std::int64_t last = std::max<std::int64_t>(units_.size() - kLanes, 0);
    for (std::int64_t i = 0; i < last; i += kLanes) read_units(row, i, scales, offsets);
    read_units(row, last, scales, offsets);
  }

  /// Whether there is only an f16 scale for each unit, and at least a vector of them. Such rows
  /// have the most scales for their size, and are worth a loop without decisions.
  [[nodiscard]] bool is_plain() const {
    return format_.blocks == Format::Blocks::Half && format_.block_units == 1 &&
           format_.groups == Format::Groups::None && units_.size() >= kLanes;
  }

  HWY_INLINE void read_plain(const std::uint32_t* row, float* scales) const {
    const auto* halves =
        reinterpret_cast<const std::uint16_t*>(row + planes_.blocks) + units_.begin;
    const auto convert = [&](std::int64_t i) HWY_ATTR {
      hn::StoreU(promote_f16(kFloats, hn::LoadU(kShorts, halves + i)), kFloats, scales + i);
    };
    const std::int64_t last = units_.size() - kLanes;
    for (std::int64_t i = 0; i < last; i += kLanes) convert(i);
    convert(last);
  }

 private:
  struct Lanes {
    V scale, offset;
  };

  /// The entry of a plane of 8, 16 or 32 bits for each unit from `unit` on.
  template <class D>
  [[nodiscard]] HWY_INLINE hn::Vec<D> entries(D d, const std::uint32_t* plane, std::int64_t unit,
                                              bool per_block) const {
    using T = hn::TFromD<D>;
    const auto* first = reinterpret_cast<const std::uint8_t*>(plane);
    if (per_block) {
      T entry = 0;
      std::memcpy(&entry, first + (unit / kBlockUnits * sizeof(T)), sizeof(T));
      return hn::Set(d, entry);
    }
    const hn::Repartition<std::uint8_t, D> bytes;
    first += unit * sizeof(T);
    if (HWY_LIKELY(units_.size() >= kLanes)) return hn::BitCast(d, hn::LoadU(bytes, first));
    return hn::BitCast(d, hn::LoadN(bytes, first, units_.size() * sizeof(T)));
  }

  [[nodiscard]] HWY_INLINE Lanes block_factors(const std::uint32_t* row, std::int64_t unit) const {
    const std::uint32_t* plane = row + planes_.blocks;
    const bool per_block = format_.block_units > 1;
    if (format_.blocks == Format::Blocks::Half) {
      return {promote_f16(kFloats, entries(kShorts, plane, unit, per_block)), hn::Zero(kFloats)};
    }
    if (format_.blocks == Format::Blocks::Exponent) {
      const hn::Rebind<std::uint8_t, decltype(kFloats)> bytes;
      const Words exponents = hn::PromoteTo(kWords, entries(bytes, plane, unit, per_block));
      return {hn::BitCast(kFloats, hn::ShiftLeft<23>(exponents)) * hn::Set(kFloats, 0.5F),
              hn::Zero(kFloats)};
    }
    const Words bits = entries(kWords, plane, unit, per_block);
    if (format_.blocks == Format::Blocks::Float) {
      return {hn::BitCast(kFloats, bits), hn::Zero(kFloats)};
    }
    return {promote_f16(kFloats, hn::TruncateTo(kShorts, bits)),
            promote_f16(kFloats, hn::TruncateTo(kShorts, hn::ShiftRight<16>(bits)))};
  }

  /// For the units from the `i`-th of the range on.
  HWY_INLINE void read_units(const std::uint32_t* row, std::int64_t i, float* scales,
                             float* offsets) const {
    const Lanes block = block_factors(row, units_.begin + i);
    if (format_.groups == Format::Groups::None) {
      hn::StoreU(block.scale, kFloats, scales + i);
      if (has_offsets(format_)) hn::StoreU(block.offset, kFloats, offsets + i);
      return;
    }
    const Words bits =
        hn::PromoteTo(kWords, entries(kShorts, row + planes_.groups, units_.begin + i, false));
    if (format_.groups == Format::Groups::ScaleAndOffset) {
      hn::StoreU(block.scale * field<0, 8>(bits), kFloats, scales + i);
      hn::StoreU(block.offset * field<8, 8>(bits), kFloats, offsets + i);
    } else if (format_.groups == Format::Groups::TwoScales) {
      hn::StoreInterleaved2(block.scale * field<0, 8, true>(bits),
                            block.scale * field<8, 8, true>(bits), kFloats, scales + (2 * i));
    } else {
      hn::StoreInterleaved2(block.scale * field<0, 4>(bits), block.scale * field<8, 4>(bits),
                            kFloats, scales + (2 * i));
      hn::StoreInterleaved2(block.offset * field<4, 4>(bits), block.offset * field<12, 4>(bits),
                            kFloats, offsets + (2 * i));
    }
  }

  Format format_;
  quant::Planes planes_;
  Range units_;
};

void read_factors(const PackedRows& rows, Range units, const Factors& to) {
  const FactorReader reader(rows, units);
  const auto* row = rows.words.at<std::uint32_t>(0);
  auto* scales = to.scales.at<float>(0);
  auto* offsets = to.offsets.at<float>(0);
  if (reader.is_plain()) {
    for (std::int64_t i = 0; i < rows.words.rows; ++i) {
      reader.read_plain(row + (i * rows.words.row_stride), scales + (i * to.scales.row_stride));
    }
    return;
  }
  for (std::int64_t i = 0; i < rows.words.rows; ++i) {
    reader.read(row + (i * rows.words.row_stride), scales + (i * to.scales.row_stride),
                offsets + (i * to.offsets.row_stride));
  }
}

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

/// Each quad's own of a unit's factors, for the quads from `quad` on.
HWY_INLINE V per_quad(const float* factors, int groups, int quad) {
  if (groups == 1 || kLanes == 4) return hn::Set(kFloats, factors[quad * groups / kQuads]);
  return hn::ConcatLowerLower(kFloats, hn::Set(kFloats, factors[1]), hn::Set(kFloats, factors[0]));
}

template <class C>
HWY_INLINE std::array<V, 4> levels_of(const std::uint32_t* low, const std::uint32_t* high, int zero,
                                      std::int64_t unit, int quad) {
  Words codes = quads_of<C::kLow>(low, unit, quad);
  if constexpr (C::kHigh > 0) {
    codes = hn::Or(codes, hn::ShiftLeft<C::kLow>(quads_of<C::kHigh>(high, unit, quad)));
  }
  const auto bytes = hn::BitCast(kBytes, codes);
  const Words levels = hn::BitCast(
      kWords, C::kNonLinear ? hn::TableLookupBytes(hn::LoadDup128(kBytes, C::kLevels.data()), bytes)
                            : hn::Sub(bytes, hn::Set(kBytes, static_cast<std::int8_t>(zero))));
  return {field<0, 8, true>(levels), field<8, 8, true>(levels), field<16, 8, true>(levels),
          field<24, 8, true>(levels)};
}

template <class C>
void decode_row(const PackedRows& row, const Factors& factors, float* to) {
  const auto* low = row.words.at<std::uint32_t>(0);
  const std::uint32_t* high = low + quant::planes_of(row.format, row.width).high;
  const auto* scales = factors.scales.at<float>(0);
  const auto* offsets = factors.offsets.at<float>(0);
  const int groups = groups_per_unit(row.format);
  for (std::int64_t unit = 0; unit < row.width / kUnit; ++unit) {
    for (int quad = 0; quad < kQuads; quad += kLanes, to += 4 * kLanes) {
      const std::array<V, 4> levels = levels_of<C>(low, high, row.format.zero, unit, quad);
      const V scale = per_quad(scales + (unit * groups), groups, quad);
      const V offset = has_offsets(row.format) ? per_quad(offsets + (unit * groups), groups, quad)
                                               : hn::Zero(kFloats);
      hn::StoreInterleaved4(
          hn::MulAdd(levels[0], scale, offset), hn::MulAdd(levels[1], scale, offset),
          hn::MulAdd(levels[2], scale, offset), hn::MulAdd(levels[3], scale, offset), kFloats, to);
    }
  }
}

void decode(const PackedRows& rows, const Matrix& to) {
  const auto decode_one =
      with_codes(rows.format, []<class C>(C /*codes*/) { return &decode_row<C>; });
  const Range units{0, rows.width / kUnit};
  const ScratchFactors factors(rows.format, 1, units.size());
  for (std::int64_t i = 0; i < rows.words.rows; ++i) {
    const PackedRows row = rows.with_rows(Range::sized(i, 1));
    HWY_NAMESPACE::read_factors(row, units, factors);
    decode_one(row, factors, to.at<float>(i));
  }
}

}  // namespace
}  // namespace weft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu::simd {

HWY_EXPORT(read_factors);
HWY_EXPORT(decode);

namespace {

quant::Format without_codebook(quant::Format format) {
  format.codebook = quant::Codebook::None;
  return format;
}

}  // namespace

ContiguousRows::ContiguousRows(const PackedRows& rows)
    : PackedRows(rows),
      room_(words.column_stride == 1 ? 0 : words.rows * words.columns),
      levels_(format.codebook == quant::Codebook::None
                  ? 0
                  : words.rows * quant::planes_of(without_codebook(format), width).end) {
  if (words.column_stride != 1) {
    words = Matrix::of(room_.data(), words.rows, words.columns, words.columns);
    widen(rows.words, words);
  }
  if (format.codebook != quant::Codebook::None) look_up_entries();
}

void ContiguousRows::look_up_entries() {
  const quant::Codebook codebook = format.codebook;
  format = without_codebook(format);
  const quant::Planes planes = quant::planes_of(format, width);
  const Matrix blocks =
      std::exchange(words, Matrix::of(levels_.data(), words.rows, planes.end, planes.end));
  quant::Block block;
  for (std::int64_t row = 0; row < words.rows; ++row) {
    const auto* bytes = blocks.at<std::uint8_t>(row);
    for (std::int64_t i = 0; i < width / std::ssize(block.codes); ++i) {
      quant::read_codebook_block(codebook, bytes + (i * block_bytes_of(codebook)), block);
      std::memcpy(words.at(row, i * std::ssize(block.codes) / 4), block.codes.data(),
                  block.codes.size());
      std::memcpy(words.at(row, planes.groups + (4 * i)), block.scales.data(), block.scales.size());
      std::memcpy(words.at(row, planes.blocks + i), &block.factors, sizeof block.factors);
    }
  }
}

ScratchFactors::ScratchFactors(const quant::Format& format, std::int64_t rows, std::int64_t units)
    : room_(2 * rows * stride(format, units)) {
  const std::int64_t row_stride = stride(format, units);
  std::fill_n(room_.data(), (has_offsets(format) ? 2 : 1) * rows * row_stride, 0.0F);
  scales = Matrix::of(room_.data(), rows, units * groups_per_unit(format), row_stride);
  offsets = Matrix::of(&room_[rows * row_stride], rows, scales.columns, row_stride);
}

void read_factors(const PackedRows& rows, Range units, const Factors& to) {
  HWY_DYNAMIC_DISPATCH(read_factors)(rows, units, to);
}

void decode(const PackedRows& rows, const Matrix& to) { HWY_DYNAMIC_DISPATCH(decode)(rows, to); }

}  // namespace weft::cpu::simd
#endif
