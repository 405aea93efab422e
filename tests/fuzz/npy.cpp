#include "formats/npy.h"

#include <weft/weft.h>

#include <algorithm>

#include "fuzz/fuzz.h"

namespace weft::fuzz {
namespace {

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

std::vector<std::string> seeds() {
  const std::string cube = npy_header("I16", {2, 3, 2}) + "abcdefghijklmnopqrstuvwx";
  return {cube,
          replaced(replaced(cube, "False", "True "), "<i2", ">u2"),
          npy_header("F32", {2, 3}) + std::string(24, 'a'),
          npy_header("U64", {1}) + std::string(8, 'a'),
          npy_header("F16", {0, 5}),
          npy_header("BOOL", {}) + '\1'};
}

void read(std::string_view input) {
  static const Device cpu = Device::open("cpu", {.threads = 1});
  const Tensor loaded = load_npy(scratch_file("array.npy", input).string(), cpu);
  evaluate({loaded});

  const StoredTensor first = read_npy(InputFile(bytes_of(input)), "first");
  expect(loaded.shape() == first.shape, "a tensor has its file's shape");
  const std::string saved = npy_header(first.type, first.shape).append(text_of(first.bytes));
  const StoredTensor second = read_npy(InputFile(bytes_of(saved)), "second");
  expect(second.type == first.type && second.shape == first.shape &&
             std::ranges::equal(second.bytes, first.bytes),
         "an array survives saving");
}

const Parser parser("npy", seeds, read);

}  // namespace
}  // namespace weft::fuzz
