#include <weft/types.h>

#include "base/fail.h"
#include "base/overflow.h"

namespace weft {

std::int64_t element_count(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    require(extent >= 0, "The shape ", shape, " has a negative extent.");
    const std::optional<std::int64_t> product = exact_product(count, extent);
    require(product.has_value(), "The shape ", shape, " is too large.");
    count = *product;
  }
  return count;
}

std::string_view to_string(DType dtype) {
  switch (dtype) {
    case DType::F16: return "f16";
    case DType::BF16: return "bf16";
    case DType::F32: return "f32";
    case DType::F64: return "f64";
    case DType::I32: return "i32";
    case DType::U32: return "u32";
    case DType::I64: return "i64";
    case DType::Bool: return "bool";
  }
  return "?";
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const std::int64_t extent : shape) text += concat(text.empty() ? "" : ", ", extent);
  return concat("[", text, "]");
}

}  // namespace weft
