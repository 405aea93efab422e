#pragma once

#include <weft/language_model.h>

#include "models/model_file.h"

namespace weft::models {

/// Throws if the options contradict each other.
void check_options(const ModelOptions& options);

/// How `options` have one parameter held, which is as `usual` unless they name a type. See also
/// `is_kept_exact`.
[[nodiscard]] Encoding chosen_encoding(const nn::ParameterSpec& spec, const ModelConfig& config,
                                       const ModelOptions& options, const Encoding& usual);

[[nodiscard]] LanguageModel load_model(const ModelFile& file, const Device& device,
                                       const ModelOptions& options);

}  // namespace weft::models
