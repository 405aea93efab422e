#include "models/gguf_adapter.h"

#include <weft/ops.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/fail.h"
#include "formats/diagnose.h"
#include "models/adapter_config.h"
#include "models/family.h"
#include "models/gguf_config.h"
#include "nn/column_order.h"
#include "nn/low_rank.h"

namespace weft::models {
namespace {

constexpr const char* kTypeKey = "general.type";
constexpr const char* kKindKey = "adapter.type";
/// llama.cpp scales each update by this over the update's own rank.
constexpr const char* kAlphaKey = "adapter.lora.alpha";
constexpr const char* kA = ".lora_a";
constexpr const char* kB = ".lora_b";

Device host() { return Device::open("cpu", {.threads = 1}); }

std::string architecture_of(const ModelConfig& base) {
  return gguf_header_of(base).metadata.text(kArchitectureKey).value();
}

/// The [E, out, in] of a matrix of this shape.
Shape extents_of(const Shape& shape, const nn::ParameterSpec& spec, const ModelConfig& base) {
  if (is_experts(spec)) return shape;
  return has_row_per_input(spec, base) ? Shape{1, shape[1], shape[0]}
                                       : Shape{1, shape[0], shape[1]};
}

/// For each of the `count` outputs of a parameter, the row of the file's tensor that has it.
std::vector<std::int32_t> rows_of(const Placement& placement, std::int64_t count) {
  std::vector<std::int32_t> rows(count);
  for (std::int32_t i = 0; i < count; ++i)
    rows[i] = placement.place ? static_cast<std::int32_t>(placement.place(i)) : i;
  return rows;
}

/// The same update at a higher rank.
Update widened(const Update& update, std::int64_t rank) {
  const auto pad = [&](const Tensor& x, int axis) {
    Shape missing = x.shape();
    missing[axis] = rank - x.size(axis);
    return concatenate({x, zeros(missing, DType::F32, x.device())}, axis);
  };
  return {pad(update.a, 1), pad(update.b, 2)};
}

/// A sum of updates is one update, whose rank is the sum of theirs.
void add(std::optional<Update>& total, const Update& more) {
  total =
      total ? Update{concatenate({total->a, more.a}, 1), concatenate({total->b, more.b}, 2)} : more;
}

// Writing

[[noreturn]] void refuse_export(std::string_view cause, std::string_view remedy = "") {
  fail(ErrorKind::Unsupported, "llama.cpp cannot run this adapter apart from its base, since it ",
       cause, "; merge the two instead", remedy, '.');
}

void require_exportable(const Adapter& adapter, const ModelFile& base, ThreadPool& pool) {
  const nn::LoraConfig lora = adapter.config_for(base.config());
  if (lora.added_tokens != 0) refuse_export("adds tokens");
  for (const nn::ParameterSpec& spec : adaptable_specs(base.config())) {
    if (!lora.copies.contains(spec.name)) continue;
    // PEFT stores a table that it adapts even if that has stayed as it was.
    if (!is_token_table(spec.name) ||
        adapter.values_of(nn::copy_name(spec.name)) !=
            base.read(origin_of(spec, base.config()), DType::F32, pool).values()) {
      refuse_export(concat("replaces all of ", spec.name));
    }
  }
  if (!base.config().tied_head) return;
  if (!adapter.merged_config(base.config()).tied_head)
    refuse_export("changes a head or an embedding that the base has tied");
  if (!lora.tokens.empty()) {
    refuse_export("trains tokens of an embedding that is tied to the head",
                  ", or train with `lora_tokens` none");
  }
}

/// Replacing n rows of a table is an update of rank n, with one factor that picks those rows.
Update update_of_rows(const Adapter& adapter, const nn::ParameterSpec& spec, const ModelFile& base,
                      const Device& cpu, ThreadPool& pool) {
  const std::vector<std::int32_t>& tokens = replaced_tokens(adapter.config(), spec.name);
  const std::int64_t count = std::ssize(tokens);
  const Tensor ids = tensor(tokens, {count}, cpu);
  const Tensor table = tensor(base.read(spec, DType::F32, pool).values(), spec.shape, cpu);
  const Tensor rows = tensor(adapter.values_of(concat(adaptable_layer(spec), '.', kTokenRows)),
                             {1, count, spec.shape[1]}, cpu);
  const Tensor differences = rows - take_rows(table, ids);
  const Tensor picks =
      cast(equal(reshape(ids, {1, count, 1}), arange(spec.shape[0], DType::I32, cpu)), DType::F32);
  if (is_embedding(spec.name)) return {picks, transpose(differences, 1, 2)};
  return {differences, transpose(picks, 1, 2)};
}

/// The update of the file's tensor, which has zeros in the rows of any other parameter within it.
Update as_placed(const Update& update, const Placement& placement, const Shape& whole) {
  const std::int64_t count = update.b.size(0) * update.b.size(1);
  const std::int64_t rank = update.b.size(2);
  const Device cpu = update.b.device();
  std::vector<std::int32_t> sources(whole[0] * whole[1], static_cast<std::int32_t>(count));
  std::int32_t own = 0;
  for (const std::int32_t row : rows_of(placement, count)) sources[row] = own++;
  const Tensor rows =
      concatenate({reshape(update.b, {count, rank}), zeros({1, rank}, DType::F32, cpu)}, 0);
  return {nn::to_order(update.a, placement.columns),
          take_rows(rows, tensor(sources, {whole[0], whole[1]}, cpu))};
}

// Reading

/// Tensors under PEFT's names, which belong to no file.
class MadeTensors : public TensorFile {
 public:
  explicit MadeTensors(std::string source) { source_ = std::move(source); }

  /// As PEFT holds them: A [E · rank, in], and B [out, rank · E].
  void add(const std::string& layer, const Update& update) {
    add(concat(layer, '.', nn::kLoraA), reshape(update.a, {-1, update.a.size(2)}));
    add(concat(layer, '.', nn::kLoraB),
        reshape(permute(update.b, {1, 2, 0}), {update.b.size(1), -1}));
  }

  using TensorFile::sort_by_name;

 private:
  void add(const std::string& name, const Tensor& value) {
    const auto values = std::make_shared<const std::vector<float>>(value.to_vector<float>());
    const Bytes bytes = std::as_bytes(std::span(*values));
    tensors_.push_back({.name = "base_model.model." + name,
                        .type = "F32",
                        .shape = value.shape(),
                        .bytes = bytes,
                        .copy = {bytes, values}});
  }
};

class Reader {
 public:
  Reader(const Gguf& file, const ModelConfig& base) : file_(file), base_(base) {}

  /// The update of each layer, by PEFT's name for it.
  std::map<std::string, Update> read_all() {
    std::map<std::string, Update> layers;
    std::optional<Update> gate;
    for (const nn::ParameterSpec& spec : parameter_specs(base_)) {
      const std::string layer = adaptable_layer(spec);
      std::optional<Update> update = layer.empty() ? std::nullopt : read(spec);
      if (is_experts(spec) && spec.name.ends_with(".gate_proj")) {
        gate = update;
        continue;
      }
      if (layer.ends_with(nn::kExpertInputs)) update = fused(gate, update);
      if (update) layers.emplace(layer, *update);
    }
    for (const StoredTensor& tensor : file_.tensors()) {
      if (!used_.contains(tensor.name)) refuse_misfit("there is no place for its ", tensor.name);
    }
    if (layers.empty()) refuse_damaged(file_.source(), "it has no tensors");
    return layers;
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse_misfit(const Parts&... cause) const {
    fail(ErrorKind::InvalidFile, "The adapter in ", file_.source(),
         " does not fit this model: ", cause..., "; use the model that it was trained on.");
  }

  Tensor read(const std::string& name, const Shape& shape) {
    const StoredTensor& stored = file_.at(name);
    if (stored.shape != shape) refuse_misfit("its ", name, " is ", stored.shape, ", not ", shape);
    used_.insert(name);
    HostTensor values(stored);
    values.recode(DType::F32, pool_);
    return tensor(values.values(), shape, cpu_);
  }

  std::optional<Update> read(const nn::ParameterSpec& spec) {
    const std::vector<Placement> all = family_of(base_).placements(base_, spec, FileFormat::Gguf);
    const auto placement =
        std::ranges::find_if(all, [&](const Placement& own) { return file_.find(own.name + kB); });
    if (placement == all.end()) return std::nullopt;
    const Shape& stored = file_.at(placement->name + kB).shape;
    const std::int64_t rank = stored.empty() ? 1 : std::max<std::int64_t>(stored.back(), 1);
    const Shape whole = extents_of(placement->shape, spec, base_);
    const Shape own = extents_of(spec.shape, spec, base_);
    const auto shape_of = [&](std::int64_t rows, std::int64_t columns) {
      return is_experts(spec) ? Shape{own[0], rows, columns} : Shape{rows, columns};
    };
    const Tensor a = is_embedding(spec.name) ? transpose(read(placement->name + kA, {own[2], rank}))
                                             : read(placement->name + kA, shape_of(rank, own[2]));
    const Tensor b = read(placement->name + kB, shape_of(whole[1], rank));
    const double alpha = file_.metadata().number(kAlphaKey).value_or(0);
    const Tensor scaled =
        reshape(a, {own[0], rank, own[2]}) * (alpha == 0 ? 1 : alpha / static_cast<double>(rank));
    return Update{nn::from_order(scaled, placement->columns),
                  take_rows(reshape(b, {-1, rank}),
                            tensor(rows_of(*placement, own[0] * own[1]), {own[0], own[1]}, cpu_))};
  }

  /// PEFT has one matrix for the gate and the up projection of experts.
  [[nodiscard]] std::optional<Update> fused(const std::optional<Update>& gate,
                                            const std::optional<Update>& up) const {
    std::optional<Update> both;
    for (const std::optional<Update>* half : {&gate, &up}) {
      if (!*half) continue;
      const auto& [a, b] = **half;
      const int axis = family_of(base_).facts().alternates_gate_and_up ? 2 : 1;
      const Tensor nothing = b * 0;
      const Tensor rows = stack(half == &gate ? Tensors{b, nothing} : Tensors{nothing, b}, axis);
      add(both, {a, reshape(rows, {b.size(0), -1, b.size(2)})});
    }
    return both;
  }

  const Gguf& file_;
  const ModelConfig& base_;
  Device cpu_ = host();
  ThreadPool pool_{1};
  std::set<std::string> used_;
};

}  // namespace

bool is_gguf_adapter(const GgufMetadata& metadata) { return metadata.text(kTypeKey) == "adapter"; }

Adapter read_gguf_adapter(const Gguf& file, const ModelConfig& base) {
  const GgufMetadata& metadata = file.metadata();
  if (!is_gguf_adapter(metadata) || metadata.text(kKindKey) != "lora" ||
      metadata.has("adapter.alora.invocation_tokens")) {
    fail(ErrorKind::InvalidFile, file.source(), " is no plain LoRA; name a GGUF file that is one.");
  }
  if (metadata.text(kArchitectureKey) != architecture_of(base)) {
    fail(ErrorKind::InvalidFile, "The adapter in ", file.source(), " is for a ",
         metadata.text(kArchitectureKey).value_or("model of no family"), ", not a ",
         architecture_of(base), "; use the model that it was trained on.");
  }

  // PEFT has one rank for each of these kinds of layer, so the lower ones are filled up.
  const auto kind_of = [](std::string_view layer) {
    if (!nn::is_experts_layer(layer)) return std::string_view();
    return layer.ends_with(nn::kExpertInputs) ? nn::kExpertInputs : nn::kExpertOutputs;
  };
  const std::map<std::string, Update> layers = Reader(file, base).read_all();
  std::map<std::string_view, std::int64_t> ranks{{"", 1}};
  for (const auto& [layer, update] : layers)
    ranks[kind_of(layer)] = std::max(ranks[kind_of(layer)], update.a.size(1));
  MadeTensors tensors(file.source());
  for (const auto& [layer, update] : layers)
    tensors.add(layer, widened(update, ranks[kind_of(layer)]));
  tensors.sort_by_name();

  Json of_experts = Json::object();
  for (const auto& [kind, rank] : ranks) {
    if (!kind.empty()) of_experts.add(kind, rank);
  }
  const Json config = Json::object({{"peft_type", "LORA"},
                                    {"r", ranks[""]},
                                    {"lora_alpha", ranks[""]},
                                    {kRanksKey, of_experts},
                                    {kAlphasKey, of_experts}});
  return {config, tensors, metadata.text(kFingerprintKey).value_or(""), file.source()};
}

void write_gguf_adapter(const Path& path, const Adapter& adapter, const ModelFile& base,
                        DType dtype) {
  const ModelConfig& config = base.config();
  const Device cpu = host();
  ThreadPool pool;
  require_exportable(adapter, base, pool);

  std::map<std::string, std::optional<Update>> updates;
  for (const nn::ParameterSpec& spec : parameter_specs(config)) {
    std::optional<Update> update = adapter.update_of(spec, config, cpu);
    if (is_token_table(spec.name) && !replaced_tokens(adapter.config(), spec.name).empty())
      add(update, update_of_rows(adapter, spec, base, cpu, pool));
    if (!update) continue;
    const std::string_view shared = family_of(config).facts().shared_by_blocks;
    if (!shared.empty() && spec.name.starts_with(shared))
      refuse_export(concat("adapts ", shared, ", which llama.cpp would pass over"));
    const Placement placement =
        base.gguf() ? base.placement_of(spec)
                    : family_of(config).placements(config, spec, FileFormat::Gguf)[0];
    add(updates[placement.name],
        as_placed(*update, placement, extents_of(placement.shape, spec, config)));
  }

  const double alpha = adapter.config().scale() * static_cast<double>(adapter.config().rank);
  std::vector<GgufWriter::Entry> entries;
  Tensors values;
  for (const auto& [name, update] : updates) {
    const Tensor a = update->a * (static_cast<double>(update->a.size(1)) / alpha);
    const bool is_dense = a.size(0) == 1;
    values.push_back(is_dense ? flatten(a, 0, 1) : a);
    if (name == kGgufEmbedding) values.back() = transpose(values.back());
    entries.push_back({name + kA, stored_type_of(Encoding(dtype)), values.back().shape()});
    values.push_back(is_dense ? flatten(update->b, 0, 1) : update->b);
    entries.push_back({name + kB, stored_type_of(Encoding(dtype)), values.back().shape()});
  }
  GgufMetadata metadata;
  metadata.set_text(kArchitectureKey, architecture_of(config));
  metadata.set_text(kTypeKey, "adapter");
  metadata.set_text(kKindKey, "lora");
  metadata.set_number(kAlphaKey, alpha);
  if (!adapter.fingerprint().empty()) metadata.set_text(kFingerprintKey, adapter.fingerprint());
  GgufWriter writer(path, metadata, entries);
  for (const Tensor& value : values) {
    HostTensor stored("", DType::F32, value.shape());
    stored.assign(value.to_vector<float>());
    stored.recode(dtype, pool);
    writer.write(stored.bytes());
  }
  writer.commit();
}

}  // namespace weft::models
