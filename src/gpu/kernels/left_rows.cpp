#include "gpu/kernels/left_rows.h"

#include "gpu/kernels/work.h"

namespace weft::gpu {

LeftRows::LeftRows(Kernel& k, const Task& task, const Product& product, U32 batch)
    : product_(product),
      batch_(product.experts ? batch / (product.batch / product.a.shape[0]) : batch) {
  const Reach reach = product.experts ? Reach::Whole : Reach::OwnRows;
  if (task.prologue) {
    prologue_.emplace(k, *task.prologue, reach);
    return;
  }
  // The row that serves a pair is a matrix of its own.
  x_ = product.experts
           ? k.operand("x", product.a.reshaped({product.a.shape[0], 1, product.k}).value())[batch_]
           : k.operand("x", product.a, reach).within(product.batch_axes, batch);
  if (!task.norm) return;
  spec_ = task.norm->spec;
  gain_ = k.operand("gain", task.norm->gain);
  if (task.norm->bias.exists()) bias_ = k.operand("bias", task.norm->bias);
  const Team everyone{thread_count()};
  prefetch([&] {
    for (const U32 column : own_columns(everyone, product.k, 4)) {
      (void)gain_->load(column, 4);
      if (bias_) (void)bias_->load(column, 4);
    }
  });
  for (int row = 0; row < product.m; ++row) {
    norms_.emplace_back((*x_)[row], task.norm->spec, everyone, lanes_for(product.k));
  }
}

F32 LeftRows::load(int row, U32 column) const {
  if (prologue_) return compute(row, column);
  const F32 x = (*x_)[row].load(column, 4);
  if (!gain_) return x;
  const F32 scaled = norms_[row](x) * whole_gain(gain_->load(column, 4), spec_);
  return bias_ ? scaled + bias_->load(column, 4) : scaled;
}

F32 LeftRows::compute(int row, U32 column) const {
  const int lanes = lanes_for(product_.k);
  std::vector<F32> parts;
  for (int i = 0; i < 4; i += lanes) {
    const U32 index =
        (batch_ * product_.m + row) * product_.k + min(column + i, product_.k - lanes);
    parts.push_back(select(column + i < product_.k, F32(prologue_->value(index, lanes)), 0.0F));
  }
  return F32::of(parts);
}

}  // namespace weft::gpu
