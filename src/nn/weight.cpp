#include <weft/nn.h>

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

std::optional<BlockType> Weight::block_type() const {
  return quantized_ ? std::optional(quantized_.type()) : std::nullopt;
}

Shape Weight::shape() const {
  return quantized_ ? Shape{quantized_.rows(), quantized_.width()} : dense_.shape();
}

Tensor Weight::dense() const {
  return quantized_
             ? with_runs_transposed(dequantize(quantized_), -1, columns_.groups, columns_.run)
             : dense_;
}

Weight Weight::rows(std::int64_t begin, std::int64_t end) const {
  if (begin == 0 && end == data().size(0)) return *this;
  const Tensor part = slice(data(), 0, begin, end);
  if (!quantized_) return part;
  return {QuantizedMatrix(part, quantized_.type(), quantized_.width()), columns_};
}

Tensor Weight::project(const Tensor& x, const Tensor& bias) const {
  if (!quantized_) return linear(x, transpose(dense_), bias);
  return linear(with_runs_transposed(x, columns_.groups, -1, columns_.run), quantized_, bias);
}

Tensor Weight::take(const Tensor& ids) const {
  if (!quantized_) return take_rows(dense_, ids);
  return with_runs_transposed(take_rows(quantized_, ids), -1, columns_.groups, columns_.run);
}

}  // namespace weft::nn
