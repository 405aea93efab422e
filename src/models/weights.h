#pragma once

#include <weft/language_model.h>

#include "formats/safetensors.h"

namespace weft::models {

/// The type of one parameter in a model of type `dtype`. Vectors are small and sensitive to
/// rounding, so they are never narrower than f32.
[[nodiscard]] DType held_type(const nn::ParameterSpec& spec, DType dtype);

/// F16 for a file of 16-bit weights on a GPU, else F32.
[[nodiscard]] DType default_type(const Safetensors& file, const Device& device);

/// The tensor of `file` that holds a parameter, under any name that writers give it. Throws if it
/// is missing or has another shape.
[[nodiscard]] const StoredTensor& stored_for(const nn::ParameterSpec& spec, const Safetensors& file,
                                             const ModelConfig& config);

/// Takes each parameter from `file`, by `stored_for`. The source
/// refers to `file` and `config`, so it must not be called once they are gone.
[[nodiscard]] nn::ParameterSource stored_parameters(const Safetensors& file,
                                                    const ModelConfig& config, DType dtype,
                                                    const Device& device);

/// Writes each parameter in the shape that its layer defines, however it is held. A quantised one
/// is decoded to f16.
void write_parameters(const Path& path, const nn::Parameters& parameters);

}  // namespace weft::models
