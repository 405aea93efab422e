#include "models/convert.h"

#include <weft/tokenizer.h>

#include <algorithm>

#include "base/fail.h"
#include "formats/hub.h"
#include "formats/json_file.h"
#include "formats/model_folder.h"
#include "models/adapter.h"
#include "models/architecture.h"
#include "models/config_file.h"
#include "models/file_plan.h"
#include "models/gguf_adapter.h"
#include "models/gguf_config.h"
#include "models/model_file.h"
#include "models/origin.h"
#include "models/pooling.h"
#include "models/precision.h"
#include "models/rounding.h"
#include "models/weights.h"
#include "text/definition.h"
#include "text/gguf_tokenizer.h"
#include "text/tokenizer_files.h"

namespace weft::models {
namespace {

/// llama.cpp's number for a file's mix of types.
std::int64_t file_type_number(Quantization quantization) {
  switch (quantization) {
    case Quantization::Q4_0: return 2;
    case Quantization::Q8_0: return 7;
    case Quantization::Q4_K_M: return 15;
    case Quantization::Q5_K_M: return 17;
    case Quantization::MXFP4: return 38;
    case Quantization::Q6_K: break;
  }
  return 18;
}

std::int64_t file_type_number(DType dtype) {
  if (dtype == DType::BF16) return 32;
  return dtype == DType::F16 ? 1 : 0;
}

/// Blocks are decoded to f16, which rounds them far less than they were rounded already.
DType unquantized(const Encoding& encoding) {
  const auto* dtype = std::get_if<DType>(&encoding);
  return dtype ? *dtype : DType::F16;
}

/// Those of `marks` that the result of converting `file` gets.
Metadata marks_after(const ModelFile& file, bool merges, const ModelOptions& type) {
  const bool was_quantized = is_quantised(file) || file.has_mark(marks::kDecoded);
  Metadata result;
  const auto mark = [&](const char* name, bool applies) {
    if (applies) result[name] = "true";
  };
  mark(marks::kDecoded, was_quantized && !type.quantization);
  mark(marks::kMerged, merges || file.has_mark(marks::kMerged));
  mark(marks::kMergedOverBlocks,
       (merges && was_quantized) || file.has_mark(marks::kMergedOverBlocks));
  return result;
}

/// The hidden folder in which a model is written before it replaces the one in `folder`.
class Draft {
 public:
  explicit Draft(const Path& folder) : path_(folder / kReplacementFolder) {
    remove_entry(path_);
    create_folder(path_);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const Path& path() const { return path_; }

 private:
  Path path_;
};

class Conversion {
 public:
  /// Without a `file`, the weights are drawn by `seed`.
  Conversion(const ModelConfig& config, const ModelFile* file, const Adapter* adapter,
             std::uint64_t seed, const ConvertOptions& options)
      : config_(config), file_(file), adapter_(adapter), seed_(seed), options_(options) {
    check_options(options.weights);
    require(options.weights.dtype != DType::F64, "Files hold no f64 weights; convert to f32.");
    if (file) marks_ = marks_after(*file, adapter != nullptr, options.weights);
    const Quantization blocks = options.weights.quantization.value_or(Quantization::Q8_0);
    require(blocks == Quantization::Q8_0 || !marks_.contains(marks::kMergedOverBlocks),
            "Rounding to fewer than 8 bits would erase a fine-tune that is merged into a quantised "
            "base; convert to q8_0 or f16, or merge the adapter into the unquantised model.");
  }

  void write_gguf(const Path& path, GgufMetadata metadata) {
    const auto tables = gguf_header_of(config_).tables;
    plan_ =
        plan_file(config_, FileFormat::Gguf, [&](const auto& spec) { return encoding_of(spec); });
    std::vector<GgufWriter::Entry> entries;
    for (PlannedTensor& tensor : plan_) {
      if (tensor.name() == kGgufPositions) tensor.encoding = DType::F32;
      entries.push_back({tensor.name(), stored_type_of(tensor.encoding), tensor.shape()});
    }
    for (const auto& [name, values] : tables)
      entries.push_back({name, "F32", {std::ssize(values)}});
    describe_types(metadata);
    metadata.erase(marks::kDecoded);
    for (const auto& [name, value] : marks_) metadata.set_text(name, value);
    GgufWriter writer(path, metadata, entries);
    ThreadPool pool(options_.threads);
    const ParameterReader read = reader(pool);
    for (const PlannedTensor& tensor : plan_) writer.write(tensor.assemble(read, pool).bytes());
    for (const auto& [name, values] : tables) writer.write(std::as_bytes(std::span(values)));
    writer.commit();
  }

  void write_folder(const Path& folder, const std::optional<Tokenizer>& tokenizer,
                    const std::optional<Pooling>& pooling = {}) {
    require(!options_.weights.quantization, "Only GGUF holds quantised weights; end the name ",
            folder, " in .gguf, or convert to f16, bf16 or f32.");
    plan_ = plan_file(config_, FileFormat::Folder,
                      [&](const auto& spec) { return unquantized(encoding_of(spec)); });
    const Draft draft(folder);
    ThreadPool pool(options_.threads);
    write_safetensors(draft.path() / "model.safetensors", plan_, reader(pool), marks_, pool);
    write_config(draft.path(), config_, dense_type());
    if (tokenizer) tokenizer->save(draft.path().string());
    if (pooling) write_pooling(*pooling, config_, draft.path());
    replace_model(draft.path(), folder);
  }

 private:
  [[nodiscard]] Encoding encoding_of(const nn::ParameterSpec& spec) const {
    const Encoding stored =
        file_ ? file_->encoding_of(origin_of(spec, file_->config())) : DType::F16;
    const bool decodes =
        adapter_ && (!options_.weights.quantization || adapter_->changes(spec, file_->config()));
    return chosen_encoding(spec, config_, options_.weights, decodes ? unquantized(stored) : stored);
  }

  /// The type by which a model without quantised matrices is known, since its vectors are f32.
  [[nodiscard]] DType dense_type() const {
    for (const DType half : {DType::BF16, DType::F16}) {
      if (std::ranges::count(plan_, Encoding(half), &PlannedTensor::encoding) > 0) return half;
    }
    return DType::F32;
  }

  void describe_types(GgufMetadata& metadata) const {
    const std::string key = "general.file_type";
    if (const auto quantization = options_.weights.quantization) {
      metadata.set_integer(key, file_type_number(*quantization));
      metadata.set_integer("general.quantization_version", 2);
    } else if (std::ranges::all_of(plan_, [](const PlannedTensor& tensor) {
                 return std::holds_alternative<DType>(tensor.encoding);
               })) {
      metadata.set_integer(key, file_type_number(dense_type()));
    }
  }

  /// A parameter of the file. An update is added in f32, so the sum is rounded only once.
  [[nodiscard]] HostTensor read(const nn::ParameterSpec& spec, const Encoding& encoding,
                                const nn::ColumnOrder& order, const Device& cpu,
                                ThreadPool& pool) const {
    const bool merges = adapter_ && adapter_->changes(spec, file_->config());
    const bool has_update =
        merges || (file_->has_mark(marks::kMerged) && file_->encoding_of(spec) != encoding);
    if (!has_update) return file_->read(spec, encoding, pool, order);
    std::vector<float> values = merges ? adapter_->merged(spec, *file_, cpu, pool)
                                       : file_->read(spec, DType::F32, pool).values();
    HostTensor tensor(spec.name, DType::F32, spec.held_shape());
    tensor.assign(values);
    tensor.recode(DType::F32, pool, order);
    if (can_round_stochastically(encoding)) {
      values = tensor.values();
      round_stochastically(values, encoding, key_of(spec, 0));
      tensor.assign(values);
    }
    tensor.recode(encoding, pool, order);
    return tensor;
  }

  /// It reports the progress, and gives back the memory of each parameter when it reads the next.
  [[nodiscard]] ParameterReader reader(ThreadPool& pool) const {
    const Device cpu = Device::open("cpu", {.threads = adapter_ ? options_.threads : 1});
    const auto total = static_cast<double>(config_.parameter_count());
    return [=, this, &pool, done = 0.0, last = std::optional<nn::ParameterSpec>()](
               const nn::ParameterSpec& spec, const Encoding& encoding,
               const nn::ColumnOrder& order) mutable {
      if (file_ && last) file_->evict(origin_of(*last, file_->config()));
      last = spec;
      HostTensor tensor = file_ ? read(spec, encoding, order, cpu, pool)
                                : HostTensor::random(spec, encoding, seed_, pool);
      done += static_cast<double>(element_count(spec.shape));
      if (options_.progress) options_.progress(done / total);
      return tensor;
    };
  }

  const ModelConfig& config_;
  const ModelFile* file_;
  const Adapter* adapter_;
  std::uint64_t seed_;
  const ConvertOptions& options_;
  Metadata marks_;
  std::vector<PlannedTensor> plan_;
};

std::optional<Tokenizer> tokenizer_in(const Path& source) {
  // One that Weft cannot read is an error, since the result would silently lack it.
  if (!Tokenizer::is_in(source.string()) && !text::has_tokenizer_files(source)) return std::nullopt;
  return Tokenizer::load(source.string());
}

GgufMetadata metadata_of(const ModelConfig& config, const std::optional<Tokenizer>& tokenizer) {
  GgufMetadata metadata = gguf_header_of(config).metadata;
  if (tokenizer) write_gguf_metadata(*tokenizer, config.vocabulary, metadata);
  add_end_ids(config, metadata);
  return metadata;
}

/// A GGUF file keeps all that it says of itself, such as its licence, but is written in one part.
GgufMetadata metadata_of(const Gguf& file, const ModelConfig& config) {
  GgufMetadata metadata = file.metadata();
  // Blocks that only draft later tokens are not carried over, so no key may count them.
  GgufHeader own = gguf_header_of(config);
  if (const std::string drafts = own.prefix + "nextn_predict_layers"; metadata.has(drafts)) {
    metadata.erase(drafts);
    for (const std::string& key : own.metadata.keys()) {
      if (!key.starts_with(own.prefix)) own.metadata.erase(key);
    }
    metadata.merge(own.metadata);
  }
  for (const std::string& key : metadata.keys()) {
    if (key.starts_with("split.")) metadata.erase(key);
  }
  return metadata;
}

/// An adapter's tokenizer may have another template, and give its tokens other roles.
void take_tokenizer(const Tokenizer& own, const std::optional<Tokenizer>& base,
                    std::int64_t vocabulary, GgufMetadata& metadata) {
  if (base && own.fingerprint() == base->fingerprint() &&
      own.end_of_text() == base->end_of_text()) {
    write_gguf_templates(own, metadata);
  } else {
    write_gguf_metadata(own, vocabulary, metadata);
  }
}

/// The merged model has one tokenizer, so its config names the ends of text of both, and those of
/// the adapter's generation config.
ModelConfig with_all_ends(ModelConfig config, const ModelPaths& paths) {
  std::vector<std::int32_t> ids;
  for (const Path& source : {paths.base, paths.tokenizer()}) {
    const std::optional<Tokenizer> tokenizer = tokenizer_in(source);
    if (!tokenizer) continue;
    const text::Definition& definition = tokenizer->definition();
    ids.insert(ids.end(), definition.ends_of_turn.begin(), definition.ends_of_turn.end());
    if (definition.end_of_text) ids.push_back(*definition.end_of_text);
  }
  if (const Path file = *paths.adapter / "generation_config.json"; is_file(file)) {
    ModelConfig own = config;
    read_generation(read_json_file(file), own);
    config.eos_ids = own.eos_ids;
  }
  for (const std::int32_t id : ids) {
    if (id < config.vocabulary && std::ranges::count(config.eos_ids, id) == 0)
      config.eos_ids.push_back(id);
  }
  return config;
}

}  // namespace

void convert(const Path& source, const Path& out, const ConvertOptions& options) {
  const ModelPaths paths = ModelPaths::resolve(source.string(), options.weights.adapter);
  const ModelFile file = ModelFile::open(paths.base);
  ModelConfig config = file.config();
  ConvertOptions chosen = options;
  std::optional<Adapter> adapter;
  if (paths.adapter) {
    adapter = Adapter::open(*paths.adapter, config);
    adapter->require_base(file);
    config = with_all_ends(adapter->merged_config(config), paths);
    chosen.weights.adapter.clear();
  }
  Conversion conversion(config, &file, adapter ? &*adapter : nullptr, 0, chosen);
  if (out.extension() != ".gguf") {
    conversion.write_folder(out, tokenizer_in(paths.tokenizer()), read_pooling(paths.base, config));
  } else if (file.gguf()) {
    GgufMetadata metadata = metadata_of(*file.gguf(), config);
    if (config.vocabulary != file.config().vocabulary) {
      metadata.erase(gguf_header_of(config).prefix + "vocab_size");
      if (const std::optional<Tokenizer> tokenizer = tokenizer_in(paths.tokenizer()))
        write_gguf_metadata(*tokenizer, config.vocabulary, metadata);
    } else if (paths.tokenizer() != paths.base) {
      take_tokenizer(tokenizer_in(paths.tokenizer()).value(), tokenizer_in(paths.base),
                     config.vocabulary, metadata);
    }
    add_end_ids(config, metadata);
    conversion.write_gguf(out, metadata);
  } else {
    GgufMetadata metadata = metadata_of(config, tokenizer_in(paths.tokenizer()));
    if (const auto pooling = read_pooling(paths.base, config))
      write_pooling(*pooling, config, metadata);
    if (!adapter) set_origin(lasting_name(paths.base.string()), metadata);
    conversion.write_gguf(out, metadata);
  }
}

void convert_adapter(const Path& source, const Path& out, const ModelOptions& options) {
  const ModelPaths paths = ModelPaths::resolve(source.string(), options.adapter);
  require(paths.adapter.has_value(), source, " is no adapter; name one, or give it as `adapter`.");
  require(!options.quantization && options.dtype != DType::F64,
          "An adapter is written as f32, f16 or bf16; choose one of those as its `type`.");
  const ModelFile file = ModelFile::open(paths.base);
  const Adapter adapter = Adapter::open(*paths.adapter, file.config());
  adapter.require_base(file);
  write_gguf_adapter(out, adapter, file, options.dtype.value_or(DType::F32));
}

void write_random(const ModelConfig& config, std::uint64_t seed, const Path& out,
                  const ConvertOptions& options) {
  Conversion conversion(config, nullptr, nullptr, seed, options);
  if (out.extension() == ".gguf") {
    conversion.write_gguf(out, metadata_of(config, std::nullopt));
  } else {
    conversion.write_folder(out, std::nullopt);
  }
}

}  // namespace weft::models
