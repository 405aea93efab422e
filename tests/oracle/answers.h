#pragma once

#include "formats/json.h"

namespace weft::test {

/// What the scripts of these names wrote.
[[nodiscard]] const Json& tiny_gpt2_answers();
[[nodiscard]] const Json& gpt2_answers();
[[nodiscard]] const Json& tiny_llama_answers();
[[nodiscard]] const Json& smollm2_answers();
/// What blocks.py wrote.
[[nodiscard]] const Json& block_answers();

/// What pipelines.py wrote.
[[nodiscard]] const Json& pipeline_answers();

/// What chat_templates.py wrote.
[[nodiscard]] const Json& chat_answers();

}  // namespace weft::test
