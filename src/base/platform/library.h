#pragma once

// Shared libraries that are opened while the process runs, and stay until it ends.

#include <cstdint>
#include <string>

namespace weft::platform {

/// Who else may use a library's symbols.
enum class Visibility : std::uint8_t { Nobody, LaterLibraries };

struct Symbol {
  void* address = nullptr;
  std::string failure;  ///< The system's reason, if there is no address.
};

/// `library` is a path, or a name to look for along the program's run path and the system's.
[[nodiscard]] Symbol load_symbol(const std::string& library, const char* name,
                                 Visibility visibility = Visibility::Nobody);

/// What this system calls the shared library of that name: "libNAME.so" on Linux.
[[nodiscard]] std::string library_file(const std::string& name);

/// What this system calls Vulkan's loader.
[[nodiscard]] const char* vulkan_library();

}  // namespace weft::platform
