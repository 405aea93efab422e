#include "models/model_file.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "formats/adapter_folder.h"
#include "formats/hub.h"
#include "models/architecture.h"
#include "models/config_file.h"
#include "models/gguf_config.h"
#include "models/gguf_layout.h"
#include "quant/types.h"

namespace weft::models {
namespace {

/// The file of a model without its head, as OpenAI's GPT-2 is, lacks the first scope of each name.
const StoredTensor* find(const TensorFile& file, std::string_view name) {
  if (const StoredTensor* stored = file.find(name)) return stored;
  const bool is_body = name.starts_with("transformer.") || name.starts_with("model.");
  return is_body ? file.find(name.substr(name.find('.') + 1)) : nullptr;
}

const StoredTensor& under_any_name(const TensorFile& file, const std::string& name,
                                   bool tied_head) {
  const StoredTensor* stored = find(file, name);
  // Writers keep one of two tied tensors, and some keep the head.
  const bool is_embedding = name == "transformer.wte.weight" || name == "model.embed_tokens.weight";
  if (!stored && tied_head && is_embedding) stored = file.find("lm_head.weight");
  return stored ? *stored : file.at(name);
}

/// A tensor that no layer asks for belongs to a feature without which the results would be wrong.
void refuse_unused_tensors(const Gguf& file, const ModelConfig& config) {
  std::set<std::string> used{std::string(kGgufRopeDivisors)};
  for (const nn::ParameterSpec& spec : parameter_specs(config)) {
    used.insert(gguf_slot(spec, config).name);
  }
  for (const StoredTensor& tensor : file.tensors()) {
    if (used.contains(tensor.name)) continue;
    fail(ErrorKind::Unsupported, file.source(), " has the tensor ", tensor.name, ", which a ",
         config.architecture, " of ", config.layers, " layers has no use for; use another model.");
  }
}

}  // namespace

ModelFile ModelFile::open(const Path& model) {
  const Path path = is_adapter(model) ? resolve_base(model) : model;
  if (is_gguf(path)) return ModelFile(Gguf::open(path));
  ModelConfig config = read_config(path);
  return {std::move(config), Safetensors::open(path)};
}

ModelFile::ModelFile(ModelConfig config, Safetensors weights)
    : config_(std::move(config)), file_(std::move(weights)) {
  if (find(tensors(), concat("transformer.h.", config_.layers, ".ln_1.weight")) ||
      find(tensors(), concat("model.layers.", config_.layers, ".input_layernorm.weight"))) {
    fail(ErrorKind::InvalidFile, tensors().source(), " holds more than the config's ",
         config_.layers, " layers; use the config.json that came with these weights.");
  }
}

ModelFile::ModelFile(Gguf file) : config_(config_from_gguf(file)), file_(std::move(file)) {
  refuse_unused_tensors(*gguf(), config_);
}

const TensorFile& ModelFile::tensors() const {
  if (gguf()) return *gguf();
  return std::get<Safetensors>(file_);
}

const StoredTensor& ModelFile::stored_for(const nn::ParameterSpec& spec) const {
  const GgufSlot slot = gguf() ? gguf_slot(spec, config_) : GgufSlot();
  const StoredTensor& stored =
      gguf() ? tensors().at(slot.name) : under_any_name(tensors(), spec.name, config_.tied_head);
  Shape shape = spec.shape;
  if (slot.transposed) std::ranges::reverse(shape);
  if (stored.shape != shape) {
    fail(ErrorKind::InvalidFile, "The tensor ", stored.name, " in ", tensors().source(),
         " has the shape ", stored.shape, " where the config gives ", shape, "; ",
         gguf() ? "get a fresh copy." : "use the config.json that came with these weights.");
  }
  return stored;
}

Encoding ModelFile::encoding_of(const nn::ParameterSpec& spec) const {
  const StoredTensor& stored = stored_for(spec);
  if (const auto type = quant::type_named(stored.type)) return *type;
  if (stored.type == "F32") return DType::F32;
  if (stored.type == "F16" || stored.type == "BF16") return DType::F16;
  fail(ErrorKind::Unsupported, "The tensor ", stored.name, " in ", tensors().source(),
       " is stored as ", stored.type, ", which Weft does not support; use the model's ",
       gguf() ? "Q4_K_M, Q8_0 or F16" : "f32, f16 or bf16", " version.");
}

HostTensor ModelFile::read(const nn::ParameterSpec& spec, const Encoding& encoding,
                           ThreadPool& pool) const {
  const GgufSlot slot = gguf() ? gguf_slot(spec, config_) : GgufSlot();
  HostTensor tensor(stored_for(spec));
  if (slot.transposed == spec.transposed) {
    tensor.recode(encoding, pool);
  } else {
    tensor.transpose(encoding, pool);
  }
  if (slot.pairs > 0) tensor.transpose_rows(slot.pairs, 2);
  return tensor;
}

void ModelFile::evict(const nn::ParameterSpec& spec) const {
  tensors().evict(stored_for(spec).bytes);
}

}  // namespace weft::models
