#pragma once

#include <weft/language_model.h>

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.h"
#include "formats/safetensors.h"
#include "models/adapter_names.h"
#include "models/fingerprint.h"
#include "models/model_file.h"
#include "models/model_paths.h"

// LoRA adapters in PEFT's format. Their rows are in transformers' order whatever the base's file
// is, since a model reorders GGUF's queries and keys as it loads them.

namespace weft::models {

/// What an adapter adds to a matrix, or to that of each of E experts: B A, with the scale in A.
struct Update {
  Tensor a;  ///< [E, rank, in]
  Tensor b;  ///< [E, out, rank]
};

class Adapter {
 public:
  [[nodiscard]] static Adapter open(const Path& folder);
  /// A folder, or a GGUF file for llama.cpp, whose names mean something only for a known `base`.
  [[nodiscard]] static Adapter open(const Path& path, const ModelConfig& base);
  /// Refuses by name each setting in `config` that Weft cannot honour. `name` is for errors.
  Adapter(const Json& config, const Safetensors& weights, std::string name);
  Adapter(const Json& config, TensorFile weights, std::string fingerprint, std::string name);

  [[nodiscard]] const nn::LoraConfig& config() const { return config_; }
  /// The same as it applies to this base. A short target could also match the experts, which PEFT
  /// lists apart.
  [[nodiscard]] nn::LoraConfig config_for(const ModelConfig& base) const;
  [[nodiscard]] const TensorFile& weights() const { return weights_; }
  /// Of its base; empty if it has none.
  [[nodiscard]] const std::string& fingerprint() const { return fingerprint_; }

  /// Throws unless the tensors are just those that the config asks of a model of this shape.
  void require_fit(const ModelConfig& base) const;
  /// Also throws if the adapter has a fingerprint of its base, and this is another model.
  void require_base(const ModelFile& base) const;
  /// The same for the parameters of a model that the adapter has been added to.
  void require_base(const nn::Parameters& adapted, const ModelConfig& base) const;

  /// A parameter such as "model.layers.0.mlp.up_proj.lora_A.weight", in its `held_shape`. It is in
  /// f32, unless it is a copy that is not trained, which stays in its stored type.
  [[nodiscard]] Tensor read(const nn::ParameterSpec& spec, const Device& device) const;
  /// The same by its name, as it is stored and in f32.
  [[nodiscard]] std::vector<float> values_of(std::string_view name) const;
  /// Nothing unless the parameter's layer has an A and a B.
  [[nodiscard]] std::optional<Update> update_of(const nn::ParameterSpec& spec,
                                                const ModelConfig& base,
                                                const Device& device) const;

  // Merging gives a model that may have more tokens than its base, and a head of its own.
  [[nodiscard]] ModelConfig merged_config(const ModelConfig& base) const;
  /// Whether this parameter of the merged model differs from its base's.
  [[nodiscard]] bool changes(const nn::ParameterSpec& spec, const ModelConfig& base) const;
  /// Its values, in its `held_shape`.
  [[nodiscard]] std::vector<float> merged(const nn::ParameterSpec& spec, const ModelFile& base,
                                          const Device& device, ThreadPool& pool) const;

 private:
  /// As PEFT decides it: by the last parts of the name.
  [[nodiscard]] bool is_target(std::string_view layer) const;
  [[nodiscard]] const StoredTensor* find(std::string_view name) const;
  [[nodiscard]] const StoredTensor& at(std::string_view name) const;
  [[nodiscard]] Tensor tensor_of(std::string_view name, const Device& device) const;
  /// The tokens of the base with this adapter.
  [[nodiscard]] std::int64_t vocabulary(const ModelConfig& base) const;
  /// The name of the copy that stands for a parameter, or nothing.
  [[nodiscard]] std::string copy_of(const std::string& name, const ModelConfig& base) const;
  void require_fingerprint(const AdaptedModel& model) const;
  template <class... Parts>
  [[noreturn]] void refuse_misfit(const Parts&... cause) const;

  std::string name_;
  TensorFile weights_;
  std::string fingerprint_;
  StoredNames stored_names_;
  nn::LoraConfig config_;
  std::set<std::string, std::less<>> targets_;  ///< Those of `config_`.
  bool takes_any_base_ = false;
};

/// The parameter of the `base` from which one of a merged model starts.
[[nodiscard]] nn::ParameterSpec origin_of(nn::ParameterSpec spec, const ModelConfig& base);

/// The fingerprint of the base of the adapter among `adapted`.
[[nodiscard]] std::string fingerprint_text(const nn::Parameters& adapted, const ModelConfig& base);

/// Writes the adapter among `parameters` into `folder`. If its base is a GGUF file, `origin` is the
/// model on the hub that this was made from, if that is known.
void write_adapter(const Path& folder, const nn::Parameters& parameters, const ModelConfig& base,
                   const std::string& origin);
/// Removes one that was there, which would hide a whole model that has replaced it.
void remove_adapter(const Path& folder);

}  // namespace weft::models
