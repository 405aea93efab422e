#include <weft/io.h>
#include <weft/ops.h>

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "formats/npy.h"
#include "formats/safetensors.h"

namespace weft {
namespace {

template <class From, class To>
Tensor converted(const StoredTensor& stored, const Device& device) {
  std::vector<To> values(stored.bytes.size() / sizeof(From));
  for (std::size_t i = 0; i < values.size(); ++i) {
    From value = 0;
    std::memcpy(&value, &stored.bytes[i * sizeof value], sizeof value);
    if constexpr (sizeof(From) == sizeof(std::int64_t)) {
      if (!std::in_range<To>(value)) {
        fail(ErrorKind::Unsupported, "The tensor ", stored.name, " holds ", value,
             ", which is too large for i64; save it as f64.");
      }
    }
    values[i] = static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse)
  }
  return tensor(values, stored.shape, device);
}

/// `stored` is in memory.
Tensor upload(const StoredTensor& stored, const Device& device) {
  for (const DType dtype :
       {DType::F16, DType::BF16, DType::F32, DType::F64, DType::I32, DType::U32, DType::I64}) {
    if (stored.holds(dtype)) return from_bytes(stored.bytes, stored.shape, dtype, device);
  }
  if (stored.type == "BOOL") return converted<std::uint8_t, bool>(stored, device);
  if (stored.type == "I8") return converted<std::int8_t, std::int32_t>(stored, device);
  if (stored.type == "U8") return converted<std::uint8_t, std::int32_t>(stored, device);
  if (stored.type == "I16") return converted<std::int16_t, std::int32_t>(stored, device);
  if (stored.type == "U16") return converted<std::uint16_t, std::int32_t>(stored, device);
  if (stored.type == "U64") return converted<std::uint64_t, std::int64_t>(stored, device);
  fail(ErrorKind::Unsupported, "The tensor ", stored.name, " is stored as ", stored.type,
       ", which Weft does not compute with; save it as f32, f16 or bf16.");
}

/// The elements as files hold them.
std::vector<std::byte> download(const Tensor& x) {
  evaluate({x});  // What is too large for the device fails before the host makes room for it.
  const auto count = static_cast<std::size_t>(x.count());
  std::vector<std::byte> bytes(count * size_of(x.dtype()));
  x.read(bytes);
  if (x.dtype() == DType::Bool) {
    for (std::size_t i = 0; i < count; ++i) bytes[i] = bytes[i * size_of(DType::Bool)];
    bytes.resize(count);
  }
  return bytes;
}

}  // namespace

void save_safetensors(const std::string& path, const NamedTensors& tensors,
                      const std::map<std::string, std::string>& metadata) {
  std::vector<SafetensorsWriter::Entry> entries;
  Tensors values;
  for (const auto& [name, value] : tensors) {
    require(value.defined(), "The tensor ", name,
            " is missing; give it a value, or leave its name out.");
    entries.push_back({name, value.dtype(), value.shape()});
    values.push_back(value);
  }
  // With the widest elements first, every tensor is aligned for readers that map the file.
  std::ranges::stable_sort(entries, std::greater(), [](const SafetensorsWriter::Entry& entry) {
    return stored_size_of(entry.dtype);
  });
  evaluate(values);
  SafetensorsWriter writer(path, entries, {metadata.begin(), metadata.end()});
  for (const auto& entry : entries) writer.write(download(tensors.at(entry.name)));
  writer.commit();
}

NamedTensors load_safetensors(const std::string& path, const Device& device) {
  const Safetensors file = Safetensors::open(path);
  NamedTensors tensors;
  for (const StoredTensor& stored : file.tensors()) {
    tensors[stored.name] = upload(stored.in_memory(), device);
    file.evict(stored.bytes);
  }
  return tensors;
}

std::map<std::string, std::string> safetensors_metadata(const std::string& path) {
  const Safetensors file = Safetensors::open(path);
  return {file.metadata().begin(), file.metadata().end()};
}

void save_npy(const std::string& path, const Tensor& tensor) {
  const Tensor x = tensor.dtype() == DType::BF16 ? cast(tensor, DType::F32) : tensor;
  AtomicWriter file(path);
  file.write(npy_header(stored_type_of(x.dtype()), x.shape()));
  file.write(download(x));
  file.commit();
}

Tensor load_npy(const std::string& path, const Device& device) {
  const InputFile file{Path(path)};
  return upload(read_npy(file, path), device);
}

}  // namespace weft
