#include "gpu/kernels/attention_engine.h"

namespace weft::gpu {
namespace {

/// Vectors of four that each member of a team has of a head, which is padded with zeros.
int vectors_per_member(const AttentionTiling& tiling, int head_size) {
  return ceil_div(head_size, 4 * tiling.team);
}

/// A team shares a few own rows, each member with a slice of the head. A streamed vector is read
/// once for all those rows, every member learns the whole dot products, and so the weights never
/// pass through shared memory.
class RegisterEngine final : public AttentionEngine {
 public:
  RegisterEngine(const AttentionTiling& tiling, int head_size)
      : tiling_(tiling),
        team_{tiling.team},
        vectors_(vectors_per_member(tiling, head_size)),
        streamed_("streamed", {Element::F32, 4}, 2 * tiling.staged * per_row()) {}

  [[nodiscard]] std::vector<U32> rows() const override {
    std::vector<U32> rows(tiling_.part_rows);
    for (int i = 0; i < tiling_.part_rows; ++i) {
      rows[i] = thread() / team_.size * tiling_.part_rows + i;
    }
    return rows;
  }

  [[nodiscard]] std::vector<U32> columns() const override {
    std::vector<U32> columns(tiling_.step);
    for (int j = 0; j < tiling_.step; ++j) columns[j] = j;
    return columns;
  }

  [[nodiscard]] F32 across_columns(Code /*combine*/, F32 value) const override { return value; }
  [[nodiscard]] Bool leads() const override { return equal(team_.member(), 0); }

  [[nodiscard]] Held hold(const RowSource& own) override {
    Held held;
    for (const U32 row : rows()) {
      for (int v = 0; v < vectors_; ++v)
        held.parts.push_back(own(row).load_run(own_vector(v) * 4, 4)[0]);
    }
    return held;
  }

  [[nodiscard]] Stage stage(int place, const RowSource& streamed) override {
    const int pieces = tiling_.staged * per_row();
    const auto fetch = [=, this](U32 position) {
      std::vector<Expr> part;
      deal(pieces, true, [&](int, U32 piece) {
        part.push_back(
            streamed(position + piece / per_row()).load_run(piece % per_row() * 4, 4)[0]);
      });
      return part;
    };
    const auto commit = [=, this](const std::vector<Expr>& part, U32) {
      deal(pieces, false,
           [&](int round, U32 piece) { streamed_.store(piece + place * pieces, part[round]); });
    };
    return {fetch, commit};
  }

  [[nodiscard]] Weights dot(const Held& held, int place, U32 first) const override {
    std::vector<F32> partial(tiling_.part_rows * tiling_.step);
    for (int j = 0; j < tiling_.step; ++j) {
      for (int v = 0; v < vectors_; ++v) {
        const F32 other = load(place, first + j, v);
        for (int i = 0; i < tiling_.part_rows; ++i) {
          F32& sum = partial[(i * tiling_.step) + j];
          for (int lane = 0; lane < 4; ++lane) {
            const F32 product = F32(held.parts[(i * vectors_) + v])[lane] * other[lane];
            sum = v + lane == 0 ? product : sum + product;
          }
        }
      }
    }
    const std::vector<F32> sums = team_.sums(partial);
    Weights weights;
    for (auto row = sums.begin(); row != sums.end(); row += tiling_.step) {
      weights.emplace_back(row, row + tiling_.step);
    }
    return weights;
  }

  [[nodiscard]] Totals zero_totals() const override {
    Totals totals;
    for (int i = 0; i < tiling_.part_rows * vectors_; ++i)
      totals.parts.emplace_back("total", F32::zeros(4));
    return totals;
  }

  void accumulate(Totals& totals, const Weights& weights, int place, U32 first) const override {
    for (int j = 0; j < tiling_.step; ++j) {
      for (int v = 0; v < vectors_; ++v) {
        const F32 other = load(place, first + j, v);
        for (int i = 0; i < tiling_.part_rows; ++i) {
          Var<Expr>& total = totals.parts[(i * vectors_) + v];
          total = F32(total.get()) + weights[i][j] * other;
        }
      }
    }
  }

  void scale(Totals& totals, const std::vector<F32>& by_row) const override {
    for (std::size_t i = 0; i < totals.parts.size(); ++i) {
      totals.parts[i] = F32(totals.parts[i].get()) * by_row[i / vectors_];
    }
  }

  void store(const Totals& totals, const RowSource& own) const override {
    const std::vector<U32> own_rows = rows();
    for (int i = 0; i < static_cast<int>(totals.parts.size()); ++i) {
      own(own_rows[i / vectors_]).store(own_vector(i % vectors_) * 4, totals.parts[i].get());
    }
  }

 private:
  [[nodiscard]] int per_row() const { return vectors_ * team_.size; }
  [[nodiscard]] U32 own_vector(int v) const { return team_.member() + v * team_.size; }
  [[nodiscard]] F32 load(int place, U32 row, int v) const {
    return F32(streamed_.load((row + place * tiling_.staged) * per_row() + own_vector(v)));
  }

  AttentionTiling tiling_;
  Team team_;
  int vectors_;
  Shared streamed_;
};

}  // namespace

std::unique_ptr<AttentionEngine> register_engine(const AttentionTiling& tiling, int head_size) {
  return std::make_unique<RegisterEngine>(tiling, head_size);
}

int register_engine_bytes(const AttentionTiling& tiling, int head_size,
                          const Capabilities& device) {
  const int exchange = tiling.team > device.subgroup_size ? 16 * tiling.threads(device) : 0;
  return (2 * tiling.staged * vectors_per_member(tiling, head_size) * tiling.team * 16) + exchange;
}

}  // namespace weft::gpu
