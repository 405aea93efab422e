#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace weft::server {

/// httplib's encoder, which http.cpp lends to the other files.
[[nodiscard]] std::string base64(std::span<const std::byte> bytes);

}  // namespace weft::server
