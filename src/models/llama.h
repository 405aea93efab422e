#pragma once

#include <memory>

#include "models/architecture.h"

namespace weft::models {

/// The model of "LLaMA: Open and Efficient Foundation Language Models" (Touvron et al., 2023), with
/// what Llama 3, Mistral and Qwen add to it. Its parameters are declared under the names that
/// transformers gives them. If `joined`, the matrices that share an input are held as one.
[[nodiscard]] std::unique_ptr<Architecture> llama(const ModelConfig& config,
                                                  const nn::Parameters& parameters, bool joined);

/// As `may_skip`, for this family.
[[nodiscard]] bool llama_may_skip(std::string_view tensor);

}  // namespace weft::models
