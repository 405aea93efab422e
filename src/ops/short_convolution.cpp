#include "ops/short_convolution.h"

#include "ops/common.h"

namespace weft::ops {
namespace {

/// The sum over the taps, where `earlier(j)` is the input that tap j reads.
template <class Earlier>
Tensor convolved(const Tensor& taps, const Earlier& earlier) {
  const Tensors columns = split(transpose(taps), 0, Shape(taps.size(1), 1));
  Tensor total = earlier(0) * columns[0];
  for (std::int64_t j = 1; j < taps.size(1); ++j) total = total + earlier(j) * columns[j];
  return total;
}

}  // namespace

Types ContinuedConvolution::infer(const Types& inputs) const {
  const Type& x = inputs[0];
  const Shape& taps = inputs[1].shape;
  require_inputs(x.shape.size() == 3 && taps.size() == 2 && taps[0] == x.shape[2] && taps[1] > 1 &&
                     is_one_family({x.dtype, inputs[1].dtype}) && !is_half(x.dtype) &&
                     fits_recurrence(inputs, {taps[1] - 1, taps[0]}),
                 describe(), "x [B, T, C], taps [C, K] and states [slots, K - 1, C]", inputs);
  return {x, inputs[2]};
}

Tensors ContinuedConvolution::composite(const Tensors& inputs) const {
  const Tensor& x = inputs[0];
  const RecurrentInputs recurrent(inputs);
  const Tensor all = concatenate({cast(recurrent.initial(), x.dtype()), x}, 1);
  const Tensor last = recurrent.lengths() + arange(inputs[1].size(1) - 1, DType::I32, x.device());
  return {convolved(inputs[1], [&](std::int64_t j) { return slice(all, 1, j, j + x.size(1)); }),
          recurrent.updated(gather(all, 1, unsqueeze(last, 2)))};
}

std::optional<graph::Overwrite> ContinuedConvolution::overwrite() const {
  return graph::Overwrite{.input = 2, .output = 1};
}

Tensor short_convolution(const Tensor& x, const Tensor& taps, const Tensor& sequence_ids) {
  const std::int64_t before = taps.size(1) - 1;
  const Tensor all = pad(x, 1, before, 0);
  const Tensor ids = sequence_ids.defined() ? unsqueeze(sequence_ids, 2) : Tensor();
  const Tensor all_ids = ids.defined() ? pad(ids, 1, before, 0) : Tensor();
  return convolved(taps, [&](std::int64_t j) {
    const Tensor own = widen(slice(all, 1, j, j + x.size(1)));
    return ids.defined() ? where(equal(slice(all_ids, 1, j, j + x.size(1)), ids), own, 0) : own;
  });
}

Tensor short_convolution(const Tensor& x, const Tensor& taps, const Recurrence& recurrence) {
  return recurrence.apply(std::make_shared<ContinuedConvolution>(),
                          in_one_family({widen(x), taps}));
}

}  // namespace weft::ops
