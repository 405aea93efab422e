#pragma once

#include <weft/language_model.h>

#include "formats/safetensors.h"

namespace weft::models {

/// The type of one parameter in a model of type `dtype`. Vectors are small and sensitive to
/// rounding, so they are never narrower than f32.
[[nodiscard]] DType held_type(const nn::ParameterSpec& spec, DType dtype);

/// Takes each parameter from `file`, which may name it with or without "transformer.". The source
/// refers to `file` and `config`, so it must not be called once they are gone.
[[nodiscard]] nn::ParameterSource stored_parameters(const Safetensors& file,
                                                    const ModelConfig& config, DType dtype,
                                                    const Device& device);

/// Writes each parameter in the shape that its layer defines, however it is held.
void write_parameters(const Path& path, const nn::Parameters& parameters);

}  // namespace weft::models
