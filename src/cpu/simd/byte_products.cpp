#include "cpu/simd/byte_products.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <tuple>

// These kernels also gain from VNNI, which the other ones have no use for.
#define WEFT_WITH_VNNI
#include "base/simd_targets.h"
#include "quant/layouts.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/byte_products.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/tile.h"

// A block of 128 bits takes one unit, and each of its four lanes two of the unit's quads. A step is
// four such vectors. Transposing them leaves each unit's sum in a lane of its own, so that scales
// are applied once for a whole vector of units.

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::simd::HWY_NAMESPACE {
namespace {

using quant::Format;
using quant::kUnit;
using Word = std::uint32_t;

constexpr hn::CappedTag<float, 8> kFloats;
constexpr hn::RebindToSigned<decltype(kFloats)> kIntegers;
constexpr hn::RebindToUnsigned<decltype(kFloats)> kWords;
constexpr hn::Repartition<std::int16_t, decltype(kFloats)> kShorts;
constexpr hn::Repartition<std::int8_t, decltype(kFloats)> kSignedBytes;
constexpr hn::Repartition<std::uint8_t, decltype(kFloats)> kBytes;
using Floats = hn::Vec<decltype(kFloats)>;
using Integers = hn::Vec<decltype(kIntegers)>;
using Words = hn::Vec<decltype(kWords)>;

constexpr int kStepUnits = hn::MaxLanes(kFloats);
constexpr int kVectorUnits = kStepUnits / 4;
/// The levels of a non-linear format are raised by this, so that all codes are unsigned.
constexpr int kNonLinearZero = 128;
/// A level of x is 256 · its second byte + its first.
constexpr int kPlanes = 2;

/// What x has for one step.
struct Step {
  /// By vector, by the byte of the level, and then by which of a lane's two quads it is.
  Word levels[4][kPlanes][2][kStepUnits];
  float scales[kStepUnits];
  std::int32_t sums[2][kStepUnits];  ///< Of the levels of each half of a unit.
};

template <class Value>
HWY_INLINE Words per_lane(const Value& value) {
  std::array<Word, kStepUnits> values{};
  WEFT_UNROLLED for (int i = 0; i < kStepUnits; ++i) values[i] = value(i);
  return hn::LoadU(kWords, values.data());
}

/// Rounds a unit into its place in a step. Its scale is not finite unless all values are.
void round_unit(const float* x, int unit, Step& step) {
  // Magnitudes are ordered as their bits are, with a NaN above all. The least keeps the scale
  // normal.
  auto peaks = hn::Set(kIntegers, std::bit_cast<std::int32_t>(0x1p-110F));
  WEFT_UNROLLED for (int i = 0; i < kUnit; i += kStepUnits) {
    peaks = hn::Max(peaks, hn::BitCast(kIntegers, hn::Abs(hn::LoadU(kFloats, x + i))));
  }
  const Floats peak = hn::BitCast(kFloats, hn::MaxOfLanes(kIntegers, peaks));
  const Floats inverse = hn::Set(kFloats, kLargestLevel) / peak;
  step.scales[unit] = hn::GetLane(peak) * (1 / kLargestLevel);

  constexpr hn::Rebind<std::int8_t, decltype(kFloats)> kNarrow;
  std::int8_t bytes[kPlanes][kUnit];
  for (int half = 0; half < 2; ++half) {
    Integers sum = hn::Zero(kIntegers);
    WEFT_UNROLLED for (int i = half * kUnit / 2; i < (half + 1) * kUnit / 2; i += kStepUnits) {
      const Integers levels = hn::NearestInt(hn::LoadU(kFloats, x + i) * inverse);
      const Integers upper = hn::ShiftRight<8>(levels + hn::Set(kIntegers, 128));
      hn::StoreU(hn::DemoteTo(kNarrow, levels - hn::ShiftLeft<8>(upper)), kNarrow, bytes[0] + i);
      hn::StoreU(hn::DemoteTo(kNarrow, upper), kNarrow, bytes[1] + i);
      sum += levels;
    }
    step.sums[half][unit] = hn::ReduceSum(kIntegers, sum);
  }
  for (int plane = 0; plane < kPlanes; ++plane) {
    WEFT_UNROLLED for (int quad = 0; quad < kUnit / 4; ++quad) {
      std::memcpy(&step.levels[unit / kVectorUnits][plane][quad % 2]
                              [(unit % kVectorUnits * 4) + (quad / 2)],
                  bytes[plane] + (4 * quad), 4);
    }
  }
}

/// The bits that one vector of a step has in a plane, with each lane's first quad lowest.
template <int Bits>
HWY_INLINE Words plane_bits(const Word* step, int vector) {
  if constexpr (Bits == 4) return hn::LoadU(kWords, step + (vector * kStepUnits));
  const int first = vector * kVectorUnits * Bits;
  const Words picks = per_lane(
      [&](int lane) { return 0x03020100U + (0x04040404U * ((first % 4) + (lane * Bits / 4))); });
  return hn::TableLookupBytes(hn::LoadDup128(kWords, step + (first / 4 * 4)), picks) >>
         per_lane([](int lane) { return lane * 2 * Bits % 8; });
}

/// The codes of each lane's first or second quad, a byte each.
template <Format F, int Which>
HWY_INLINE auto codes_of(Words low, Words high) {
  const auto mask = [](int bits, int place) HWY_ATTR {
    return hn::Set(kWords, 0x01010101U * (((1U << bits) - 1) << place));
  };
  Words codes = hn::ShiftRight<Which * F.low_bits>(low) & mask(F.low_bits, 0);
  if constexpr (F.high_bits > 0) {
    codes |=
        hn::ShiftLeft<F.low_bits - (Which * F.high_bits)>(high) & mask(F.high_bits, F.low_bits);
  }
  if constexpr (F.non_linear) {
    const Words levels = hn::BitCast(kWords, hn::LoadDup128(kSignedBytes, quant::kLevels.data()));
    codes = hn::TableLookupBytes(levels ^ hn::Set(kWords, 0x01010101U * kNonLinearZero), codes);
  }
  return hn::BitCast(kBytes, codes);
}

/// In each lane, the sum of the products of its two quads.
template <Format F>
HWY_INLINE Integers lane_sums(const Word* low_plane, const Word* high_plane, const Step& x,
                              int vector) {
  const Words low = plane_bits<F.low_bits>(low_plane, vector);
  Words high = low;
  if constexpr (F.high_bits > 0) high = plane_bits<F.high_bits>(high_plane, vector);
  const auto first = codes_of<F, 0>(low, high);
  const auto second = codes_of<F, 1>(low, high);
  Integers sum = hn::Zero(kIntegers);
  WEFT_UNROLLED for (int plane = kPlanes - 1; plane >= 0; --plane) {
    const auto levels = [&](int which) HWY_ATTR {
      return hn::BitCast(kSignedBytes, hn::LoadU(kWords, x.levels[vector][plane][which]));
    };
    if constexpr (HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3_DL && !F.non_linear) {
      // Four products of a code of six bits fit 16 bits.
      const auto pairs = hn::SatWidenMulPairwiseAdd(kShorts, first, levels(0)) +
                         hn::SatWidenMulPairwiseAdd(kShorts, second, levels(1));
      sum += hn::WidenMulPairwiseAdd(kIntegers, pairs, hn::Set(kShorts, plane == 0 ? 1 : 256));
    } else {
      sum = hn::SumOfMulQuadAccumulate(kIntegers, first, levels(0), hn::ShiftLeft<8>(sum));
      sum = hn::SumOfMulQuadAccumulate(kIntegers, second, levels(1), sum);
    }
  }
  return sum;
}

/// From the lanes' sums of four vectors, those of the first and of the second half of each unit.
HWY_INLINE std::array<Integers, 2> half_sums(Integers a, Integers b, Integers c, Integers d) {
  constexpr hn::Repartition<std::int64_t, decltype(kFloats)> kPairs;
  const auto joined = [&](Integers ab, Integers cd) HWY_ATTR {
    const auto first = hn::BitCast(kPairs, ab);
    const auto second = hn::BitCast(kPairs, cd);
    return hn::BitCast(kIntegers, hn::InterleaveLower(kPairs, first, second)) +
           hn::BitCast(kIntegers, hn::InterleaveUpper(kPairs, first, second));
  };
  return {joined(hn::InterleaveLower(kIntegers, a, b), hn::InterleaveLower(kIntegers, c, d)),
          joined(hn::InterleaveUpper(kIntegers, a, b), hn::InterleaveUpper(kIntegers, c, d))};
}

/// `half_sums` leaves unit u in lane u / blocks of block u % blocks. This puts it into lane u.
HWY_INLINE Integers in_order(Integers sums) {
  const Words places = per_lane([](int u) { return (u % kVectorUnits * 4) + (u / kVectorUnits); });
  return hn::TableLookupLanes(sums, hn::IndicesFromVec(kIntegers, places));
}

HWY_INLINE Floats halves_in(Words words) {
  constexpr hn::Rebind<std::uint16_t, decltype(kFloats)> kBits;
  constexpr hn::Rebind<hwy::float16_t, decltype(kFloats)> kHalves;
  return hn::PromoteTo(kFloats, hn::BitCast(kHalves, hn::TruncateTo(kBits, words)));
}

/// The scale (0) or the offset (1) of the block of each unit from `unit` on.
template <Format F>
HWY_INLINE Floats block_factors(const Word* plane, std::int64_t unit, int which) {
  constexpr hn::Rebind<std::uint16_t, decltype(kFloats)> kBits;
  constexpr hn::Rebind<hwy::float16_t, decltype(kFloats)> kHalves;
  constexpr int kEach = has_offsets(F) ? 2 : 1;
  const auto* halves =
      reinterpret_cast<const std::uint16_t*>(plane) + (unit / F.block_units * kEach);
  if constexpr (F.block_units > 1) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, halves + which, sizeof bits);
    return hn::PromoteTo(kFloats, hn::BitCast(kHalves, hn::Set(kBits, bits)));
  } else if constexpr (kEach == 1) {
    return hn::PromoteTo(kFloats, hn::BitCast(kHalves, hn::LoadU(kBits, halves)));
  } else {
    return halves_in(hn::ShiftRightSame(hn::LoadU(kWords, plane + unit), 16 * which));
  }
}

/// Each unit's product with x, over the scale of x.
template <Format F>
HWY_INLINE Floats scaled_sums(const std::array<Integers, 2>& sums, const Step& x,
                              const Word* groups_plane, const Word* blocks_plane,
                              std::int64_t unit) {
  using Groups = Format::Groups;
  constexpr int kGroups = groups_per_unit(F);
  constexpr int kZero = F.non_linear ? kNonLinearZero : F.zero;
  constexpr hn::Rebind<std::uint16_t, decltype(kFloats)> kBits;
  Integers fields = hn::Zero(kIntegers);
  if constexpr (F.groups != Groups::None) {
    fields = hn::PromoteTo(
        kIntegers, hn::LoadU(kBits, reinterpret_cast<const std::uint16_t*>(groups_plane) + unit));
  }
  const auto field = [&](int first, int bits) HWY_ATTR {
    if constexpr (F.groups == Groups::TwoScales) {
      return hn::ConvertTo(kFloats, hn::ShiftRight<24>(hn::ShiftLeftSame(fields, 24 - first)));
    }
    return hn::ConvertTo(kFloats,
                         hn::ShiftRightSame(fields, first) & hn::Set(kIntegers, (1 << bits) - 1));
  };
  constexpr int kFieldBits = F.groups == Groups::Nibbles ? 4 : 8;

  Floats scaled = hn::Zero(kFloats);
  Floats offset = hn::Zero(kFloats);
  WEFT_UNROLLED for (int group = 0; group < kGroups; ++group) {
    Integers levels = hn::LoadU(kIntegers, x.sums[group]);
    if constexpr (kGroups == 1) levels += hn::LoadU(kIntegers, x.sums[1]);
    const Integers sum = in_order(kGroups == 1 ? sums[0] + sums[1] : sums[group]) -
                         hn::ShiftLeft<kZero == 0 ? 0 : std::countr_zero(unsigned{kZero})>(
                             kZero == 0 ? hn::Zero(kIntegers) : levels);
    Floats own = hn::ConvertTo(kFloats, sum);
    Floats own_offset = hn::ConvertTo(kFloats, levels);
    if constexpr (F.groups != Groups::None) {
      own *= field(8 * group, kFieldBits);
      own_offset *= field((8 * group) + kFieldBits, kFieldBits);
    }
    scaled = group == 0 ? own : scaled + own;
    offset = group == 0 ? own_offset : offset + own_offset;
  }
  scaled *= block_factors<F>(blocks_plane, unit, 0);
  if constexpr (!has_offsets(F)) return scaled;
  return hn::MulAdd(offset, block_factors<F>(blocks_plane, unit, 1), scaled);
}

/// A core reads memory faster in several streams than in one, so it takes rows that lie far apart.
template <Format F>
HWY_NOINLINE void multiply_rows(const Step* x, const PackedRows& weights, float* y) {
  constexpr int kStreams = 2;
  constexpr int kLineWords = 16;
  constexpr int kAheadWords = 1024;
  constexpr int kStepLines = ceil_div(kStepUnits * (F.low_bits + F.high_bits + 1), kLineWords);
  const std::int64_t steps = weights.width / kUnit / kStepUnits;
  const quant::Planes planes = quant::planes_of(F, weights.width);
  const std::int64_t each = ceil_div<std::int64_t>(weights.words.rows, kStreams);
  for (std::int64_t first = 0; first < each; ++first) {
    const auto row_of = [&](int stream) {
      return std::min(first + (stream * each), weights.words.rows - 1);
    };
    Floats totals[kStreams];
    const Word* rows[kStreams];
    WEFT_UNROLLED for (int i = 0; i < kStreams; ++i) {
      totals[i] = hn::Zero(kFloats);
      rows[i] = weights.words.at<Word>(row_of(i));
    }
    for (std::int64_t step = 0; step < steps; ++step) {
      const std::int64_t unit = step * kStepUnits;
      const Step& own = x[step];
      WEFT_UNROLLED for (int i = 0; i < kStreams; ++i) {
        const Word* row = rows[i];
        // The planes of a row are several short streams, which the processor does not foresee.
        WEFT_UNROLLED for (int line = 0; line < kStepLines; ++line) {
          hwy::Prefetch(row + kAheadWords + (((step * kStepLines) + line) * kLineWords));
        }
        const Word* low = row + (unit * F.low_bits);
        const Word* high = row + planes.high + (unit * F.high_bits);
        const std::array<Integers, 2> sums =
            half_sums(lane_sums<F>(low, high, own, 0), lane_sums<F>(low, high, own, 1),
                      lane_sums<F>(low, high, own, 2), lane_sums<F>(low, high, own, 3));
        totals[i] =
            hn::MulAdd(scaled_sums<F>(sums, own, row + planes.groups, row + planes.blocks, unit),
                       hn::LoadU(kFloats, own.scales), totals[i]);
      }
    }
    WEFT_UNROLLED for (int i = 0; i < kStreams; ++i) y[row_of(i)] =
        hn::ReduceSum(kFloats, totals[i]);
  }
}

template <std::size_t Type = 0>
void multiply_in_format(const Step* x, const PackedRows& weights, float* y) {
  constexpr Format kFormat = std::get<Type>(quant::layouts::kAll).info.format;
  if constexpr (kFormat.low_bits < 8) {
    if (weights.format == kFormat) return multiply_rows<kFormat>(x, weights, y);
  }
  if constexpr (Type + 1 < std::tuple_size_v<decltype(quant::layouts::kAll)>) {
    multiply_in_format<Type + 1>(x, weights, y);
  }
}

void multiply_in_bytes(const float* x, const PackedRows& weights, float* y) {
  const std::int64_t units = weights.width / kUnit;
  const ScratchArray<Step> steps(units / kStepUnits);
  for (std::int64_t unit = 0; unit < units; ++unit) {
    round_unit(x + (unit * kUnit), static_cast<int>(unit % kStepUnits), steps[unit / kStepUnits]);
  }
  multiply_in_format(steps.data(), weights, y);
}

}  // namespace
}  // namespace weft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu::simd {

HWY_EXPORT(multiply_in_bytes);

bool multiplies_in_bytes(const PackedRows& weights) {
  constexpr int kWidestStep = 8 * quant::kUnit;
  return weights.format.low_bits < 8 && weights.width % kWidestStep == 0;
}

void multiply_in_bytes(const float* x, const PackedRows& weights, float* y) {
  HWY_DYNAMIC_DISPATCH(multiply_in_bytes)(x, weights, y);
}

}  // namespace weft::cpu::simd
#endif
