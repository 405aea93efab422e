#pragma once

#include <cstdint>
#include <vector>

#include "train/plan.h"

namespace weft::train {

/// The tokens whose rows a new adapter trains by default: the special ones that its examples teach,
/// since a model that never wrote one cannot learn to from its blocks alone.
///
/// llama.cpp cannot run such an adapter apart from a base whose head is tied. So for those, this
/// loads the base into the plan, and leaves out the tokens that it writes already.
[[nodiscard]] std::vector<std::int32_t> tokens_to_teach(Plan& plan, const Device& device);

}  // namespace weft::train
