#include "ops/recurrent.h"

#include "ops/common.h"
#include "ops/rows.h"
#include "ops/view.h"

namespace weft::ops {

Tensor Recurrence::apply(std::shared_ptr<const graph::Op> op, Tensors inputs) const {
  inputs.insert(inputs.end(), {states.value(), spans, slots});
  const Tensors outputs = graph::apply(std::move(op), std::move(inputs));
  states.assign(outputs[1]);
  return identity(outputs[0]);
}

bool fits_recurrence(const Types& inputs, const Shape& state) {
  const std::int64_t batch = inputs[0].shape[0];
  const auto own = inputs.end() - Recurrence::kInputs;
  const Shape& states = own[0].shape;
  return own[0].dtype == DType::F32 && !states.empty() && states[0] > 0 &&
         Shape(states.begin() + 1, states.end()) == state &&
         own[1] == Type{{batch, 2}, DType::I32} && own[2] == Type{{batch}, DType::I32};
}

RecurrentInputs::RecurrentInputs(const Tensors& inputs)
    : states_(inputs.end()[-3]), spans_(inputs.end()[-2]), slots_(inputs.back()) {}

Tensor RecurrentInputs::lengths() const { return slice(spans_, 1, 1, 2); }

Tensor RecurrentInputs::initial() const {
  Shape shape = states_.shape();
  shape[0] = slots_.count();
  const Tensor continues = select(spans_, 1, 0) > 0;
  return reshape(take_rows(flatten(states_, 1), where(continues, slots_, -1)), shape);
}

Tensor RecurrentInputs::updated(const Tensor& last) const {
  const Tensor slots = where(flatten(lengths()) > 0, slots_, -1);
  return reshape(with_rows(flatten(states_, 1), slots, flatten(last, 1)), states_.shape());
}

}  // namespace weft::ops
