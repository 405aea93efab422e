#include "formats/json_file.h"

#include "formats/diagnose.h"
#include "formats/limits.h"

namespace weft {

Json read_json_file(const Path& path) {
  require_at_most(limits::kHeaderBytes, InputFile(path).size(), path.string(), "bytes");
  return Json::parse(read_text(path), path.string());
}

}  // namespace weft
