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
#include "models/preview.h"
#include "quant/types.h"

namespace weft::models {
namespace {

/// The file of a model without its head, as OpenAI's GPT-2 is, lacks the first scope of each name.
const StoredTensor* find(const TensorFile& file, std::string_view name) {
  if (const StoredTensor* stored = file.find(name)) return stored;
  const bool is_body = name.starts_with("transformer.") || name.starts_with("model.");
  return is_body ? file.find(name.substr(name.find('.') + 1)) : nullptr;
}

constexpr std::string_view kHead = "lm_head.weight";

const StoredTensor& under_any_name(const TensorFile& file, const std::string& name,
                                   bool tied_head) {
  const StoredTensor* stored = find(file, name);
  // Writers keep one of two tied tensors, and some keep the head.
  if (!stored && tied_head && is_embedding(name)) stored = file.find(kHead);
  return stored ? *stored : file.at(name);
}

bool have_equal_values(const TensorFile& file, const StoredTensor& a, const StoredTensor& b) {
  if (a.shape != b.shape) return false;
  const bool are_equal = a.type == b.type
                             ? text_of(a.in_memory().bytes) == text_of(b.in_memory().bytes)
                             : text_of(a.read(DType::F32)) == text_of(b.read(DType::F32));
  file.evict(a.bytes);
  file.evict(b.bytes);
  return are_equal;
}

/// Whether the file holds both a head and an embedding, and they differ. Merging an adapter of
/// either one leaves such a file, with a config that still calls them tied.
bool has_own_head(const TensorFile& file, std::span<const nn::ParameterSpec> specs) {
  const auto spec = std::ranges::find_if(specs, is_embedding, &nn::ParameterSpec::name);
  const StoredTensor* embedding = find(file, spec->name);
  const StoredTensor* head = file.find(kHead);
  return embedding && head && !have_equal_values(file, *embedding, *head);
}

/// A tensor that no layer asks for belongs to a feature without which the results would be wrong.
[[noreturn]] void refuse_unused(const TensorFile& file, const StoredTensor& tensor,
                                const ModelConfig& config, std::string_view remedy) {
  fail(ErrorKind::Unsupported, file.source(), " has the tensor ", tensor.name, ", which a ",
       config.architecture, " of ", config.layers, " layers has no use for; ", remedy, '.');
}

void refuse_unused_tensors(const Gguf& file, const ModelConfig& config) {
  std::set<std::string> used;
  if (!config.rope.divisors.empty() || config.rope.scaling == RopeConfig::Scaling::Llama3) {
    used.emplace(kGgufRopeDivisors);
  }
  for (const nn::ParameterSpec& spec : parameter_specs(config)) {
    used.insert(gguf_slot(spec, config).name);
  }
  for (const StoredTensor& tensor : file.tensors()) {
    if (!used.contains(tensor.name)) refuse_unused(file, tensor, config, "use another model");
  }
}

void refuse_unused_tensors(const TensorFile& file, const ModelConfig& config,
                           std::span<const nn::ParameterSpec> specs) {
  // A head is always accounted for: as itself, as the embedding, or as a copy of that.
  std::set used{file.find(kHead)};
  for (const nn::ParameterSpec& spec : specs) used.insert(find(file, spec.name));
  for (const StoredTensor& tensor : file.tensors()) {
    if (used.contains(&tensor) || may_skip(config, tensor.name)) continue;
    refuse_unused(file, tensor, config, "use a config.json that announces it, or another model");
  }
}

}  // namespace

ModelFile ModelFile::open(const Path& model) {
  const Path path = is_adapter(model) ? resolve_base(model, {.check = require_runnable}) : model;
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
  const std::vector<nn::ParameterSpec> specs = parameter_specs(config_);
  refuse_unused_tensors(tensors(), config_, specs);
  if (config_.tied_head && has_own_head(tensors(), specs)) config_.tied_head = false;
}

ModelFile::ModelFile(Gguf file) : config_(config_from_gguf(file)), file_(std::move(file)) {
  refuse_unused_tensors(*gguf(), config_);
}

bool ModelFile::has_mark(std::string_view mark) const {
  return gguf() ? gguf()->metadata().has(mark)
                : std::get<Safetensors>(file_).metadata().contains(mark);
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
  if (stored.type == "F16") return DType::F16;
  if (stored.type == "BF16") return DType::BF16;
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
