#include "models/architecture.h"

namespace weft::models {

Tensor Pass::positions(std::int64_t tokens) const {
  const Tensor first = slice(layout.spans, 1, 0, 1);
  return tokens == 1 ? first : first + arange(tokens, DType::I32, first.device());
}

Tensor Architecture::logits(const Tensor& stream, std::int64_t classes) const {
  return linear(normalize(stream), transpose(slice(classifier(), 0, 0, classes)));
}

}  // namespace weft::models
