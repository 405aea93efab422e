#include "formats/gzip.h"

#include <zlib.h>

#include <memory>

#include "base/fail.h"

namespace weft {

ByteSource open_gzip(const Path& path) {
  gzFile opened = ::gzopen(path.string().c_str(), "rb");
  if (!opened) fail(ErrorKind::Io, "Cannot open ", path, "; check that it may be read.");
  const std::shared_ptr<gzFile_s> file(opened, &::gzclose);
  return [file, path](std::span<char> buffer) {
    const std::size_t count = ::gzfread(buffer.data(), 1, buffer.size(), file.get());
    int status = Z_OK;
    ::gzerror(file.get(), &status);
    if (status == Z_OK) return count;
    fail(ErrorKind::InvalidFile, path, status == Z_BUF_ERROR ? " is cut off" : " is damaged",
         "; get a fresh copy.");
  };
}

}  // namespace weft
