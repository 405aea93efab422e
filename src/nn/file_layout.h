#pragma once

#include <weft/nn.h>

#include <vector>

#include "formats/safetensors.h"

namespace weft::nn {

/// The metadata by which a file tells how it holds the weights of Linears.
[[nodiscard]] Metadata layout_note(WeightLayout layout);

/// How `file`, which has all of `parameters`, holds those weights. Throws if nothing tells.
[[nodiscard]] WeightLayout layout_of(const Safetensors& file,
                                     const std::vector<Parameter>& parameters);

}  // namespace weft::nn
