#pragma once

#include "base/file.h"

// A LoRA as PEFT saves it: a folder with these two files, and perhaps a tokenizer.

namespace weft {

inline constexpr const char* kAdapterConfig = "adapter_config.json";
inline constexpr const char* kAdapterWeights = "adapter_model.safetensors";
/// The key in `kAdapterConfig` that names the model to which the adapter is added.
inline constexpr const char* kAdapterBaseKey = "base_model_name_or_path";
/// Weft's own addition: an object that maps that name to the GGUF file which stands for it here.
inline constexpr const char* kAdapterBaseFile = "weft_base.json";

/// As in transformers, an adapter wins over a model in the same folder.
[[nodiscard]] inline bool is_adapter(const Path& folder) {
  return is_file(folder / kAdapterConfig);
}

}  // namespace weft
