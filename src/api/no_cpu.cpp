// Takes the place of the CPU backend in a browser, where it would have one thread.

#include "base/fail.h"
#include "cpu/backend.h"

namespace weft::cpu {

std::unique_ptr<runtime::Backend> make_backend(int /*threads*/) {
  fail(ErrorKind::Device, "This build has no CPU backend; use the device \"browser\".");
}

DeviceInfo describe_cpu() { return {.id = "cpu", .name = "none in this build", .driver = "cpu"}; }

}  // namespace weft::cpu
