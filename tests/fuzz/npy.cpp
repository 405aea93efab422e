#include "formats/npy.h"

#include <weft/weft.h>

#include "fuzz/fuzz.h"

namespace weft::fuzz {
namespace {

std::vector<std::string> seeds() {
  return {npy_header("F32", {2, 3}) + std::string(24, 'a'), npy_header("BOOL", {}) + '\1'};
}

void read(std::string_view input) {
  static const Device cpu = Device::open("cpu");
  (void)load_npy(scratch_file("array.npy", input), cpu);
}

const Parser parser("npy", seeds, read);

}  // namespace
}  // namespace weft::fuzz
