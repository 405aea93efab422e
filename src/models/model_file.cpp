#include "models/model_file.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "formats/adapter_folder.h"
#include "formats/diagnose.h"
#include "formats/hub.h"
#include "models/adapter_names.h"
#include "models/architecture.h"
#include "models/config_file.h"
#include "models/family.h"
#include "models/gguf_config.h"
#include "models/preview.h"
#include "quant/types.h"

namespace weft::models {
namespace {

/// The file of a model without its head, as OpenAI's GPT-2 is, lacks the first scope of each name.
/// That of a model which also sees has one more, in either of two places.
const StoredTensor* find(const TensorFile& file, std::string_view name) {
  if (const StoredTensor* stored = file.find(name)) return stored;
  if (const StoredTensor* stored = file.find(concat("language_model.", name))) return stored;
  if (!name.starts_with("transformer.") && !name.starts_with("model.")) return nullptr;
  const std::string_view inner = name.substr(name.find('.') + 1);
  const StoredTensor* stored = file.find(inner);
  return stored ? stored : file.find(concat("model.language_model.", inner));
}

/// The names and the shapes of the tensors that a placement stands for.
std::vector<std::pair<std::string, Shape>> tensors_of(const Placement& placement) {
  const Shape shape = placement.stored_shape();
  if (placement.container == Placement::Container::Whole) return {{placement.name, shape}};
  if (placement.container == Placement::Container::Mxfp4) {
    const std::int64_t blocks =
        quant::fits(BlockType::MXFP4, shape[2]) ? shape[2] / quant::kUnit : 0;
    return {{placement.name + "_blocks", {shape[0], shape[1], blocks, quant::kUnit / 2}},
            {placement.name + "_scales", {shape[0], shape[1], blocks}}};
  }
  std::vector<std::pair<std::string, Shape>> all;
  all.reserve(shape[0]);
  for (std::int64_t i = 0; i < shape[0]; ++i) {
    all.emplace_back(std::string(placement.name).replace(placement.name.find("{}"), 2, concat(i)),
                     Shape{shape[1], shape[2]});
  }
  return all;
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
bool has_own_head(const TensorFile& file, const Family& family) {
  const StoredTensor* embedding = find(file, family.facts().embedding);
  const StoredTensor* head = find(file, kHeadWeight);
  return embedding && head && !have_equal_values(file, *embedding, *head);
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
  const Family& family = family_of(config_);
  for (const nn::ParameterSpec& spec : parameter_specs(config_)) {
    const auto [layer, name] = family.locate(spec.name);
    if (layer != 0 || !find(tensors(), concat(family.facts().blocks, config_.layers, '.', name)))
      continue;
    fail(ErrorKind::InvalidFile, tensors().source(), " holds more than the config's ",
         config_.layers, " layers; use the config.json that came with these weights.");
  }
  refuse_unused_tensors("use a config.json that announces it, or another model");
  if (config_.tied_head && has_own_head(tensors(), family)) config_.tied_head = false;
}

ModelFile::ModelFile(Gguf file) : config_(config_from_gguf(file)), file_(std::move(file)) {
  refuse_unused_tensors("use another model");
}

// A tensor that no layer asks for belongs to a feature without which the results would be wrong.
void ModelFile::refuse_unused_tensors(std::string_view remedy) const {
  // A head is always accounted for: as itself, as the embedding, or as a copy of that.
  std::set used{gguf() ? nullptr : find(tensors(), kHeadWeight)};
  for (const nn::ParameterSpec& spec : parameter_specs(config_)) {
    for (const StoredTensor* tensor : search(spec).tensors) used.insert(tensor);
  }
  for (const StoredTensor& tensor : tensors().tensors()) {
    if (used.contains(&tensor) || family_of(config_).may_skip(config_, tensor.name)) continue;
    fail(ErrorKind::Unsupported, tensors().source(), " has the tensor ", tensor.name, ", which a ",
         config_.architecture, " of ", config_.layers, " layers has no use for; ", remedy, '.');
  }
}

bool ModelFile::has_mark(std::string_view mark) const {
  return gguf() ? gguf()->metadata().has(mark)
                : std::get<Safetensors>(file_).metadata().contains(mark);
}

const TensorFile& ModelFile::tensors() const {
  if (gguf()) return *gguf();
  return std::get<Safetensors>(file_);
}

ModelFile::Found ModelFile::search(const nn::ParameterSpec& spec) const {
  const Family& family = family_of(config_);
  const std::vector<Placement> placements =
      family.placements(config_, spec, gguf() ? FileFormat::Gguf : FileFormat::Folder);
  Found best{placements.front(), {}};
  for (const Placement& placement : placements) {
    Found found{placement, {}};
    bool fits = true;
    for (const auto& [name, shape] : tensors_of(placement)) {
      const StoredTensor* stored = find(tensors(), name);
      // Writers keep one of two tied tensors, and some keep the head.
      if (!stored && config_.tied_head && name == family.facts().embedding)
        stored = find(tensors(), kHeadWeight);
      fits = fits && stored && stored->shape == shape;
      if (!stored) break;
      found.tensors.push_back(stored);
    }
    if (fits) return found;
    if (best.tensors.empty() && !found.tensors.empty()) best = found;
  }
  return best;
}

ModelFile::Found ModelFile::locate(const nn::ParameterSpec& spec) const {
  Found found = search(spec);
  std::size_t next = 0;
  for (const auto& [name, shape] : tensors_of(found.placement)) {
    const StoredTensor& stored =
        next < found.tensors.size() ? *found.tensors[next++] : tensors().at(name);
    if (stored.shape == shape) continue;
    fail(ErrorKind::InvalidFile, "The tensor ", stored.name, " in ", tensors().source(),
         " has the shape ", stored.shape, " where the config gives ", shape, "; ",
         gguf() ? "get a fresh copy." : "use the config.json that came with these weights.");
  }
  return found;
}

Encoding ModelFile::encoding_of(const nn::ParameterSpec& spec) const {
  const Found found = locate(spec);
  const bool is_mxfp4 = found.placement.container == Placement::Container::Mxfp4;
  for (const StoredTensor* part : found.tensors) {
    if (part->type == (is_mxfp4 ? "U8" : found.tensors[0]->type)) continue;
    refuse_damaged(tensors().source(), part->name, " is stored as ", part->type);
  }
  if (is_mxfp4) return BlockType::MXFP4;
  const StoredTensor& stored = *found.tensors[0];
  if (const auto type = quant::type_named(stored.type)) return *type;
  if (stored.type == "F32") return DType::F32;
  if (stored.type == "F16") return DType::F16;
  if (stored.type == "BF16") return DType::BF16;
  fail(ErrorKind::Unsupported, "The tensor ", stored.name, " in ", tensors().source(),
       " is stored as ", stored.type, ", which Weft does not support; use the model's ",
       gguf() ? "Q4_K_M, Q8_0 or F16" : "f32, f16 or bf16", " version.");
}

HostTensor ModelFile::read(const nn::ParameterSpec& spec, const Encoding& encoding,
                           ThreadPool& pool, std::optional<nn::ColumnOrder> order) const {
  const Encoding stored = encoding_of(spec);
  const auto whole = [&](const Found& found) {
    const auto& [placement, parts] = found;
    if (placement.container == Placement::Container::Whole) return HostTensor(*parts[0]);
    if (placement.container == Placement::Container::Mxfp4) {
      return HostTensor::from_mxfp4(*parts[0], *parts[1], placement.shape, pool);
    }
    HostTensor stack(spec.name, stored, placement.shape);
    for (std::int64_t i = 0; i < std::ssize(parts); ++i) {
      stack.scatter(HostTensor(*parts[i]), element_count(parts[i]->shape),
                    [i](std::int64_t) { return i; });
    }
    return stack;
  };
  const Found found = locate(spec);
  HostTensor tensor = from_stored(whole(found), found.placement, spec, pool);
  tensor.recode(encoding, pool, order);
  return tensor;
}

void ModelFile::evict(const nn::ParameterSpec& spec) const {
  for (const StoredTensor* stored : search(spec).tensors) tensors().evict(stored->bytes);
}

}  // namespace weft::models
