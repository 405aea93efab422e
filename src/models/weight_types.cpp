#include "models/weight_types.h"

#include <array>
#include <optional>

#include "base/ascii.h"
#include "base/fail.h"

namespace weft::models {
namespace {

struct WeightType {
  std::string_view name;
  std::optional<DType> dtype;
  std::optional<Quantization> quantization;
};

constexpr std::array<WeightType, 9> kWeightTypes{{{"f32", DType::F32, {}},
                                                  {"f16", DType::F16, {}},
                                                  {"bf16", DType::BF16, {}},
                                                  {"q8_0", {}, Quantization::Q8_0},
                                                  {"q4_0", {}, Quantization::Q4_0},
                                                  {"q4_k_m", {}, Quantization::Q4_K_M},
                                                  {"q5_k_m", {}, Quantization::Q5_K_M},
                                                  {"q6_k", {}, Quantization::Q6_K},
                                                  {"mxfp4", {}, Quantization::MXFP4}}};

}  // namespace

std::vector<std::string> weight_type_names() {
  std::vector<std::string> names;
  names.reserve(kWeightTypes.size());
  for (const WeightType& type : kWeightTypes) names.emplace_back(type.name);
  return names;
}

ModelOptions weights_of_type(std::string_view name) {
  std::string choices;
  for (const WeightType& type : kWeightTypes) {
    if (type.name == ascii::lower(name))
      return {.dtype = type.dtype, .quantization = type.quantization};
    choices += concat(choices.empty() ? "" : ", ", type.name);
  }
  fail(ErrorKind::InvalidArgument, "There is no type \"", name, "\"; `type` takes ", choices, '.');
}

}  // namespace weft::models
