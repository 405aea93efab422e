#pragma once

#include <weft/nn.h>

#include <vector>

#include "base/file.h"
#include "formats/safetensors.h"

namespace weft::nn {

/// Writes each parameter under its spec's name and in its spec's shape, however it is held. A
/// quantised one is decoded to f16, and one in f64 is written as `doubles_as`.
void write_parameters(const Path& path, const std::vector<Parameter>& parameters, DType doubles_as,
                      const Metadata& metadata = {});

}  // namespace weft::nn
