#pragma once

#include <functional>
#include <optional>

#include "base/file.h"

namespace weft {

/// Opens the file at a path, or gives nothing if there is none. The hub has one that reads parts of
/// files without downloading them.
using FileOpener = std::function<std::optional<InputFile>(const Path&)>;

/// The `FileOpener` of this machine's own files.
[[nodiscard]] inline std::optional<InputFile> open_local_file(const Path& path) {
  return is_file(path) ? std::optional(InputFile(path)) : std::nullopt;
}

/// Where `open` finds no file, the system's own error tells why.
[[nodiscard]] inline InputFile open_required(const Path& path, const FileOpener& open) {
  const std::optional<InputFile> file = open(path);
  return file ? *file : InputFile(path);
}

}  // namespace weft
