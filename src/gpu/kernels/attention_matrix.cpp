#include <algorithm>

#include "gpu/kernels/attention_engine.h"
#include "gpu/shader/tile.h"

namespace weft::gpu {
namespace {

/// A wider head leaves through shared memory in parts.
constexpr int kMostDrained = 128;

int index_of(const std::vector<int>& values, int value) {
  return static_cast<int>(std::find(values.begin(), values.end(), value) - values.begin());
}

/// A subgroup holds its own rows as left tiles. Since sum tiles and left tiles share a layout, the
/// scores become the next product's operand within each thread's registers.
class MatrixEngine final : public AttentionEngine {
 public:
  MatrixEngine(const AttentionTiling& tiling, int head_size, DType operands,
               const Lowering& lowering)
      : tiling_(tiling),
        operands_(operands),
        shape_(tiles_for(lowering.device(), operands)),
        is_scaled_(half_of(shape_) != operands),
        layout_(*lowering.tile_layout()),
        subgroup_size_(lowering.device().subgroup_size),
        head_size_(head_size),
        down_(tiling.part_rows / shape_.m),
        across_(tiling.step / shape_.n),
        deep_(head_size / shape_.n),
        first_(tile_pool(), 0, {tiling.staged, head_size / 8}),
        second_(tile_pool(), first_.end(), {tiling.staged, head_size / 8}),
        scales_{TileScale("first_scale", is_scaled_), TileScale("second_scale", is_scaled_)} {
    use_tiles(shape_);
  }

  [[nodiscard]] std::vector<U32> rows() const override {
    return coordinates(own_row() + lane_offset(&TileLayout::Offset::row), down_, shape_.m,
                       layout_.rows);
  }

  [[nodiscard]] std::vector<U32> columns() const override {
    return coordinates(lane_offset(&TileLayout::Offset::column), across_, shape_.n,
                       layout_.columns);
  }

  [[nodiscard]] F32 across_columns(Code combine, F32 value) const override {
    for (std::size_t bit = 0; bit < layout_.lane_bits.size(); ++bit) {
      if (layout_.lane_bits[bit].column != 0) value = F32(Team{2, 1 << bit}.reduce(combine, value));
    }
    return value;
  }

  [[nodiscard]] Bool leads() const override {
    return equal(lane_offset(&TileLayout::Offset::column), 0);
  }

  [[nodiscard]] Held hold(const RowSource& own) override {
    const SharedLines lines(tile_pool(), tiling_.is_lean ? held_end_ : 0,
                            {tiling_.rows, head_size_ / 8});
    held_end_ = lines.end();
    TileScale scale("held_scale", is_scaled_);
    const Stage stage = scale.applied_to(stage_rows(lines, own));
    const std::vector<Expr> part = stage.fetch(0);
    if (stage.survey) stage.survey(part);
    barrier();
    stage.commit(part, 0);
    barrier();
    Held held{.parts = {}, .unit = scale.unit()};
    if (tiling_.is_lean) held.lines = lines;
    for (int i = 0; i < down_ * deep_ && !tiling_.is_lean; ++i) {
      held.parts.push_back(own_tile(lines, i / deep_, i % deep_));
    }
    return held;
  }

  [[nodiscard]] Stage stage(int place, const RowSource& streamed) override {
    return scales_[place].applied_to(stage_rows(lines(place), streamed));
  }

  [[nodiscard]] Weights dot(const Held& held, int place, U32 first) const override {
    Weights weights(down_ * layout_.rows.size(),
                    std::vector<F32>(across_ * layout_.columns.size()));
    const F32 unit = held.unit * scales_[place].unit();
    for (int j = 0; j < across_; ++j) {
      std::vector<Var<Expr>> scores = zero_tiles(down_);
      for (int d = 0; d < deep_; ++d) {
        const Expr other =
            lines(place).tile(Element::RightTile, 0, first + j * shape_.n, d * shape_.n / 2, true);
        for (int i = 0; i < down_; ++i) {
          multiply_add(scores[i],
                       held.lines ? own_tile(*held.lines, i, d) : held.parts[(i * deep_) + d],
                       other);
        }
      }
      for (int i = 0; i < down_; ++i) {
        const Expr tile = scores[i];
        for (int e = 0; e < elements(); ++e) {
          weights[row_of(i, e)][column_of(j, e)] = tile_element(tile, e) * unit;
        }
      }
    }
    return weights;
  }

  [[nodiscard]] Totals zero_totals() const override {
    return {zero_tiles(down_ * deep_), TileScale("totals_scale", is_scaled_)};
  }

  void accumulate(Totals& totals, const Weights& unscaled, int place, U32 first) const override {
    // The weights take over the unit of the streamed rows, so that the totals have only their own.
    // A tile of bf16 gets them exactly, since a GPU's own conversion may round towards zero.
    const bool cuts = operands_ == DType::BF16 && !is_scaled_;
    Weights weights = unscaled;
    for (std::vector<F32>& row : weights) {
      for (F32& weight : row)
        weight = cuts ? cut_to_bf16(weight * kGainBeforeCut) : weight * scales_[place].unit();
    }
    totals.scale.apply_to(weights, [&](F32 factor) {
      for (Var<Expr>& total : totals.parts) scale_tile(total, factor);
    });
    for (int j = 0; j < across_; ++j) {
      std::vector<Var<Expr>> left;
      for (int i = 0; i < down_; ++i) {
        left.emplace_back("weights", zero_tile(Element::LeftTile));
        for (int e = 0; e < elements(); ++e) {
          left[i].set_lane(e, weights[row_of(i, e)][column_of(j, e)]);
        }
      }
      for (int d = 0; d < deep_; ++d) {
        const Expr other =
            lines(place).tile(Element::RightTile, 0, first + j * shape_.n, d * shape_.n / 2, false);
        for (int i = 0; i < down_; ++i) multiply_add(totals.parts[(i * deep_) + d], left[i], other);
      }
    }
  }

  void scale(Totals& totals, const std::vector<F32>& by_row) const override {
    for (int t = 0; t < down_ * deep_; ++t) {
      for (int e = 0; e < elements(); ++e) {
        totals.parts[t].set_lane(e,
                                 tile_element(totals.parts[t], e) * by_row[row_of(t / deep_, e)]);
      }
    }
  }

  void store(const Totals& totals, const RowSource& own) const override {
    barrier();
    for (int i = 0; i < down_; ++i) {
      for (int first = 0; first < head_size_; first += kMostDrained) {
        const auto tiles = totals.parts.begin() + (i * deep_) + (first / shape_.n);
        drain_tiles({tiles, tiles + (std::min(head_size_ - first, kMostDrained) / shape_.n)},
                    shape_, subgroup_size_, [&](U32 row, U32 column, F32 four) {
                      own(own_row() + i * shape_.m + row)
                          .store(column + first, four * totals.scale.unit(), Tie::Either);
                    });
      }
    }
  }

 private:
  [[nodiscard]] const SharedLines& lines(int place) const { return place == 0 ? first_ : second_; }
  [[nodiscard]] U32 own_row() const { return thread() / subgroup_size_ * tiling_.part_rows; }
  [[nodiscard]] Expr own_tile(const SharedLines& lines, int down, int deep) const {
    return lines.tile(Element::LeftTile, 0, own_row() + down * shape_.m, deep * shape_.n / 2,
                      false);
  }
  [[nodiscard]] int elements() const { return static_cast<int>(layout_.elements.size()); }

  /// Where an element of a tile stands in `Weights`.
  [[nodiscard]] std::size_t row_of(int tile, int element) const {
    return (tile * layout_.rows.size()) + index_of(layout_.rows, layout_.elements[element].row);
  }
  [[nodiscard]] std::size_t column_of(int tile, int element) const {
    return (tile * layout_.columns.size()) +
           index_of(layout_.columns, layout_.elements[element].column);
  }

  [[nodiscard]] U32 lane_offset(int TileLayout::Offset::* coordinate) const {
    U32 offset = 0;
    for (std::size_t bit = 0; bit < layout_.lane_bits.size(); ++bit) {
      offset = offset + thread() / (1 << bit) % 2 * (layout_.lane_bits[bit].*coordinate);
    }
    return offset;
  }

  [[nodiscard]] static std::vector<U32> coordinates(U32 first, int tiles, int extent,
                                                    const std::vector<int>& within) {
    std::vector<U32> result;
    for (int tile = 0; tile < tiles; ++tile) {
      for (const int offset : within) result.push_back(first + (tile * extent + offset));
    }
    return result;
  }

  [[nodiscard]] Stage stage_rows(const SharedLines& lines, const RowSource& source) const {
    return lines.stage([=, this](U32 position, U32 line, U32 vector) {
      return source(position + line).load_halves(vector * 8, operands_);
    });
  }

  static std::vector<Var<Expr>> zero_tiles(int count) {
    std::vector<Var<Expr>> tiles;
    tiles.reserve(count);
    for (int i = 0; i < count; ++i) tiles.emplace_back("total", zero_tile(Element::SumTile));
    return tiles;
  }

  AttentionTiling tiling_;
  DType operands_;
  MatrixShape shape_;
  bool is_scaled_;
  TileLayout layout_;
  int subgroup_size_, head_size_;
  int down_, across_, deep_;  ///< Tiles over a subgroup's rows, over a step, and over a head.
  SharedLines first_, second_;
  std::array<TileScale, 2> scales_;  ///< Of those two.
  int held_end_ = second_.end();     ///< Of the own rows that stay in shared memory.
};

}  // namespace

std::unique_ptr<AttentionEngine> matrix_engine(const AttentionTiling& tiling, int head_size,
                                               DType operands, const Lowering& lowering) {
  return std::make_unique<MatrixEngine>(tiling, head_size, operands, lowering);
}

int matrix_engine_bytes(const AttentionTiling& tiling, AttentionPass pass, int head_size,
                        const Capabilities& device) {
  const int held = (pass == AttentionPass::Forward ? 1 : 2) * tiling.rows;
  const int lines =
      tiling.is_lean ? (2 * tiling.staged) + held : std::max(2 * tiling.staged, tiling.rows);
  return TileScale::kSharedBytes +
         std::max(SharedLines::Size{lines, head_size / 8}.bytes(),
                  drain_bytes(std::min(head_size, kMostDrained), *tile_shape(device),
                              tiling.rows / tiling.part_rows));
}

}  // namespace weft::gpu
