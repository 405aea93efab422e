#pragma once

#include "formats/json.h"
#include "session.h"

namespace weft::cli {

/// Runs `weft devices --check` on the session's device, and prints the report. A mismatch throws,
/// after all else has been printed.
[[nodiscard]] Json check_device(Session& session);

}  // namespace weft::cli
