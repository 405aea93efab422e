#include "ops/reduce.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "cpu/formula.h"
#include "cpu/kernels/kernels.h"

namespace weft::cpu {
namespace {

using ops::Reduction;

/// Combines blocks of values, lane by lane.
class Accumulator {
 public:
  Accumulator(Reduction reduction, DType dtype)
      : value_bytes_(value_bytes(dtype)), scratch_(3 * kBlock * value_bytes_) {
    const bool is_sum = reduction == Reduction::Sum;
    const bool is_max = reduction == Reduction::Max;
    using ops::Scalar;
    combine_ = simd::find_map(is_sum   ? Scalar::Add
                              : is_max ? Scalar::Maximum
                                       : Scalar::Minimum,
                              dtype, dtype);
    fill(dtype, is_sum ? 0 : is_max ? -HUGE_VAL : HUGE_VAL, neutral(), kBlock);
  }

  /// Starts anew with at least `count` lanes.
  void reset(std::int64_t count) {
    width_ =
        static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(round_up(count, simd::kMapGroup)));
    std::memcpy(lanes(), neutral(), width_ * value_bytes_);
  }

  void add(const void* values, std::int64_t count) {
    if (count % simd::kMapGroup != 0) {
      std::memcpy(padded(), neutral(), round_up(count, simd::kMapGroup) * value_bytes_);
      values = std::memcpy(padded(), values, count * value_bytes_);
    }
    combine_(lanes(), values, nullptr, lanes(), count);
  }

  /// Combines all lanes into the first, pair by pair.
  void fold() {
    for (width_ /= 2; width_ > 0; width_ /= 2) add(lanes() + width_ * value_bytes_, width_);
  }

  /// Combines `rows` rows of `width` lanes into the first.
  void fold_rows(std::int64_t rows, std::int64_t width) {
    for (std::int64_t row = 1; row < rows; ++row)
      add(lanes() + (row * width * value_bytes_), width);
  }

  [[nodiscard]] std::byte* lanes() const { return scratch_.data(); }

 private:
  [[nodiscard]] std::byte* neutral() const { return lanes() + kBlock * value_bytes_; }
  [[nodiscard]] std::byte* padded() const { return neutral() + kBlock * value_bytes_; }

  std::int64_t value_bytes_;
  Scratch scratch_;
  simd::Map combine_ = nullptr;
  std::int64_t width_ = 0;
};

/// Reduces [outer, length, inner]. A long axis is cut into segments, whose results are reduced in
/// turn: that gives threads work when there are few outputs, and keeps rounding errors small.
class Reduce {
 public:
  explicit Reduce(const Binding& binding)
      : reduction_(binding.op<ops::Reduce>().reduction),
        input_(*binding.task.prologue, binding.memory),
        output_(binding.output(0)),
        dtype_(binding.task.inputs[0].dtype),
        outer_(binding.task.inputs[0].shape[0]),
        length_(binding.task.inputs[0].shape[1]),
        inner_(binding.task.inputs[0].shape[2]) {}

  void operator()(ThreadPool& pool) const {
    if (reduction_ != Reduction::ArgMax) return combine(pool);
    switch (dtype_) {
      case DType::F64: return find_largest<double>(pool);
      case DType::I32: return find_largest<std::int32_t>(pool);
      case DType::U32: return find_largest<std::uint32_t>(pool);
      case DType::I64: return find_largest<std::int64_t>(pool);
      default: return find_largest<float>(pool);
    }
  }

 private:
  /// What one accumulator covers.
  struct Piece {
    std::int64_t outer = 0;
    std::int64_t segment = 0;
    Range steps;
    Range columns;
  };

  /// Calls `body(evaluator, accumulator, piece)` for all pieces of `segment_length` steps.
  template <class Body>
  void for_each_piece(ThreadPool& pool, std::int64_t segment_length, const Body& body) const {
    const std::int64_t segments = ceil_div(length_, segment_length);
    const std::int64_t blocks = ceil_div(inner_, kBlock);
    const std::int64_t work = std::min(length_, segment_length) * std::min(inner_, kBlock);
    parallel_parts(pool, outer_ * segments * blocks, rows_per_grain(work), [&](Range pieces) {
      Formula::Evaluator evaluator(input_);
      Accumulator accumulator(reduction_, dtype_);
      for (std::int64_t i = pieces.begin; i < pieces.end; ++i) {
        const std::int64_t segment = i / blocks % segments;
        body(evaluator, accumulator,
             Piece{i / blocks / segments, segment, Range{0, length_}.part(segment, segment_length),
                   Range{0, inner_}.part(i % blocks, kBlock)});
      }
    });
  }

  /// The elements of a piece's columns in row `row` of a matrix that is `inner` wide.
  [[nodiscard]] Range cells(std::int64_t row, const Piece& piece) const {
    return Range::sized(row * inner_ + piece.columns.begin, piece.columns.size());
  }

  /// Leaves a piece's results in the first lanes. `values(range)` gives up to a block of the input,
  /// which has `length` steps.
  template <class Values>
  void accumulate(const Piece& piece, std::int64_t length, const Values& values,
                  Accumulator& accumulator) const {
    const Range rows = Range::sized(piece.outer * length + piece.steps.begin, piece.steps.size());
    if (inner_ == 1) {
      accumulator.reset(std::min(rows.size(), kBlock));
      rows.for_each_part(kBlock, [&](Range part) { accumulator.add(values(part), part.size()); });
      accumulator.fold();
      return;
    }
    // Narrow rows go several to a block, each with lanes of its own.
    const std::int64_t width = piece.columns.size();
    const std::int64_t together = std::clamp<std::int64_t>(kBlock / inner_, 1, rows.size());
    accumulator.reset(together * width);
    rows.for_each_part(together, [&](Range part) {
      const std::int64_t count = part.size() * width;
      accumulator.add(values(Range::sized(cells(part.begin, piece).begin, count)), count);
    });
    accumulator.fold_rows(together, width);
  }

  void combine(ThreadPool& pool) const {
    const std::int64_t segment_length =
        inner_ == 1 ? 4 * kGrain : 256 * std::max<std::int64_t>(kBlock / inner_, 1);
    const std::int64_t segments = ceil_div(length_, segment_length);
    const std::int64_t bytes = value_bytes(dtype_);
    const Scratch partials(segments == 1 ? 0 : outer_ * segments * inner_ * bytes);
    const auto partial = [&](Range range) { return partials.data() + range.begin * bytes; };

    for_each_piece(pool, segment_length, [&](auto& evaluator, auto& accumulator, Piece piece) {
      accumulate(
          piece, length_, [&](Range range) { return evaluator.run_block(range); }, accumulator);
      const Range results = cells(piece.outer * segments + piece.segment, piece);
      if (segments == 1) return output_.write(results, accumulator.lanes());
      std::memcpy(partial(results), accumulator.lanes(), results.size() * bytes);
    });
    if (segments == 1) return;

    for_each_piece(pool, length_, [&](auto& /*evaluator*/, auto& accumulator, Piece piece) {
      piece.steps = {0, segments};
      accumulate(piece, segments, partial, accumulator);
      output_.write(cells(piece.outer, piece), accumulator.lanes());
    });
  }

  template <class T>
  void find_largest(ThreadPool& pool) const {
    for_each_piece(pool, length_, [&](auto& evaluator, auto& /*accumulator*/, const Piece& piece) {
      const std::int64_t width = piece.columns.size();
      const ScratchArray<T> best(width);
      const ScratchArray<std::int32_t> indices(width);
      piece.steps.for_each_part(inner_ == 1 ? kBlock : 1, [&](Range steps) {
        const std::int64_t first = cells(piece.outer * length_ + steps.begin, piece).begin;
        const auto* value =
            static_cast<const T*>(evaluator.run_block(Range::sized(first, steps.size() * width)));
        for (std::int64_t step = steps.begin; step < steps.end; ++step) {
          for (std::int64_t column = 0; column < width; ++column, ++value) {
            // The first NaN wins.
            if (step > 0 && (*value <= best[column] || std::isnan(best[column]))) continue;
            best[column] = *value;
            indices[column] = static_cast<std::int32_t>(step);
          }
        }
      });
      output_.write(cells(piece.outer, piece), indices.data());
    });
  }

  Reduction reduction_;
  Formula input_;
  Array output_;
  DType dtype_;
  std::int64_t outer_;
  std::int64_t length_;
  std::int64_t inner_;
};

}  // namespace

Job bind_reduce(const Binding& binding) { return Reduce(binding); }

}  // namespace weft::cpu
