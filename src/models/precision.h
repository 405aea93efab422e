#pragma once

// Which half a model computes in. f16 has more digits, but only a model that is stored in it is
// known to stay within its range: others have activations beyond 65,504, or far below 2⁻¹⁴.

#include <vector>

#include "models/model_file.h"

namespace weft::models {

/// `LanguageModel::dtype` for parameters that are held so.
[[nodiscard]] DType model_dtype(const std::vector<Encoding>& parameters);
/// That of a model that is held as its file has it.
[[nodiscard]] DType model_dtype(const ModelFile& file);
[[nodiscard]] bool is_quantised(const ModelFile& file);

/// `precision` as a model of this `dtype` takes it.
[[nodiscard]] constexpr Precision precision_for(DType dtype, Precision precision) {
  return precision == Precision::Mixed && dtype == DType::BF16 ? Precision::MixedBf16 : precision;
}

}  // namespace weft::models
