#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "base/file.h"

namespace weft {

/// Fills a buffer with the next bytes of a file, and returns their number, which is 0 at the end.
using ByteSource = std::function<std::size_t(std::span<char>)>;

/// The unpacked bytes of a gzip file. One that is damaged or cut off throws when that is reached.
[[nodiscard]] ByteSource open_gzip(const Path& path);

}  // namespace weft
