#pragma once

#include <optional>
#include <string_view>

#include "server/http.h"

namespace weft::server {

/// A file of the chat page at "/", which is built into the program. Nothing for any other path.
[[nodiscard]] std::optional<Response> page_file(std::string_view path);

}  // namespace weft::server
