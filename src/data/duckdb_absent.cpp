#include "base/fail.h"
#include "data/duckdb.h"

namespace weft::data {

std::optional<std::string> query_rows(const std::string& /*sql*/, const Path& table,
                                      const std::function<bool(Cells)>& /*take*/,
                                      std::string_view /*settings*/) {
  fail(ErrorKind::Unsupported, "Weft reads no tables in a browser; convert ", table,
       " to JSON Lines.");
}

}  // namespace weft::data
