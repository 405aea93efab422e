#pragma once

// The library names a setting in backticks, as in `val_data`. The program's users know it as a
// flag.

#include <string>
#include <string_view>

#include "flags.h"

namespace weft::cli {

/// Tells `with_flags` of a command's flags. It must come before any other thread starts.
void know_flags(const Flags& flags);

/// `text` with each setting that is a known flag spelt as that: --val-data.
[[nodiscard]] std::string with_flags(std::string_view text);

}  // namespace weft::cli
