// An input is a file, and perhaps a second one and the index that makes shards of the two.

#include "formats/safetensors.h"

#include <weft/weft.h>

#include "fuzz/fuzz.h"

namespace weft::fuzz {
namespace {

const Device& cpu() {
  static const Device device = Device::open("cpu", {.threads = 1});
  return device;
}

std::string file_of(const std::string& name, const Shape& shape, DType dtype) {
  const Path path = scratch_folder() / "seed.safetensors";
  save_safetensors(path.string(),
                   {{name, ones(shape, dtype, cpu())}, {"n" + name, ones({}, DType::I32, cpu())}},
                   {{"note", "text"}});
  return read_file(path);
}

std::vector<std::string> seeds() {
  const std::string matrix = file_of("x", {2, 3}, DType::F32);
  return {matrix, file_of("x", {3, 1}, DType::F16), file_of("x", {0, 4, 2}, DType::F32),
          file_of("x", {5}, DType::Bool),
          join({matrix, file_of("y", {2, 2}, DType::BF16),
                R"({"metadata": {}, "weight_map": {"x": "a", "nx": "a", "y": "b"}})"})};
}

void read(std::string_view input) {
  const std::vector<std::string_view> parts = split(input, 3);
  Path path = scratch_file("a", parts[0]);
  if (!parts[2].empty()) {
    scratch_file("b", parts[1]);
    path = scratch_file("model.safetensors.index.json", parts[2]);
  }
  const Safetensors file = Safetensors::open(path);
  std::size_t bytes = 0;
  for (const StoredTensor& tensor : file.tensors()) {
    expect(file.find(tensor.name) == &tensor, "a name finds its tensor");
    bytes += tensor.bytes.size();
  }
  expect(bytes <= input.size(), "no two tensors share bytes");

  for (const auto& [name, value] : load_safetensors(path.string(), cpu())) {
    const StoredTensor& stored = file.at(name);
    evaluate({value});
    expect(value.shape() == stored.shape, "a tensor has its file's shape");
    if (!is_floating(value.dtype())) continue;
    (void)stored.read(DType::F32);
    (void)stored.read(DType::F16,
                      stored.shape.size() == 2 ? Orientation::Transposed : Orientation::AsStored);
  }
}

const Parser parser("safetensors", seeds, read);

}  // namespace
}  // namespace weft::fuzz
