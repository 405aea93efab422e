#pragma once

// The families. A new one is a file in this folder, and its two lines here.

#include <array>

#include "models/family.h"

namespace weft::models {

void add_gpt2(Families& all);
void add_llama(Families& all);
void add_qwen3_moe(Families& all);
void add_qwen3_5(Families& all);
void add_gemma3(Families& all);
void add_gemma4(Families& all);
void add_gpt_oss(Families& all);
void add_granite(Families& all);
void add_phi3(Families& all);
void add_smollm3(Families& all);
void add_ministral3(Families& all);
void add_lfm2(Families& all);
void add_bert(Families& all);

/// Where several have one name in GGUF, the first reads the file.
inline constexpr std::array kFamilyFiles{
    add_gpt2,    add_llama, add_qwen3_moe, add_qwen3_5,    add_gemma3, add_gemma4, add_gpt_oss,
    add_granite, add_phi3,  add_smollm3,   add_ministral3, add_lfm2,   add_bert};

}  // namespace weft::models
