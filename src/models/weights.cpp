#include "models/weights.h"

#include "base/fail.h"
#include "ops/variable_reader.h"

namespace weft::models {
namespace {

constexpr std::string_view kBodyPrefix = "transformer.";

/// The file of a bare GPT2Model, as OpenAI's is, has no prefix.
const StoredTensor* find(const Safetensors& file, std::string_view name) {
  if (const StoredTensor* stored = file.find(name)) return stored;
  return name.starts_with(kBodyPrefix) ? file.find(name.substr(kBodyPrefix.size())) : nullptr;
}

const StoredTensor& stored_for(const nn::ParameterSpec& spec, const Safetensors& file,
                               const ModelConfig& config) {
  const StoredTensor* stored = find(file, spec.name);
  // Writers keep one of two tied tensors, and some keep the head.
  if (!stored && config.tied_head && spec.name == "transformer.wte.weight") {
    stored = file.find("lm_head.weight");
  }
  if (!stored) stored = &file.at(spec.name);
  if (stored->shape != spec.shape) {
    fail(ErrorKind::InvalidFile, "The tensor ", stored->name, " in ", file.source(),
         " has the shape ", stored->shape, " where the config gives ", spec.shape,
         "; use the config.json that came with these weights.");
  }
  return *stored;
}

/// Files hold f32 where a model holds f64.
DType file_type(DType held) { return held == DType::F64 ? DType::F32 : held; }

Tensor upload(const StoredTensor& stored, bool transposed, DType dtype, const Device& device) {
  if (transposed) {
    return from_bytes(stored.read(dtype, Orientation::Transposed),
                      {stored.shape[1], stored.shape[0]}, dtype, device);
  }
  if (stored.holds(dtype)) return from_bytes(stored.bytes, stored.shape, dtype, device);
  return from_bytes(stored.read(dtype), stored.shape, dtype, device);
}

}  // namespace

DType held_type(const nn::ParameterSpec& spec, DType dtype) {
  return dtype == DType::F16 && spec.shape.size() < 2 ? DType::F32 : dtype;
}

nn::ParameterSource stored_parameters(const Safetensors& file, const ModelConfig& config,
                                      DType dtype, const Device& device) {
  if (find(file, concat(kBodyPrefix, "h.", config.layers, ".ln_1.weight"))) {
    fail(ErrorKind::InvalidFile, file.source(), " holds more than the config's ", config.layers,
         " layers; use the config.json that came with these weights.");
  }
  return [&file, &config, dtype, device](const nn::ParameterSpec& spec) {
    const DType held = held_type(spec, dtype);
    return cast(upload(stored_for(spec, file, config), spec.transposed, file_type(held), device),
                held);
  };
}

void write_parameters(const Path& path, const nn::Parameters& parameters) {
  std::vector<SafetensorsWriter::Entry> entries;
  for (const auto& [spec, variable] : parameters.list()) {
    entries.push_back({spec.name, file_type(variable.value().dtype()), spec.shape});
  }
  SafetensorsWriter writer(path, entries);
  ops::VariableReader reader;
  for (const auto& [spec, variable] : parameters.list()) {
    const Tensor held = variable.value();
    const DType dtype = file_type(held.dtype());
    const Variable stored = spec.transposed || dtype != held.dtype()
                                ? Variable(cast(spec.transposed ? transpose(held) : held, dtype))
                                : variable;
    writer.write(reader.read(stored));
  }
  writer.commit();
}

}  // namespace weft::models
