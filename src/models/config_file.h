#pragma once

#include <weft/language_model.h>

#include "base/file.h"

namespace weft::models {

/// Reads a folder's `config.json`, and the further end-of-text ids of its `generation_config.json`.
[[nodiscard]] ModelConfig read_config(const Path& folder);

}  // namespace weft::models
