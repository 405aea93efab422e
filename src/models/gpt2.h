#pragma once

#include <memory>

#include "models/architecture.h"

namespace weft::models {

/// GPT-2, from "Language Models are Unsupervised Multitask Learners" (Radford et al., 2019). Its
/// parameters are declared under the names that transformers gives them.
[[nodiscard]] std::unique_ptr<Architecture> gpt2(const ModelConfig& config,
                                                 const nn::Parameters& parameters,
                                                 nn::WeightLayout layout);

/// As `may_skip`, for this family.
[[nodiscard]] bool gpt2_may_skip(std::string_view tensor);

}  // namespace weft::models
