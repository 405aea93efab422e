#pragma once

#include <string>
#include <string_view>

#include "formats/stored_tensor.h"

// NumPy's file of one array. Types go by the words of safetensors: "F32", "BOOL" and so on.

namespace weft {

/// The array in row-major order and little-endian, whichever way the file has it. It is valid while
/// `file` lives. `source` names it, in errors too.
[[nodiscard]] StoredTensor read_npy(const InputFile& file, const std::string& source);

/// All that precedes the elements, which are row-major and little-endian.
[[nodiscard]] std::string npy_header(std::string_view type, const Shape& shape);

}  // namespace weft
