

#include "gpu/kernels/attention_engine.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

/// A thread holds one side's rows and a total for queries, both sides' for their gradient, and two
/// totals as well for that of the keys.
int slices_of(AttentionPass pass) { return 2 + static_cast<int>(pass); }

std::vector<AttentionTiling> matrix_tilings(AttentionPass pass, int head_size,
                                            const Capabilities& device) {
  const MatrixShape shape = *tile_shape(device);
  // Sizes count the unit's own tiles.
  const auto tiling_of = [&](int rows, int part_rows, int staged, int step, bool is_lean = false) {
    return AttentionTiling{rows * shape.m, part_rows * shape.m, staged * shape.n, step * shape.n, 0,
                           is_lean};
  };
  std::vector<AttentionTiling> tilings{tiling_of(4, 1, 4, 2)};
  // A subgroup with two tiles of rows reads each streamed tile half as often, but keys have no room
  // for that.
  if (pass == AttentionPass::Forward) {
    tilings.push_back(tiling_of(8, 2, 4, 2));
    tilings.push_back(tiling_of(4, 1, 4, 4));
  }
  if (pass == AttentionPass::QueryGradient) tilings.push_back(tiling_of(8, 2, 4, 1));
  if (head_size > 64) tilings.push_back(tiling_of(4, 1, 2, 2, true));
  // The totals of such a head fill half of the registers, which leaves room for few streamed rows.
  if (head_size > 128)
    tilings = {tiling_of(4, 1, 1, 1), tiling_of(2, 1, 1, 1, true), tiling_of(4, 1, 2, 2)};
  if (device.registers < kAmpleRegisters) {
    tilings = {tiling_of(4, 1, 2, 1, true), tiling_of(8, 1, 2, 2, true),
               tiling_of(4, 1, 1, 1, true)};
  }
  std::erase_if(tilings, [&](const AttentionTiling& tiling) {
    return matrix_engine_bytes(tiling, pass, head_size, device) > device.shared_bytes ||
           tiling.threads(device) > device.threads;
  });
  return tilings;
}

/// How a team's member shares in the work: a slice of the head for each of some rows. More rows to
/// a thread save reads of shared memory, but need more exchanges.
struct Share {
  int slice, rows, step;
  int staged = 32;

  /// About how many registers that takes. A gradient uses a step's streamed slices twice.
  [[nodiscard]] int registers(AttentionPass pass) const {
    constexpr int kAddresses = 48;
    const int streamed = static_cast<int>(pass) * step * slice;
    return (rows * ((slices_of(pass) * slice) + 8)) + streamed + kAddresses;
  }
};

std::vector<AttentionTiling> register_tilings(AttentionPass pass, int head_size,
                                              const Capabilities& device) {
  std::vector<Share> shares{{16, 2, 4}, {32, 1, 4}, {8, 2, 4}};
  Share leanest = pass == AttentionPass::KeyGradient ? Share{8, 1, 2, 8} : Share{8, 1, 4};
  if (pass == AttentionPass::Forward) {
    shares = {{16, 4, 4}, {32, 2, 8}, {16, 2, 8}};
    leanest = {16, 1, 4};
  }
  shares = within_registers(shares, leanest, device,
                            [&](const Share& share) { return share.registers(pass); });
  // Without shuffles, an exchange costs more than a spill does.
  if (device.subgroup_size == 0) shares = {{32, 1, 4}};

  std::vector<AttentionTiling> tilings;
  for (const auto [slice, rows, step, staged] : shares) {
    const int team = power_of_two(ceil_div(head_size, slice), head_size > 256 ? 32 : 16);
    AttentionTiling tiling{128 / team * rows, rows, staged, step, team};
    const int room = std::min(device.shared_bytes, 16384);
    const auto bytes = [&] { return register_engine_bytes(tiling, head_size, device); };
    while (tiling.staged > step && bytes() > room / 2) tiling.staged /= 2;
    if (bytes() > room) tiling.staged = tiling.step = step / 2;
    tilings.push_back(tiling);
  }
  return tilings;
}

}  // namespace

std::string AttentionTiling::describe() const {
  return concat(team == 0 ? "matrix" : concat("team ", team), " rows ", rows, " parts ", part_rows,
                " staged ", staged, " step ", step, is_lean ? " lean" : "");
}

std::vector<AttentionTiling> attention_tilings(const Lowering& lowering, AttentionPass pass,
                                               const View& q, const View& k, const View& v) {
  const Capabilities& device = lowering.device();
  const auto head_size = static_cast<int>(q.shape[3]);
  const std::optional<MatrixShape> shape = tile_shape(device);
  const bool one_type = k.dtype == q.dtype && v.dtype == q.dtype;
  std::vector<AttentionTiling> tilings;
  const bool has_room = device.registers >= Capabilities().registers;
  const bool takes_wide_heads =
      pass == AttentionPass::Forward && device.registers >= kAmpleRegisters;
  if (has_room && is_half(q.dtype) && one_type && lowering.tile_layout() &&
      head_size % shape->n == 0 && head_size <= (takes_wide_heads ? 256 : 128)) {
    tilings = matrix_tilings(pass, head_size, device);
  }
  std::vector<AttentionTiling> others = register_tilings(pass, head_size, device);
  if (tilings.empty()) return others;
  // One tiling in registers shows whether those can compete with the matrix unit.
  tilings.push_back(others.front());
  return tilings;
}

}  // namespace weft::gpu
