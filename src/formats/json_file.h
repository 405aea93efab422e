#pragma once

#include "base/file.h"
#include "formats/json.h"

namespace weft {

/// Parses a JSON file that came with a model, in any encoding that `read_text` takes. A file that
/// is too large, or is a pipe or a device, is refused unread.
[[nodiscard]] Json read_json_file(const Path& path);

}  // namespace weft
