#include "ops/channels.h"

#include <algorithm>
#include <numeric>

#include "ops/common.h"

namespace weft::ops {
namespace {

std::vector<int> order_for(int rank, MoveChannels::To to) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + 1, to == MoveChannels::To::Last ? axes.begin() + 2 : axes.end() - 1,
              axes.end());
  return axes;
}

}  // namespace

MoveChannels::MoveChannels(int rank, To to) : Permute(order_for(rank, to)), to(to) {}

std::string MoveChannels::describe() const {
  return to == To::Last ? "channels_last" : "channels_first";
}

Tensors MoveChannels::gradient(const Tensors& /*inputs*/, const Tensors& /*outputs*/,
                               const Tensors& cotangents) const {
  return {(to == To::Last ? channels_first : channels_last)(cotangents[0])};
}

Tensor channels_last(const Tensor& x) {
  return graph::make<MoveChannels>({x}, x.rank(), MoveChannels::To::Last);
}

Tensor channels_first(const Tensor& x) {
  return graph::make<MoveChannels>({x}, x.rank(), MoveChannels::To::First);
}

void require_positions(const Tensor& x, int axes, std::string_view op) {
  require_inputs(is_floating(x.dtype()) && x.rank() == 2 + axes, op,
                 axes == 1 ? "floats [N, C, L]" : "floats [N, C, H, W]", {graph::type_of(x)});
}

Shape per_axis(Extents extents, int axes, std::int64_t least, std::string_view setting,
               std::string_view op) {
  require(axes == 2 || extents.height == extents.width, op, " takes one number as the ", setting,
          " of a signal, not two.");
  Shape numbers{extents.height, extents.width};
  numbers.resize(axes);
  for (const std::int64_t number : numbers) {
    require(number >= least && number <= INT32_MAX, op, " cannot take the ", setting, ' ', number,
            "; it must be from ", least, " to 2^31 - 1.");
  }
  return numbers;
}

}  // namespace weft::ops
