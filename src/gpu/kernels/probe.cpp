#include "gpu/kernels/probe.h"

#include <algorithm>

#include "gpu/kernels/lowering.h"

namespace weft::gpu {

void probe_arithmetic(Kernel& k, const View& found_view) {
  (void)k.launch(1, kProbeThreads);
  const Operand found = k.operand("found", found_view);

  U32 strays = 0;
  for (int mask = 1; mask < k.device().subgroup_size; mask *= 2) {
    strays = strays | (U32(emit(Code::ShuffleXor, {}, {thread()}, mask)) ^ thread() ^ mask);
  }
  const int lanes = k.device().subgroup_size;
  if (lanes > 1 && !k.device().subgroups_may_be_wider) {
    strays = strays | (U32(Team{lanes}.reduce(Code::Add, U32(opaque(U32(1))))) ^ lanes);
  }
  found[0].store(thread(), F32::from(equal(strays, 0)));

  // From 1, whose bits are 0x3C00, halves are 2⁻¹⁰ apart. This lies 3/4 of the way to the next.
  const F32 between = 1.0F + (F32::from(thread()) + 0.75F) * 0x1p-10F;
  const U32 nearest = thread() + 0x3C01U;
  const U32 packed = pack_small_halves(F32::of({between, -between}));
  found[1].store(thread(), F32::from(equal(packed, nearest | ((nearest | 0x8000U) << 16))));

  // Below 0x400, a half's bits count steps of 2⁻²⁴.
  const U32 steps = thread() + 1;
  const F32 unpacked = lane_sum(unpack_halves(steps | (steps << 16)));
  found[2].store(thread(), F32::from(equal(unpacked, F32::from(steps) * 0x1p-23F)));
}

Capabilities confirmed(Capabilities device, const std::vector<float>& found) {
  const auto holds = [&](int row) {
    const auto first = found.begin() + (row * kProbeThreads);
    return std::count(first, first + kProbeThreads, 1.0F) == kProbeThreads;
  };
  if (!holds(0)) device.subgroup_size = 0;
  if (!holds(1)) device.truncates_halves = true;
  if (!holds(2)) device.flushes_halves = true;
  return device;
}

}  // namespace weft::gpu
