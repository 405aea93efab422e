#include "models/weights.h"

#include <algorithm>

#include "base/fail.h"
#include "ops/variable_reader.h"

namespace weft::models {
namespace {

/// The file of a model without its head, as OpenAI's GPT-2 is, lacks the first scope of each name.
const StoredTensor* find(const Safetensors& file, std::string_view name) {
  if (const StoredTensor* stored = file.find(name)) return stored;
  const bool is_body = name.starts_with("transformer.") || name.starts_with("model.");
  return is_body ? file.find(name.substr(name.find('.') + 1)) : nullptr;
}

bool is_token_embedding(std::string_view name) {
  return name == "transformer.wte.weight" || name == "model.embed_tokens.weight";
}

/// Files hold f32 where a model holds f64.
DType file_type(DType held) { return held == DType::F64 ? DType::F32 : held; }

DType file_type(const nn::Parameter& parameter) {
  return parameter.block_type ? DType::F16 : file_type(parameter.variable.value().dtype());
}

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
  require(is_floating(dtype), "Weights are held as f32, f16 or f64, not ", dtype, '.');
  return dtype == DType::F16 && spec.shape.size() < 2 ? DType::F32 : dtype;
}

DType default_type(const Safetensors& file, const Device& device) {
  const auto largest = std::ranges::max_element(
      file.tensors(), {}, [](const StoredTensor& stored) { return stored.bytes.size(); });
  const bool is_half =
      largest != file.tensors().end() && (largest->type == "F16" || largest->type == "BF16");
  return is_half && device.info().kind != DeviceKind::Cpu ? DType::F16 : DType::F32;
}

const StoredTensor& stored_for(const nn::ParameterSpec& spec, const Safetensors& file,
                               const ModelConfig& config) {
  const StoredTensor* stored = find(file, spec.name);
  // Writers keep one of two tied tensors, and some keep the head.
  if (!stored && config.tied_head && is_token_embedding(spec.name)) {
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

nn::ParameterSource stored_parameters(const Safetensors& file, const ModelConfig& config,
                                      DType dtype, const Device& device) {
  if (find(file, concat("transformer.h.", config.layers, ".ln_1.weight")) ||
      find(file, concat("model.layers.", config.layers, ".input_layernorm.weight"))) {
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
  for (const nn::Parameter& parameter : parameters.list()) {
    entries.push_back({parameter.spec.name, file_type(parameter), parameter.spec.shape});
  }
  SafetensorsWriter writer(path, entries);
  ops::VariableReader reader;
  for (const nn::Parameter& parameter : parameters.list()) {
    const nn::ParameterSpec& spec = parameter.spec;
    const Tensor whole = parameter.variable.value();
    const DType dtype = file_type(parameter);
    if (!spec.transposed && whole.dtype() == dtype && whole.shape() == spec.shape) {
      writer.write(reader.read(parameter.variable));
      continue;
    }
    const Tensor held = parameter.value().dense();
    writer.write(reader.read(Variable(cast(spec.transposed ? transpose(held) : held, dtype))));
  }
  writer.commit();
}

}  // namespace weft::models
