#pragma once

#include <initializer_list>
#include <string>

#include "base/file.h"

namespace weft {

/// The SHA-1 of the pieces, one after another, in 40 hexadecimal digits. OpenSSL computes it, so
/// only a build with the hub has it.
[[nodiscard]] std::string sha1(std::initializer_list<Bytes> pieces);

}  // namespace weft
