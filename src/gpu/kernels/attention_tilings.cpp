

#include "gpu/kernels/attention_engine.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

/// Sizes count the unit's own tiles.
std::vector<AttentionTiling> matrix_tilings(AttentionPass pass, const MatrixShape& shape) {
  std::vector<AttentionTiling> tilings{{4, 1, 4, 2, 0}};
  // A subgroup with two tiles of rows reads each streamed tile half as often, but keys have no room
  // for that.
  if (pass == AttentionPass::Forward) tilings.push_back({8, 2, 4, 2, 0});
  if (pass == AttentionPass::QueryGradient) tilings.push_back({8, 2, 4, 1, 0});
  tilings.push_back({4, 1, 4, 4, 0});
  tilings.push_back({8, 1, 4, 4, 0});
  tilings.push_back({8, 1, 4, 2, 0});
  for (AttentionTiling& tiling : tilings) {
    for (int* extent : {&tiling.rows, &tiling.part_rows}) *extent *= shape.m;
    for (int* extent : {&tiling.staged, &tiling.step}) *extent *= shape.n;
  }
  return tilings;
}

/// A thread keeps two (forward), three or four slices of the head for each of its rows, about 128
/// floats in all. More rows to a thread save reads of shared memory, but need more exchanges.
std::vector<AttentionTiling> register_tilings(AttentionPass pass, int head_size,
                                              const Capabilities& device) {
  struct Share {
    int slice, rows, step;
  };
  std::vector<Share> shares{{16, 2, 4}, {32, 1, 4}, {16, 1, 4}, {8, 2, 4}, {8, 1, 4}};
  if (pass == AttentionPass::Forward)
    shares = {{16, 4, 4}, {32, 2, 8}, {16, 2, 4}, {16, 2, 8}, {32, 1, 4}, {8, 4, 4}, {16, 1, 4}};
  if (device.subgroup_size == 0) shares = {{32, 1, 4}};

  std::vector<AttentionTiling> tilings;
  for (const auto [slice, rows, step] : shares) {
    const int team = power_of_two(ceil_div(head_size, slice), 16);
    AttentionTiling tiling{128 / team * rows, rows, 32, step, team};
    const int room = std::min(device.shared_bytes, 16384);
    while (tiling.staged > step && register_engine_bytes(tiling, head_size, device) > room / 2) {
      tiling.staged /= 2;
    }
    tilings.push_back(tiling);
  }
  return tilings;
}

}  // namespace

std::string AttentionTiling::describe() const {
  return concat(team == 0 ? "matrix" : concat("team ", team), " rows ", rows, " parts ", part_rows,
                " staged ", staged, " step ", step);
}

std::vector<AttentionTiling> attention_tilings(const Lowering& lowering, AttentionPass pass,
                                               const View& q, const View& k, const View& v) {
  const Capabilities& device = lowering.device();
  const auto head_size = static_cast<int>(q.shape[3]);
  const std::optional<MatrixShape> shape = tile_shape(device);
  const bool one_type = k.dtype == q.dtype && v.dtype == q.dtype;
  std::vector<AttentionTiling> tilings;
  if (is_half(q.dtype) && one_type && lowering.tile_layout() && head_size % shape->n == 0) {
    tilings = matrix_tilings(pass, *shape);
    std::erase_if(tilings, [&](const AttentionTiling& tiling) {
      return matrix_engine_bytes(tiling, head_size, device) > device.shared_bytes ||
             tiling.threads(device) > device.threads;
    });
  }
  std::ranges::copy(register_tilings(pass, head_size, device), std::back_inserter(tilings));
  return tilings;
}

}  // namespace weft::gpu
