#include "base/platform/library.h"

#include <dlfcn.h>

namespace weft::platform {

Symbol load_symbol(const std::string& library, const char* name, Visibility visibility) {
  const int scope = visibility == Visibility::Nobody ? RTLD_LOCAL : RTLD_GLOBAL;
  void* opened = ::dlopen(library.c_str(), RTLD_NOW | scope);
  if (void* address = opened ? ::dlsym(opened, name) : nullptr) return {.address = address};
  const char* failure = ::dlerror();
  return {.failure = failure ? failure : ""};
}

std::string library_file(const std::string& name) {
#ifdef __APPLE__
  return "lib" + name + ".dylib";
#else
  return "lib" + name + ".so";
#endif
}

const char* vulkan_library() {
#ifdef __APPLE__
  return "libvulkan.1.dylib";
#else
  return "libvulkan.so.1";
#endif
}

}  // namespace weft::platform
