#include "cpu/simd/byte_products.h"

#include <algorithm>
#include <atomic>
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

#include "cpu/simd/dot.h"
#include "cpu/simd/tile.h"
#include "cpu/simd/units.h"

// A step takes as many units as a vector has lanes, and transposes their words so that each unit
// has a lane of its own. Sums then never cross lanes, and scales are applied to whole vectors.

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::simd::HWY_NAMESPACE {
namespace {

using narrow::Floats, narrow::Integers, narrow::Words;
using narrow::kFloats, narrow::kIntegers, narrow::kShorts, narrow::kWords;
using quant::Format;
using quant::kUnit;
using Word = std::uint32_t;

constexpr hn::Repartition<std::int8_t, decltype(kFloats)> kSignedBytes;
constexpr hn::Repartition<std::uint8_t, decltype(kFloats)> kBytes;
constexpr hn::Rebind<std::uint16_t, decltype(kFloats)> kBits;

constexpr int kStepUnits = narrow::kLanes;
constexpr int kUnitQuads = kUnit / 4;
/// A level of x is 256 · its second byte + its first.
constexpr int kPlanes = 2;

/// What x has for one step.
struct Step {
  Word levels[kUnitQuads][kPlanes][kStepUnits];
  float scales[kStepUnits];
  std::int32_t sums[2][kStepUnits];  ///< Of the levels of each half of a unit.
};

/// Rounds a unit into its place in a step. Its scale is not finite unless all values are.
void round_unit(const float* x, int unit, Step& step) {
  const narrow::UnitLevels rounded(x);
  step.scales[unit] = rounded.scale();

  constexpr hn::Rebind<std::int8_t, decltype(kFloats)> kNarrow;
  std::int8_t bytes[kPlanes][kUnit];
  for (int half = 0; half < 2; ++half) {
    Integers sum = hn::Zero(kIntegers);
    WEFT_UNROLLED for (int i = half * kUnit / 2; i < (half + 1) * kUnit / 2; i += kStepUnits) {
      const Integers levels = rounded.from(i);
      const Integers upper = hn::ShiftRight<8>(levels + hn::Set(kIntegers, 128));
      hn::StoreU(hn::DemoteTo(kNarrow, levels - hn::ShiftLeft<8>(upper)), kNarrow, bytes[0] + i);
      hn::StoreU(hn::DemoteTo(kNarrow, upper), kNarrow, bytes[1] + i);
      sum += levels;
    }
    step.sums[half][unit] = hn::ReduceSum(kIntegers, sum);
  }
  for (int plane = 0; plane < kPlanes; ++plane) {
    WEFT_UNROLLED for (int quad = 0; quad < kUnitQuads; ++quad) {
      std::memcpy(&step.levels[quad][plane][unit], bytes[plane] + (4 * quad), 4);
    }
  }
}

/// A step's part of a plane of weights, with a lane for each unit.
template <int Bits>
class Plane {
 public:
  HWY_INLINE explicit Plane(const Word* step) {
    if constexpr (Bits == 1) words_[0] = hn::LoadU(kWords, step);
    if constexpr (Bits == 2) hn::LoadInterleaved2(kWords, step, words_[0], words_[1]);
    if constexpr (Bits == 4) {
      hn::LoadInterleaved4(kWords, step, words_[0], words_[1], words_[2], words_[3]);
    }
  }

  /// A quad's bits, a byte for each value, from bit `place` up.
  [[nodiscard]] HWY_INLINE Words quad(int index, int place) const {
    const Words word = words_[index * Bits / 8];
    const int up = place - (index * Bits % 8);
    return (up > 0 ? hn::ShiftLeftSame(word, up) : hn::ShiftRightSame(word, -up)) &
           hn::Set(kWords, 0x01010101U * (((1U << Bits) - 1) << place));
  }

 private:
  Words words_[std::max(Bits, 1)]{};
};

/// What a code exceeds its level by. x86 multiplies unsigned codes. ARM's dot products take signed
/// ones, which the levels of a non-linear format are already, and linear codes are below 128.
template <Format F, bool Dots>
constexpr int kZeroOf = Dots && F.spacing != quant::Spacing::Linear ? 0 : zero_of(F);

/// The sum of each unit's products in the quads of one group.
template <Format F, bool Dots>
HWY_INLINE Integers group_sums(const Plane<F.low_bits>& low, const Plane<F.high_bits>& high,
                               const Step& x, int group) {
  constexpr bool kIsLinear = F.spacing == quant::Spacing::Linear;
  const auto codes_of = [&](int quad) HWY_ATTR {
    Words codes = low.quad(quad, 0);
    if constexpr (F.high_bits > 0) codes |= high.quad(quad, F.low_bits);
    if constexpr (!kIsLinear) {
      static constexpr std::array kLevels = quant::levels_table(F.spacing);
      const Words table = hn::BitCast(kWords, hn::LoadDup128(kSignedBytes, kLevels.data()));
      codes = hn::TableLookupBytes(table ^ hn::Set(kWords, 0x01010101U * kZeroOf<F, Dots>), codes);
    }
    return hn::BitCast(kBytes, codes);
  };
  const auto levels_of = [&](int quad, int plane) HWY_ATTR {
    return hn::BitCast(kSignedBytes, hn::LoadU(kWords, x.levels[quad][plane]));
  };
  constexpr int kQuads = kUnitQuads / groups_per_unit(F);
  const int first = group * kQuads;

  if constexpr (HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3_DL && kIsLinear) {
    // Without VNNI, a quad adds two products to a sum of 16 bits, which is widened before it fills.
    constexpr int kRun = std::min(kQuads, 128 >> (F.low_bits + F.high_bits));
    Integers sum = hn::Zero(kIntegers);
    WEFT_UNROLLED for (int run = first; run < first + kQuads; run += kRun) {
      auto lower = hn::Zero(kShorts);
      auto upper = hn::Zero(kShorts);
      WEFT_UNROLLED for (int quad = run; quad < run + kRun; ++quad) {
        const auto codes = codes_of(quad);
        lower += hn::SatWidenMulPairwiseAdd(kShorts, codes, levels_of(quad, 0));
        upper += hn::SatWidenMulPairwiseAdd(kShorts, codes, levels_of(quad, 1));
      }
      sum += hn::WidenMulPairwiseAdd(kIntegers, lower, hn::Set(kShorts, 1)) +
             hn::WidenMulPairwiseAdd(kIntegers, upper, hn::Set(kShorts, 256));
    }
    return sum;
  } else {
    Integers lower = hn::Zero(kIntegers);
    Integers upper = hn::Zero(kIntegers);
    WEFT_UNROLLED for (int quad = first; quad < first + kQuads; ++quad) {
      const auto codes = codes_of(quad);
      if constexpr (Dots) {
        add_quad_dots(lower, hn::BitCast(kSignedBytes, codes), levels_of(quad, 0));
        add_quad_dots(upper, hn::BitCast(kSignedBytes, codes), levels_of(quad, 1));
      } else {
        lower = hn::SumOfMulQuadAccumulate(kIntegers, codes, levels_of(quad, 0), lower);
        upper = hn::SumOfMulQuadAccumulate(kIntegers, codes, levels_of(quad, 1), upper);
      }
    }
    return lower + hn::ShiftLeft<8>(upper);
  }
}

HWY_INLINE Floats widened(hn::Vec<decltype(kBits)> halves) {
  return hn::PromoteTo(kFloats,
                       hn::BitCast(hn::Rebind<hwy::float16_t, decltype(kFloats)>(), halves));
}

/// The scale (0) or the offset (1) of the block of each unit from `unit` on.
template <Format F>
HWY_INLINE Floats block_factors(const Word* plane, std::int64_t unit, int which) {
  constexpr int kEach = has_offsets(F) ? 2 : 1;
  const auto* halves =
      reinterpret_cast<const std::uint16_t*>(plane) + (unit / F.block_units * kEach);
  if constexpr (F.blocks == Format::Blocks::Exponent) {
    const hn::Rebind<std::uint8_t, decltype(kFloats)> bytes;
    const Words exponents = hn::PromoteTo(
        kWords, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(plane) + unit));
    return hn::BitCast(kFloats, hn::ShiftLeft<23>(exponents)) * hn::Set(kFloats, 0.5F);
  } else if constexpr (F.block_units > 1) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, halves + which, sizeof bits);
    return widened(hn::Set(kBits, bits));
  } else if constexpr (kEach == 1) {
    return widened(hn::LoadU(kBits, halves));
  } else {
    return widened(
        hn::TruncateTo(kBits, hn::ShiftRightSame(hn::LoadU(kWords, plane + unit), 16 * which)));
  }
}

/// Each unit's product with x, over the scale of x.
template <Format F, bool Dots>
HWY_INLINE Floats scaled_sums(const Word* row, const quant::Planes& planes, std::int64_t unit,
                              const Step& x) {
  using Groups = Format::Groups;
  constexpr int kGroups = groups_per_unit(F);
  constexpr int kZero = kZeroOf<F, Dots>;
  const Plane<F.low_bits> low(row + (unit * F.low_bits));
  const Plane<F.high_bits> high(row + planes.high + (unit * F.high_bits));
  const Word* groups_plane = row + planes.groups;
  const Word* blocks_plane = row + planes.blocks;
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
    Integers sum = group_sums<F, Dots>(low, high, x, group);
    if constexpr (kZero != 0) sum -= hn::ShiftLeft<std::countr_zero(unsigned{kZero})>(levels);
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
template <Format F, bool Dots>
HWY_NOINLINE void multiply_rows(const Step* x, const PackedRows& weights, float* y) {
  constexpr int kStreams = 3;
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
        // The streams would share x in half of NEON's registers, which these formats cannot spare.
        // The fence is no instruction; it only makes the compiler load x again.
        if constexpr (HWY_ARCH_ARM && (F.high_bits > 0 || F.groups != Format::Groups::None)) {
          std::atomic_signal_fence(std::memory_order_seq_cst);
        }
        // The planes of a row are several short streams, which the processor does not foresee.
        WEFT_UNROLLED for (int line = 0; line < kStepLines; ++line) {
          hwy::Prefetch(row + kAheadWords + (((step * kStepLines) + line) * kLineWords));
        }
        totals[i] = hn::MulAdd(scaled_sums<F, Dots>(row, planes, unit, own),
                               hn::LoadU(kFloats, own.scales), totals[i]);
      }
    }
    WEFT_UNROLLED for (int i = 0; i < kStreams; ++i) y[row_of(i)] =
        hn::ReduceSum(kFloats, totals[i]);
  }
}

template <bool Dots, std::size_t Type = 0>
void multiply_in_format(const Step* x, const PackedRows& weights, float* y) {
  constexpr Format kFormat = std::get<Type>(quant::layouts::kAll).info.format;
  if constexpr (kFormat.low_bits < 8) {
    if (weights.format == kFormat) return multiply_rows<kFormat, Dots>(x, weights, y);
  }
  if constexpr (Type + 1 < std::tuple_size_v<decltype(quant::layouts::kAll)>) {
    multiply_in_format<Dots, Type + 1>(x, weights, y);
  }
}

void multiply_in_bytes(const float* x, const PackedRows& weights, float* y) {
  const std::int64_t units = weights.width / kUnit;
  const ScratchArray<Step> steps(units / kStepUnits);
  for (std::int64_t unit = 0; unit < units; ++unit) {
    round_unit(x + (unit * kUnit), static_cast<int>(unit % kStepUnits), steps[unit / kStepUnits]);
  }
  with_dots([&](auto dots) HWY_ATTR { multiply_in_format<dots.value>(steps.data(), weights, y); });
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
