#pragma once

#include <string_view>

#include "formats/json.h"

namespace weft::test {

/// What the script of this name, without ".py", wrote into the JSON file beside it.
[[nodiscard]] const Json& answers(std::string_view script);

inline const Json& tiny_gpt2_answers() { return answers("tiny_gpt2"); }
inline const Json& gpt2_answers() { return answers("gpt2"); }
inline const Json& tiny_llama_answers() { return answers("tiny_llama"); }
inline const Json& smollm2_answers() { return answers("smollm2"); }
inline const Json& block_answers() { return answers("blocks"); }
inline const Json& pipeline_answers() { return answers("pipelines"); }
inline const Json& chat_answers() { return answers("chat_templates"); }

}  // namespace weft::test
