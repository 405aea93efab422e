#pragma once

// The tiny models of tiny_llama.py, by their names there.

#include "oracle/tiny_gpt2.h"

namespace weft::test {

[[nodiscard]] ModelConfig llama_config(std::string_view name);
/// The tensors that transformers would save for `config`, filled by the formula.
[[nodiscard]] std::vector<Weight> llama_weights(const ModelConfig& config);
[[nodiscard]] LanguageModel tiny_llama(const ModelConfig& config, const Device& device,
                                       const ModelOptions& options = {});

/// The 300 tokens whose logits were stored.
[[nodiscard]] Ids llama_text();
/// The model's logits [3, 31] at the places where they were stored: 0, 7 and 299.
[[nodiscard]] Tensor stored_places(const LanguageModel& model);
/// What transformers has there.
[[nodiscard]] std::vector<double> llama_logits(std::string_view name);

}  // namespace weft::test
