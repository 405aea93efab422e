#include "models/convert.h"

#include <weft/tokenizer.h>

#include <algorithm>

#include "base/fail.h"
#include "models/adapter.h"
#include "models/architecture.h"
#include "models/config_file.h"
#include "models/gguf_config.h"
#include "models/gguf_layout.h"
#include "models/model_file.h"
#include "models/weights.h"
#include "text/gguf_tokenizer.h"

namespace weft::models {
namespace {

/// llama.cpp's number for a file's mix of types.
std::int64_t file_type_number(Quantization quantization) {
  switch (quantization) {
    case Quantization::Q4_0: return 2;
    case Quantization::Q8_0: return 7;
    case Quantization::Q4_K_M: return 15;
    case Quantization::Q6_K: break;
  }
  return 18;
}

/// What a replaced model may have left in its folder, and the new one would be read with.
void remove_companions(const Path& folder) {
  for (const char* name :
       {"generation_config.json", "tokenizer.json", "tokenizer_config.json", "vocab.json",
        "merges.txt", "added_tokens.json", "special_tokens_map.json", "chat_template.jinja"}) {
    std::error_code ignored;
    std::filesystem::remove(folder / name, ignored);
  }
}

class Conversion {
 public:
  /// Without a `file`, the weights are drawn by `seed`.
  Conversion(const ModelConfig& config, const ModelFile* file, const Adapter* adapter,
             std::uint64_t seed, const ConvertOptions& options)
      : config_(config), file_(file), adapter_(adapter), seed_(seed), options_(options) {
    check_options(options.weights);
    require(options.weights.dtype != DType::F64, "Files hold no f64 weights; convert to f32.");
  }

  void write_gguf(const Path& path, GgufMetadata metadata) {
    std::vector<GgufWriter::Entry> entries;
    for (nn::ParameterSpec& spec : parameter_specs(config_)) {
      const GgufSlot slot = gguf_slot(spec, config_);
      spec.transposed = slot.transposed;
      const Encoding encoding = slot.name == kGgufPositions ? DType::F32 : encoding_of(spec);
      entries.push_back({slot.name, stored_type_of(encoding), spec.held_shape()});
      steps_.push_back({std::move(spec), encoding, slot.pairs});
    }
    const std::vector<float> divisors = gguf_rope_divisors(config_);
    if (!divisors.empty()) {
      entries.push_back({std::string(kGgufRopeDivisors), "F32", {std::ssize(divisors)}});
    }
    describe_types(metadata);
    GgufWriter writer(path, metadata, entries);
    write_parameters(writer);
    writer.write(std::as_bytes(std::span(divisors)));
    writer.commit();
  }

  void write_folder(const Path& folder, const std::optional<Tokenizer>& tokenizer) {
    require(!options_.weights.quantization, "Only GGUF holds quantised weights; end the name ",
            folder, " in .gguf, or convert to f16 or f32.");
    std::vector<SafetensorsWriter::Entry> entries;
    for (nn::ParameterSpec& spec : parameter_specs(config_)) {
      spec.transposed = false;
      const DType dtype = encoding_of(spec) == Encoding(DType::F32) ? DType::F32 : DType::F16;
      entries.push_back({spec.name, dtype, spec.shape});
      steps_.push_back({std::move(spec), dtype, 0});
    }
    create_folder(folder);
    SafetensorsWriter writer(folder / "model.safetensors", entries);
    write_parameters(writer);
    writer.commit();
    remove_companions(folder);
    remove_adapter(folder);
    write_config(folder, config_, is_all_f32() ? DType::F32 : DType::F16);
    if (tokenizer) tokenizer->save(folder.string());
  }

 private:
  struct Step {
    nn::ParameterSpec spec;
    Encoding encoding;
    std::int64_t pairs;  ///< As in `GgufSlot`.
  };

  [[nodiscard]] Encoding encoding_of(const nn::ParameterSpec& spec) const {
    const Encoding stored = file_ ? file_->encoding_of(spec) : DType::F16;
    return chosen_encoding(spec, config_, options_.weights, stored);
  }

  [[nodiscard]] bool is_all_f32() const {
    return std::ranges::all_of(
        steps_, [](const Step& step) { return step.encoding == Encoding(DType::F32); });
  }

  void describe_types(GgufMetadata& metadata) const {
    const std::string key = "general.file_type";
    if (const auto quantization = options_.weights.quantization) {
      metadata.set_integer(key, file_type_number(*quantization));
      metadata.set_integer("general.quantization_version", 2);
    } else if (std::ranges::all_of(steps_, [](const Step& step) {
                 return std::holds_alternative<DType>(step.encoding);
               })) {
      metadata.set_integer(key, is_all_f32() ? 0 : 1);
    }
  }

  /// A parameter of the file. An update is added in f32, so the sum is rounded only once.
  [[nodiscard]] HostTensor read(const nn::ParameterSpec& spec, const Encoding& encoding,
                                const Device& cpu, ThreadPool& pool) const {
    const Tensor update = adapter_ ? adapter_->update_of(spec, config_, cpu) : Tensor();
    if (!update) return file_->read(spec, encoding, pool);
    HostTensor tensor = file_->read(spec, DType::F32, pool);
    tensor.add(update.to_vector<float>());
    tensor.recode(encoding, pool);
    return tensor;
  }

  template <class Writer>
  void write_parameters(Writer& writer) const {
    ThreadPool pool(options_.threads);
    const Device cpu = Device::open("cpu", {.threads = adapter_ ? options_.threads : 1});
    const auto total = static_cast<double>(config_.parameter_count());
    std::int64_t done = 0;
    for (const auto& [spec, encoding, pairs] : steps_) {
      HostTensor tensor =
          file_ ? read(spec, encoding, cpu, pool) : HostTensor::random(spec, encoding, seed_, pool);
      if (pairs > 0) tensor.transpose_rows(2, pairs);
      writer.write(tensor.bytes());
      if (file_) file_->evict(spec);
      done += element_count(spec.shape);
      if (options_.progress) options_.progress(static_cast<double>(done) / total);
    }
  }

  const ModelConfig& config_;
  const ModelFile* file_;
  const Adapter* adapter_;
  std::uint64_t seed_;
  const ConvertOptions& options_;
  std::vector<Step> steps_;
};

std::optional<Tokenizer> tokenizer_in(const Path& source) {
  if (!Tokenizer::is_in(source.string())) return std::nullopt;
  return Tokenizer::load(source.string());
}

GgufMetadata metadata_of(const ModelConfig& config, const std::optional<Tokenizer>& tokenizer) {
  GgufMetadata metadata = gguf_metadata_of(config);
  if (tokenizer) write_gguf_metadata(*tokenizer, config.vocabulary, metadata);
  add_end_ids(config, metadata);
  return metadata;
}

/// A GGUF file keeps all that it says of itself, such as its licence, but is written in one part.
GgufMetadata metadata_of(const Gguf& file) {
  GgufMetadata metadata = file.metadata();
  for (const std::string& key : metadata.keys()) {
    if (key.starts_with("split.")) metadata.erase(key);
  }
  return metadata;
}

/// An adapter cannot change its base's vocabulary, but may have been taught another template.
void take_chat_template(const Path& adapter, GgufMetadata& metadata) {
  const std::string text = Tokenizer::load(adapter.string()).chat_template();
  if (!text.empty()) metadata.set_text("tokenizer.chat_template", text);
}

}  // namespace

void convert(const Path& source, const Path& out, const ConvertOptions& options) {
  const ModelPaths paths = ModelPaths::resolve(source.string(), options.weights.adapter);
  const ModelFile file = ModelFile::open(paths.base);
  ConvertOptions chosen = options;
  std::optional<Adapter> adapter;
  if (paths.adapter) {
    adapter = Adapter::open(*paths.adapter);
    adapter->require_fit(file.config());
    chosen.weights.adapter.clear();
    if (!chosen.weights.quantization)
      chosen.weights.dtype = options.weights.dtype.value_or(DType::F16);
  }
  Conversion conversion(file.config(), &file, adapter ? &*adapter : nullptr, 0, chosen);
  if (out.extension() != ".gguf") {
    conversion.write_folder(out, tokenizer_in(paths.tokenizer()));
  } else if (file.gguf()) {
    GgufMetadata metadata = metadata_of(*file.gguf());
    if (paths.tokenizer() != paths.base) take_chat_template(paths.tokenizer(), metadata);
    conversion.write_gguf(out, metadata);
  } else {
    conversion.write_gguf(out, metadata_of(file.config(), tokenizer_in(paths.tokenizer())));
  }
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
