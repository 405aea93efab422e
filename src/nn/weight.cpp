#include <weft/nn.h>

#include "base/fail.h"
#include "nn/column_order.h"

namespace weft::nn {
namespace {

/// Takes the last axis as a table of runs with that many rows and columns, and transposes it.
Tensor with_runs_transposed(const Tensor& x, std::int64_t rows, std::int64_t columns,
                            std::int64_t run) {
  if (rows == 1 || columns == 1) return x;
  return reshape(transpose(reshape(x, {x.count() / x.size(-1), rows, columns, run}), 1, 2),
                 x.shape());
}

}  // namespace

Tensor to_order(const Tensor& x, const ColumnOrder& order) {
  return with_runs_transposed(x, order.groups, -1, order.run);
}

Tensor from_order(const Tensor& x, const ColumnOrder& order) {
  return with_runs_transposed(x, -1, order.groups, order.run);
}

std::optional<BlockType> Weight::block_type() const {
  return quantized_ ? std::optional(quantized_.type()) : std::nullopt;
}

Shape Weight::shape() const {
  return quantized_ ? Shape{quantized_.rows(), quantized_.width()} : dense_.shape();
}

Tensor Weight::dense() const {
  return quantized_ ? from_order(dequantize(quantized_), columns_) : dense_;
}

Weight Weight::rows(std::int64_t begin, std::int64_t end) const {
  if (begin == 0 && end == data().size(0)) return *this;
  require(0 <= begin && begin <= end && end <= data().size(0), "A weight of ", shape(),
          " has no rows from ", begin, " up to ", end, '.');
  const Tensor part = slice(data(), 0, begin, end);
  if (!quantized_) return part;
  return {QuantizedMatrix(part, quantized_.type(), quantized_.width()), columns_};
}

Tensor Weight::project(const Tensor& x, const Tensor& bias) const {
  if (!quantized_) return weft::project(x, dense_, bias);
  return weft::project(to_order(x, columns_), quantized_, bias);
}

Tensor Weight::take(const Tensor& ids) const {
  if (!quantized_) return take_rows(dense_, ids);
  return from_order(take_rows(quantized_, ids), columns_);
}

}  // namespace weft::nn
