#include "ops/sample.h"

#include "ops/common.h"

namespace weft {
namespace ops {

std::string Sample::describe() const { return "sample"; }

Types Sample::infer(const Types& inputs) const {
  const Shape& shape = inputs[0].shape;
  require_inputs(shape.size() == 2 && shape[1] > 0 && inputs[0].dtype == DType::F32 &&
                     inputs[1] == Type{{shape[0], 4}, DType::F32} &&
                     inputs[2] == Type{{shape[0]}, DType::U32},
                 "sample", "logits [B, V], f32 settings [B, 4] and u32 keys [B]", inputs);
  return {{{shape[0]}, DType::I32}};
}

}  // namespace ops

Tensor sample(const Tensor& logits, const Tensor& settings, const Tensor& keys) {
  const Tensor scores = is_floating(logits.dtype()) ? cast(logits, DType::F32) : logits;
  return graph::make<ops::Sample>({scores, settings, keys});
}

}  // namespace weft
