#include "ops/window.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/common.h"

namespace weft::ops {

std::string Window::describe() const {
  return to_string(Shape{size, stride, dilation, before, count});
}

Window fitted(Window window, std::int64_t extent, std::string_view op) {
  const std::int64_t room = extent + (2 * window.before) - window.span();
  require(extent > 0 && room >= 0, op, " cannot fit a window of ", window.span(),
          " positions into an axis of ", extent, " with a padding of ", window.before,
          "; use a larger input or more padding.");
  window.count = (room / window.stride) + 1;
  return window;
}

Tensors taps_of(const Tensor& x, int axis, const Window& window, double padding) {
  const std::int64_t before = std::max<std::int64_t>(window.before, 0);
  const std::int64_t start = before - window.before;
  const std::int64_t length = start + window.room();
  const Tensor padded =
      pad(x, axis, before, std::max<std::int64_t>(length - before - x.size(axis), 0), padding);
  Tensors taps;
  for (std::int64_t tap = 0; tap < window.size; ++tap) {
    const std::int64_t begin = start + (tap * window.dilation);
    taps.push_back(slice(padded, axis, begin, begin + ((window.count - 1) * window.stride) + 1,
                         window.stride));
  }
  return taps;
}

Phases::Phases(const Window& window, std::int64_t extent) : count(window.stride), extent(extent) {
  if (count == 1) {
    rows = {.size = window.size,
            .dilation = window.dilation,
            .before = window.span() - 1 - window.before,
            .count = extent};
    return;
  }
  // If it costs no further tap, the rows are shifted to begin with the axis, so none need be cut.
  const std::int64_t size = ceil_div(window.span(), count);
  const std::int64_t to_next_row = round_up(window.before, count) - window.before;
  if (window.span() + to_next_row <= size * count) shift = to_next_row;
  first = (window.before + shift) % count;
  rows = {.size = size,
          .before = size - 1 - ((window.before + shift) / count),
          .count = ceil_div(first + extent, count)};
}

Tensor Phases::merge(const Tensor& x, int axis) const {
  return slice(flatten(x, axis, axis + 1), axis, first, first + extent);
}

}  // namespace weft::ops
