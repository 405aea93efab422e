#pragma once

#include <weft/language_model.h>

#include "models/host_tensor.h"

namespace weft::models {

/// Whether a parameter is small and so sensitive to rounding that it is never narrower than f32:
/// a vector, a bias, a router or the taps of a convolution.
[[nodiscard]] bool is_kept_exact(const nn::ParameterSpec& spec, const ModelConfig& config);

/// The type that llama.cpp's recipe of this name gives a parameter. What it does not quantise is
/// f32, and a matrix whose rows fit no block is f16.
[[nodiscard]] Encoding quantized_encoding(const nn::ParameterSpec& spec, const ModelConfig& config,
                                          Quantization quantization);

}  // namespace weft::models
