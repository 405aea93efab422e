#include "gpu/kernels/rounding.h"

#include <bit>

#include "gpu/kernels/packed.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

/// Floats of this size lie 1 apart. Adding it rounds to a whole number, which is then in the lowest
/// bits as a two's complement.
constexpr float kRounder = 0x1.8p23F;

/// The largest magnitude in a team's vectors. Magnitudes are ordered as their bits are, with a NaN
/// above all. The bounds keep a scale and its inverse normal, which no GPU flushes.
struct Peak {
  Peak(const std::vector<F32>& quads, Team team) {
    U32 bits = std::bit_cast<std::uint32_t>(0x1p-110F);
    for (const F32 quad : quads) bits = max(bits, U32::from_bits(quad) & 0x7FFFFFFFU);
    size = F32::from_bits(team.reduce(Code::Max, fold_lanes(Code::Max, bits)));
  }

  [[nodiscard]] F32 scale(float top) const { return size * (1 / top); }
  [[nodiscard]] F32 inverse(float top) const { return top / size; }

  F32 size;
};

/// One byte of each lane, in a word.
U32 gather_bytes(U32 lanes, int byte) {
  U32 word = 0;
  for (int i = 0; i < 4; ++i) {
    const int up = 8 * (i - byte);
    const U32 moved = up >= 0 ? lanes[i] << up : lanes[i] >> -up;
    word = i == 0 ? moved & 0xFFU : word | (moved & (0xFFU << (8 * i)));
  }
  return word;
}

std::int64_t group_count(std::int64_t width, const Rounding& rounding) {
  return ceil_div<std::int64_t>(width, rounding.group);
}

View scratch_rows(Lowering& lowering, std::int64_t rows, std::int64_t width,
                  const Rounding& rounding) {
  const int group_words = (rounding.group / rounding.levels_per_word()) + rounding.factors();
  return lowering.scratch(
      DType::U32, {rows, round_up<std::int64_t>(group_count(width, rounding) * group_words, 8)});
}

/// A team to a group, with eight floats to a thread. Where a row is not contiguous, neighbouring
/// teams take neighbouring rows.
void round_rows_kernel(Kernel& k, const View& matrix, const View& words, const Rounding& rounding) {
  constexpr int kRun = 8;
  const Team team{rounding.group / kRun};
  const std::int64_t groups = group_count(matrix.shape[1], rounding);
  const Rows rows = k.rows(matrix.shape[0]);
  const TeamItem item = launch_teams(k, {0, rows.count() * groups}, team, 256);
  const bool along_rows = matrix.strides[1] == 1;
  const U32 row = (along_rows ? item.index / groups : item.index % rows.count()) + rows.begin;
  const U32 group = along_rows ? item.index % groups : item.index / rows.count();
  const Operand from = k.operand("matrix", matrix, Reach::OwnRows)[row];
  const RoundedRows to(k.operand("rounded", words, Reach::OwnRows).only_if(item.live), rounding,
                       matrix.shape[1]);
  to.store(row, group, from.load_run(group * rounding.group + team.member() * kRun, kRun), team);
}

/// A workgroup turns a tile of 32 rows over in shared memory: a thread decodes a unit of a row, and
/// then rounds a column. Each unit is rotated by its thread's number, to spread it over the banks.
void round_columns_kernel(Kernel& k, const ops::Packing& packing, const View& packed,
                          const View& words) {
  constexpr int kSide = quant::kUnit;
  constexpr int kUnits = 4;
  constexpr int kThreads = kUnits * kSide;
  const Rows rows = k.rows(packed.shape[0], kSide);
  const std::int64_t across = ceil_div<std::int64_t>(packing.width, kThreads);
  const U32 tile = k.launch(ceil_div<std::int64_t>(rows.count(), kSide) * across, kThreads);
  const U32 group = tile / across + rows.begin / kSide;
  const Operand row =
      k.operand("packed", packed, Reach::OwnRows)[group * kSide + thread() / kUnits];
  const RoundedRows to(k.operand("rounded", words), {}, packed.shape[0]);

  const Shared weights("weights", {Element::F32, 1}, kThreads * kSide);
  const auto place = [](U32 unit, U32 index) { return unit * kSide + (unit + index) % kSide; };
  const PackedUnit unit(
      packing.format, PackedUnit::fetch(packing, row, tile % across * kUnits + thread() % kUnits));
  for (int i = 0; i < kSide; ++i) weights.store(place(thread(), i), unit.weights(i / 4)[i % 4]);
  barrier();

  std::vector<F32> quads;
  for (int first = 0; first < kSide; first += 4) {
    std::vector<F32> four;
    for (int i = first; i < first + 4; ++i) {
      four.emplace_back(weights.load(place(thread() / kSide + i * kUnits, thread() % kSide)));
    }
    quads.push_back(F32::of(four));
  }
  to.store(tile % across * kThreads + thread(), group, quads);
}

}  // namespace

ByteGroup::ByteGroup(const std::vector<F32>& quads, Team team) {
  constexpr float kTop = 127;
  const Peak peak(quads, team);
  scale = peak.scale(kTop);
  for (const F32 quad : quads) {
    words.push_back(gather_bytes(U32::from_bits(quad * peak.inverse(kTop) + kRounder), 0));
  }
}

// With 128 added, the upper byte is the nearest multiple of 256, and the lower one is 128 too
// large.
TwoByteGroup::TwoByteGroup(const std::vector<F32>& quads, Team team) {
  constexpr float kTop = 127 * 256;
  const Peak peak(quads, team);
  scale = peak.scale(kTop);
  for (const F32 quad : quads) {
    const U32 levels = U32::from_bits(quad * peak.inverse(kTop) + (kRounder + 128));
    upper.push_back(gather_bytes(levels, 1));
    lower.push_back(gather_bytes(levels, 0) ^ 0x80808080U);
  }
}

I32 TwoByteGroup::sum() const { return sum_of_bytes(upper) * 256 + sum_of_bytes(lower); }

I32 sum_of_bytes(const std::vector<U32>& words) {
  I32 sum = 0;
  for (const U32 word : words) sum = dot_bytes(word, 0x01010101U) + sum;
  return sum;
}

F32 byte_values(U32 word) {
  const U32 raised = word ^ 0x80808080U;
  const U32 bytes = U32::of({raised, raised >> 8, raised >> 16, raised >> 24}) & 0xFFU;
  return F32::from_bits(bytes | std::bit_cast<std::uint32_t>(kRounder)) - (kRounder + 128);
}

RoundedRows::RoundedRows(Operand words, const Rounding& rounding, std::int64_t width)
    : words_(std::move(words)), rounding_(rounding), groups_(group_count(width, rounding)) {}

U32 RoundedRows::levels(U32 row, U32 column) const {
  const Operand own = words_[row].only_if(column < groups_ * rounding_.group);
  return U32(own.load_any(column / rounding_.levels_per_word(), 4));
}

F32 RoundedRows::factors(U32 row, U32 group) const {
  const std::int64_t first = groups_ * rounding_.group / rounding_.levels_per_word();
  const Operand own = words_[row].only_if(group < groups_);
  return F32::from_bits(own.load_any(group * rounding_.factors() + first, rounding_.factors()));
}

void RoundedRows::store(U32 row, U32 group, const std::vector<F32>& quads, Team team) const {
  std::vector<U32> words;
  std::vector<F32> factors;
  if (rounding_.is_bytes) {
    const ByteGroup bytes(quads, team);
    words = bytes.words;
    factors = {bytes.scale};
    if (rounding_.has_sums)
      factors.push_back(bytes.scale * F32::from(team.reduce(Code::Add, sum_of_bytes(words))));
  } else {
    const Peak peak(quads, team);
    for (const F32 quad : quads) {
      const U32 two = pack_small_halves(quad * peak.inverse(1));
      words.insert(words.end(), {two[0], two[1]});
    }
    factors = {peak.scale(1)};
  }
  const Operand own = words_[row];
  const auto count = static_cast<int>(words.size());
  const int lanes = std::min(count, 4);
  for (int i = 0; i < count; i += lanes) {
    own.store((group * team.size + team.member()) * count + i,
              U32::of({words.begin() + i, words.begin() + i + lanes}));
  }
  own.only_if(equal(team.member(), 0))
      .store(group * rounding_.factors() + groups_ * team.size * count,
             U32::from_bits(F32::of(factors)));
}

View round_rows(Lowering& lowering, const View& matrix, const Rounding& rounding) {
  const View words = scratch_rows(lowering, matrix.shape[0], matrix.shape[1], rounding);
  lowering.add(concat("round rows ", matrix.shape), 0,
               [&](Kernel& k) { round_rows_kernel(k, matrix, words, rounding); });
  return words;
}

View round_columns(Lowering& lowering, const ops::Packing& packing, const View& rows) {
  const View words = scratch_rows(lowering, packing.width, rows.shape[0], {});
  lowering.add(concat("round columns ", Shape{rows.shape[0], packing.width}, " ", packing.name), 0,
               [&](Kernel& k) { round_columns_kernel(k, packing, rows, words); });
  return words;
}

}  // namespace weft::gpu
