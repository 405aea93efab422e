#include "base/fail.h"
#include "formats/gzip.h"

namespace weft {

ByteSource open_gzip(const Path& path) {
  fail(ErrorKind::Unsupported, "This Weft was built without zlib; unpack ", path, " first.");
}

}  // namespace weft
