#pragma once

// Which model on the hub a GGUF file was made from.

#include <string>

#include "formats/gguf_metadata.h"

namespace weft::models {

/// "owner/name", or nothing if the file does not tell.
[[nodiscard]] std::string origin_in(const GgufMetadata& metadata);

/// Records it, if `source` is a model's name on the hub.
void set_origin(const std::string& source, GgufMetadata& metadata);

}  // namespace weft::models
