#pragma once

#include <weft/nn.h>

#include <vector>

#include "base/file.h"
#include "formats/safetensors.h"
#include "ops/variable_reader.h"

namespace weft::nn {

/// The type in which a parameter is saved. A quantised one is decoded to f16.
[[nodiscard]] DType saved_type(const Parameter& parameter, DType doubles_as);
/// Its elements as `dtype` and in its spec's shape, which are valid until the `reader` reads again.
[[nodiscard]] Bytes saved_bytes(const Parameter& parameter, DType dtype,
                                ops::VariableReader& reader);

/// Writes each parameter under its spec's name and in its spec's shape, however it is held. A
/// quantised one is decoded to f16, and one in f64 is written as `doubles_as`.
void write_parameters(const Path& path, const std::vector<Parameter>& parameters, DType doubles_as,
                      const Metadata& metadata = {});

}  // namespace weft::nn
