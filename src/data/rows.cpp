#include "data/rows.h"

#include "base/fail.h"

namespace weft::data {

std::string Place::text() const {
  if (is_in_table()) return concat("row ", row, " of ", *file);
  if (line == 0) return file->string();
  return concat(item > 0 ? concat("item ", item, " at ") : "", "line ", line, " of ", *file);
}

}  // namespace weft::data
