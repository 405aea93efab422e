#include "gpu/kernels/patches.h"

namespace weft::gpu {
namespace {

/// A place before the axis wraps around to a huge one, which is outside too.
U32 place_of(const ops::Window& window, U32 index, U32 tap) {
  const U32 padded = index * window.stride + tap * window.dilation;
  return window.before >= 0 ? padded - window.before : padded + -window.before;
}

}  // namespace

PatchOperand::PatchOperand(Kernel& k, const Patches& patches, U32 group)
    : patches_(patches), image_(k.operand("image", patches.image).at(3, group)) {}

Operand PatchOperand::position(U32 window, U32 column) const {
  const ops::ConvolutionSpec& spec = patches_.spec;
  const auto& [down, across] = spec.windows;
  const U32 tap = column / channels();
  const U32 line = window / across.count;
  const U32 y = place_of(down, line % down.count, spec.tap_for(0, tap / across.size));
  const U32 x = place_of(across, window % across.count, spec.tap_for(1, tap % across.size));
  return image_[line / down.count][y][x].only_if(tap < spec.taps());
}

F32 PatchOperand::load(U32 window, U32 column, int lanes) const {
  return position(window, column).load(column % channels(), lanes);
}

U32 PatchOperand::load_halves(U32 k, U32 x) const {
  const U32 window = along_k() ? x : k;
  const U32 column = along_k() ? k : x;
  if (channels() % 8 == 0)
    return position(window, column).load_halves(column % channels(), dtype());
  return U32::of({pack_halves(load(window, column, 4), dtype()),
                  pack_halves(load(window, column + 4, 4), dtype())});
}

std::vector<std::vector<F32>> PatchOperand::load_patch(U32 k, int deep, U32 x) const {
  std::vector<std::vector<F32>> patch(deep, std::vector<F32>(4));
  for (int i = 0; i < (along_k() ? 4 : deep); ++i) {
    const F32 run = along_k() ? load(x + i, k, deep) : load(k + i, x, 4);
    for (int j = 0; j < run.lanes(); ++j) (along_k() ? patch[j][i] : patch[i][j]) = run[j];
  }
  return patch;
}

}  // namespace weft::gpu
