#include "gpu/kernels/tile_scale.h"

#include <utility>

#include "gpu/kernels/work.h"
#include "gpu/shader/builder.h"

namespace weft::gpu {
namespace {

constexpr int kBias = 127;
/// Scaled values lie below this power of two, from where no rounding reaches f16's infinity.
constexpr int kTop = 15;

/// From this biased exponent on, both the unit and its inverse are normal floats.
constexpr int kLeastExponent = kTop + 1;

F32 with_biased_exponent(U32 exponent) { return F32::from_bits(exponent << 23); }

/// For values below 2^(`exponent` - 127).
F32 unit_for(U32 exponent) { return with_biased_exponent(exponent - kTop); }
F32 inverse_unit_for(U32 exponent) { return with_biased_exponent((2 * kBias) + kTop - exponent); }

/// Orders floats by size, given their bits after the sign. The top byte is the biased exponent plus
/// one, which wraps to zero for what is not finite.
U32 size_key(U32 unsigned_bits) { return unsigned_bits + 0x01000000U; }

int subgroup_size() { return Builder::current().device().subgroup_size; }

U32 largest_exponent_in_subgroup(U32 keys) {
  return U32(Team{subgroup_size()}.reduce(Code::Max, fold_lanes(Code::Max, keys))) >> 24;
}

/// Threads take runs of four along the contiguous axis. A team has one row if that is along the
/// rows, and else four neighbouring ones.
void scale_rows_kernel(Kernel& k, const View& matrix, const ScaledRows& scaled) {
  const std::int64_t width = matrix.shape[1];
  const bool along_rows = matrix.strides[1] == 1;
  const int rows_each = along_rows ? 1 : 4;
  const Team team = along_rows ? Team{power_of_two(width / 16, 256)} : Team{32, 8};
  const Rows rows = k.rows(matrix.shape[0], rows_each);
  const TeamItem item = launch_teams(k, {rows.begin / rows_each, rows.end / rows_each}, team, 256);
  const U32 row = item.index * rows_each;
  const Operand from = k.operand("matrix", matrix, Reach::OwnRows);
  const Operand to = k.operand("halves", scaled.halves, Reach::OwnRows).only_if(item.live);
  const Operand units = k.operand("units", scaled.units, Reach::OwnRows).only_if(item.live);
  const auto for_each_run = [&](const std::function<void(F32, const Operand&, U32)>& body) {
    spread(team, width, 4 / rows_each, [&](U32 column) {
      if (along_rows) return body(from[row].load(column, 4), to[row], column);
      body(from.at(1, column).load(row, 4), to.at(1, column), row);
    });
  };

  Var<U32> keys("keys", U32::zeros(4));
  for_each_run([&](F32 run, const Operand&, U32) {
    keys = max(keys.get(), size_key(U32::from_bits(run) << 1));
  });
  const U32 own = along_rows ? U32(fold_lanes(Code::Max, keys.get())) : keys.get();
  const U32 exponent = max(U32(team.reduce(Code::Max, own)) >> 24, kLeastExponent);
  for_each_run([&](F32 run, const Operand& line, U32 index) {
    line.store(index, run * inverse_unit_for(exponent));
  });
  units.only_if(equal(team.member(), 0)).store(row, unit_for(exponent));
}

}  // namespace

ScaledRows scale_rows(Lowering& lowering, const View& matrix) {
  const std::int64_t rows = matrix.shape[0];
  const std::int64_t width = matrix.shape[1];
  const ScaledRows scaled{matrix.strides[1] == 1
                              ? lowering.scratch(DType::F16, {rows, width})
                              : lowering.scratch(DType::F16, {width, rows}).transposed(0, 1),
                          lowering.scratch(DType::F32, {rows})};
  lowering.add(concat("scale rows ", matrix.shape), 0,
               [&](Kernel& k) { scale_rows_kernel(k, matrix, scaled); });
  return scaled;
}

TileScale::TileScale(std::string name, bool is_needed) : name_(std::move(name)) {
  if (is_needed) exponent_.emplace(name_, U32(kLeastExponent));
}

F32 TileScale::unit() const { return exponent_ ? unit_for(exponent_->get()) : F32(1.0F); }

F32 TileScale::cover(U32 exponent, const Shrink& shrink) {
  const U32 before = exponent_->get();
  const U32 after = max(before, exponent);
  *exponent_ = after;
  if (shrink) {
    when(before < after, [&] { shrink(with_biased_exponent(kBias - min(after - before, kBias))); });
  }
  return inverse_unit_for(after);
}

Stage TileScale::applied_to(const Stage& stage, const Shrink& shrink) {
  if (!exponent_) return stage;
  const int subgroups = thread_count() / subgroup_size();
  const Shared exponents(name_, {Element::U32, 1}, subgroups);

  const auto survey = [=](const std::vector<Expr>& part) {
    U32 keys = U32::zeros(4);
    for (const Expr words : part) {
      keys = max(keys, max(size_key(U32(words) << 1), size_key(U32(words) << 17)));
    }
    const U32 exponent = largest_exponent_in_subgroup(keys);
    when(equal(thread() % subgroup_size(), 0),
         [&] { exponents.store(thread() / subgroup_size(), exponent); });
  };
  const auto commit = [=, this](std::vector<Expr> part, U32 buffer) {
    U32 exponent = 0;
    for (int i = 0; i < subgroups; ++i) exponent = max(exponent, U32(exponents.load(i)));
    const F32 inverse = cover(exponent, shrink);
    for (Expr& words : part) {
      std::vector<U32> scaled(words.lanes());
      for (int i = 0; i < words.lanes(); ++i) {
        scaled[i] = pack_small_halves(unpack_halves(U32(words)[i], DType::BF16) * inverse);
      }
      words = U32::of(scaled);
    }
    stage.commit(part, buffer);
  };
  return {stage.fetch, commit, survey};
}

void TileScale::apply_to(std::vector<std::vector<F32>>& values, const Shrink& shrink) {
  if (!exponent_) return;
  U32 key = 0;
  for (const std::vector<F32>& row : values) {
    for (const F32 value : row) key = max(key, size_key(U32::from_bits(value) << 1));
  }
  const F32 inverse = cover(largest_exponent_in_subgroup(key), shrink);
  for (std::vector<F32>& row : values) {
    for (F32& value : row) value = value * inverse;
  }
}

}  // namespace weft::gpu
