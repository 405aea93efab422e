#pragma once

#include <weft/language_model.h>

#include <functional>

#include "base/file.h"

// Writing a model in another format or type, one tensor at a time and on the CPU. An `out` that
// ends in ".gguf" is a GGUF file, and any other a Hugging Face folder. A model that is there
// already is replaced, once the new weights are whole.

namespace weft::models {

struct ConvertOptions {
  /// By default each matrix keeps its type, except that blocks become f16 in a folder or under an
  /// adapter. Random weights are f16.
  ModelOptions weights{};
  int threads = 0;  ///< 0 takes one per core.
  /// Told the share of the parameters that is written. If it throws, the conversion stops.
  std::function<void(double)> progress{};
};

/// Converts a folder or a GGUF file, with its tokenizer and chat template. An adapter, whether it
/// is the `source` or in the options, is merged into its base.
void convert(const Path& source, const Path& out, const ConvertOptions& options = {});

/// Writes only the adapter, as a GGUF file for llama.cpp. It is in f32 unless the options say.
void convert_adapter(const Path& source, const Path& out, const ModelOptions& options = {});

/// Writes a model with random weights and no vocabulary.
void write_random(const ModelConfig& config, std::uint64_t seed, const Path& out,
                  const ConvertOptions& options = {});

}  // namespace weft::models
