#pragma once

#include <weft/language_model.h>

#include "base/file.h"

namespace weft::models {

/// Reads a folder's `config.json`, and the sampling defaults and further end-of-text ids of its
/// `generation_config.json`.
[[nodiscard]] ModelConfig read_config(const Path& folder);

/// Writes `config.json` and, if the model has sampling defaults, `generation_config.json`.
void write_config(const Path& folder, const ModelConfig& config, DType dtype);

}  // namespace weft::models
