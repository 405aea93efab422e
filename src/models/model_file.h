#pragma once

#include <weft/language_model.h>

#include <variant>

#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "models/host_tensor.h"

namespace weft::models {

/// A model on disk or in memory, in either format. It gives each parameter as transformers has it.
class ModelFile {
 public:
  /// A Hugging Face folder or a GGUF file. An adapter's folder gives its base alone.
  [[nodiscard]] static ModelFile open(const Path& model);
  ModelFile(ModelConfig config, Safetensors weights);
  explicit ModelFile(Gguf file);

  [[nodiscard]] const ModelConfig& config() const { return config_; }
  /// Null for safetensors.
  [[nodiscard]] const Gguf* gguf() const { return std::get_if<Gguf>(&file_); }

  /// How a parameter is stored, with bf16 counted as f16. Throws if it is missing, or has another
  /// shape, or a type that Weft lacks.
  [[nodiscard]] Encoding encoding_of(const nn::ParameterSpec& spec) const;
  /// A parameter in its `held_shape`. Its bytes may be the file's.
  [[nodiscard]] HostTensor read(const nn::ParameterSpec& spec, const Encoding& encoding,
                                ThreadPool& pool) const;
  /// Gives back the memory that reading a parameter has taken.
  void evict(const nn::ParameterSpec& spec) const;

 private:
  [[nodiscard]] const TensorFile& tensors() const;
  [[nodiscard]] const StoredTensor& stored_for(const nn::ParameterSpec& spec) const;

  ModelConfig config_;
  std::variant<Safetensors, Gguf> file_;
};

}  // namespace weft::models
