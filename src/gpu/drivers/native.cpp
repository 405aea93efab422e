#include "gpu/drivers/native.h"

#include <algorithm>
#include <limits>

#include "base/fail.h"

namespace weft::gpu {

std::recursive_mutex& opening_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

// Of Metal's 31 buffers, WebGPU takes one for the sizes of the others. And a pipeline that needs
// many registers may get fewer threads than the GPU's limit, which WebGPU does not pass on.
void keep_within_metal(Capabilities& capabilities) {
  capabilities.bindings = std::min(capabilities.bindings, 30);
  capabilities.threads = std::min(capabilities.threads, Capabilities().threads);
}

int clamp_to_int(std::uint32_t limit) {
  return static_cast<int>(std::min<std::uint32_t>(limit, std::numeric_limits<int>::max()));
}

void fail_lost_device() {
  fail(ErrorKind::Device,
       "The GPU was lost (it was reset, or its driver failed); open the device again.");
}

void fail_out_of_memory() {
  fail(ErrorKind::OutOfMemory,
       "The GPU is out of memory; use a smaller batch or model, or close other programs that use "
       "it.");
}

void fail_shader(const Shader& shader, std::string_view compiler_message) {
  fail(ErrorKind::Device, "The shader \"", shader.name,
       "\" did not compile; please report this, or use another device: ",
       compiler_message.substr(0, compiler_message.find_last_not_of(" \n") + 1));
}

}  // namespace weft::gpu
