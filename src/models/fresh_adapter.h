#pragma once

// A new adapter of a language model, before any training.

#include <weft/language_model.h>

#include <cstdint>

namespace weft::models {

/// `lora` with its default targets, and the `copies` that its `whole` and its `added_tokens` ask of
/// this base.
[[nodiscard]] nn::LoraConfig settled_for(nn::LoraConfig lora, const ModelConfig& base);

/// First values with which the adapter changes nothing.
[[nodiscard]] nn::ParameterSource fresh_adapter(const nn::LoraConfig& lora,
                                                const LanguageModel& base, std::uint64_t seed);

}  // namespace weft::models
