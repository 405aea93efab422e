#pragma once

#include "formats/json.h"

namespace weft::test {

/// What tiny_gpt2.py and gpt2.py wrote.
[[nodiscard]] const Json& tiny_gpt2_answers();
[[nodiscard]] const Json& gpt2_answers();
/// What blocks.py wrote.
[[nodiscard]] const Json& block_answers();

/// What pipelines.py wrote.
[[nodiscard]] const Json& pipeline_answers();

}  // namespace weft::test
