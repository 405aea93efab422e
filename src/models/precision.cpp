#include "models/precision.h"

#include <algorithm>

#include "models/architecture.h"

namespace weft::models {

DType model_dtype(const std::vector<Encoding>& parameters) {
  const auto needs_range = [](const Encoding& encoding) {
    return std::holds_alternative<BlockType>(encoding) || encoding == Encoding(DType::BF16);
  };
  if (std::ranges::any_of(parameters, needs_range)) return DType::BF16;
  if (std::ranges::count(parameters, Encoding(DType::F16)) > 0) return DType::F16;
  return std::get<DType>(parameters.front());
}

DType model_dtype(const ModelFile& file) {
  std::vector<Encoding> parameters;
  for (const nn::ParameterSpec& spec : parameter_specs(file.config())) {
    parameters.push_back(file.encoding_of(spec));
  }
  const DType dtype = model_dtype(parameters);
  return dtype == DType::F16 && file.has_mark(marks::kDecoded) ? DType::BF16 : dtype;
}

bool is_quantised(const ModelFile& file) {
  return std::ranges::any_of(parameter_specs(file.config()), [&](const nn::ParameterSpec& spec) {
    return std::holds_alternative<BlockType>(file.encoding_of(spec));
  });
}

}  // namespace weft::models
