#include <weft/nn.h>

namespace weft::nn {

std::optional<BlockType> Weight::block_type() const {
  return quantized_ ? std::optional(quantized_.type()) : std::nullopt;
}

Shape Weight::shape() const {
  return quantized_ ? Shape{quantized_.rows(), quantized_.width()} : dense_.shape();
}

Tensor Weight::dense() const { return quantized_ ? dequantize(quantized_) : dense_; }

Weight Weight::rows(std::int64_t begin, std::int64_t end) const {
  if (begin == 0 && end == data().size(0)) return *this;
  const Tensor part = slice(data(), 0, begin, end);
  if (!quantized_) return part;
  return QuantizedMatrix(part, quantized_.type(), quantized_.width());
}

Tensor Weight::project(const Tensor& x, const Tensor& bias) const {
  return quantized_ ? linear(x, quantized_, bias) : linear(x, transpose(dense_), bias);
}

Tensor Weight::take(const Tensor& ids) const {
  return quantized_ ? take_rows(quantized_, ids) : take_rows(dense_, ids);
}

}  // namespace weft::nn
