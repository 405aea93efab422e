#include "base/platform/library.h"

#include <filesystem>

#include "base/platform/windows/win32.h"

namespace weft::platform {

Symbol load_symbol(const std::string& library, const char* name, Visibility /*visibility*/) {
  // The current folder may hold anything, such as a downloaded model, so it is not searched.
  const std::filesystem::path given(library);
  const std::filesystem::path file = given.has_parent_path() ? absolute(given) : given;
  const DWORD own_folder = given.has_parent_path() ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0;
  HMODULE opened =
      ::LoadLibraryExW(file.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | own_folder);
  if (FARPROC address = opened ? ::GetProcAddress(opened, name) : nullptr) {
    return {.address = reinterpret_cast<void*>(address)};
  }
  const std::string cause = last_error().message();
  return {.failure = library + ": " + cause};
}

std::string library_file(const std::string& name) { return name + ".dll"; }

const char* vulkan_library() { return "vulkan-1.dll"; }

}  // namespace weft::platform
