#include <weft/ops.h>

#include <algorithm>

#include "fuzz/fuzz.h"

namespace weft::fuzz {
namespace {

/// An input is a formula, and a digit for each axis of the operands, with commas between those.
std::vector<std::string> seeds() {
  return {join({"bij,bjk->bik", "223,231"}), join({"ii", "33"}),
          join({"...a, a...->...", "123,32"})};
}

void read(std::string_view input) {
  static const Device cpu = Device::open("cpu", {.threads = 1});
  const std::vector<std::string_view> parts = split(input, 2);
  std::vector<Shape> shapes(1);
  for (const unsigned char code : parts[1].substr(0, 10)) {
    code == ',' ? void(shapes.emplace_back()) : shapes.back().push_back(code % 4);
  }
  Tensors operands;
  for (const Shape& shape : shapes) operands.push_back(ones(shape, cpu));
  // Each element of the result counts the same number of products of ones.
  const std::vector<float> counts = einsum(parts[0], operands).to_vector<float>();
  expect(std::ranges::adjacent_find(counts, std::not_equal_to()) == counts.end(),
         "all counts agree");
}

const Parser parser("einsum", seeds, read);

}  // namespace
}  // namespace weft::fuzz
