#pragma once

#include <string_view>

namespace weft::cli {

/// Bytes are tokenised as they are. This warns if those of `text` owe something to the way that it
/// was saved: another encoding than UTF-8, or other line ends than LF.
void warn_of_saved_form(std::string_view text, std::string_view name);

}  // namespace weft::cli
