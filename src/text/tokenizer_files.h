#pragma once

#include "base/file.h"

namespace weft::text {

/// Whether a folder has any file of a tokenizer's vocabulary, even of a kind that Weft cannot read.
[[nodiscard]] bool has_tokenizer_files(const Path& folder);

}  // namespace weft::text
