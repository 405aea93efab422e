#pragma once

#include <weft/language_model.h>

#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "formats/json.h"
#include "formats/safetensors.h"
#include "models/adapter_names.h"
#include "models/fingerprint.h"
#include "models/model_file.h"

// LoRA adapters in PEFT's format. Their rows are in transformers' order whatever the base's file
// is, since a model reorders GGUF's queries and keys as it loads them.

namespace weft::models {

class Adapter {
 public:
  [[nodiscard]] static Adapter open(const Path& folder);
  /// Refuses by name each setting in `config` that Weft cannot honour. `name` is for errors.
  Adapter(const Json& config, Safetensors weights, std::string name);

  [[nodiscard]] const nn::LoraConfig& config() const { return config_; }
  /// The same with targets that name just its layers of this base. A short name could also match
  /// the experts, which PEFT lists apart.
  [[nodiscard]] nn::LoraConfig config_for(const ModelConfig& base) const;
  [[nodiscard]] const Safetensors& weights() const { return weights_; }

  /// Throws unless the tensors are just those that the config asks of a model of this shape.
  void require_fit(const ModelConfig& base) const;
  /// Also throws if the adapter has a fingerprint of its base, and this is another model.
  void require_base(const ModelFile& base) const;
  /// The same for the parameters of a model that the adapter has been added to.
  void require_base(const nn::Parameters& adapted, const ModelConfig& base) const;
  /// A parameter such as "model.layers.0.mlp.up_proj.lora_A.weight", in f32.
  [[nodiscard]] Tensor read(std::string_view name, const Device& device) const;
  /// Whether merging changes this parameter of the base.
  [[nodiscard]] bool changes(const nn::ParameterSpec& spec) const;
  /// Applies that change to its `values`, which are in its `held_shape`.
  void merge(const nn::ParameterSpec& spec, const ModelConfig& base, const Device& device,
             std::span<float> values) const;

 private:
  /// As PEFT decides it: by the last parts of the name.
  [[nodiscard]] bool is_target(std::string_view layer) const;
  [[nodiscard]] const StoredTensor* find(std::string_view name) const;
  [[nodiscard]] const StoredTensor& at(std::string_view name) const;
  void merge_experts(const nn::ParameterSpec& spec, const ModelConfig& base, const Device& device,
                     std::span<float> values) const;
  [[nodiscard]] std::vector<float> values_of(std::string_view name) const;
  void require_fingerprint(const AdaptedModel& model) const;
  template <class... Parts>
  [[noreturn]] void refuse_misfit(const Parts&... cause) const;

  std::string name_;
  Safetensors weights_;
  StoredNames stored_names_;
  nn::LoraConfig config_;
  std::set<std::string, std::less<>> targets_;  ///< Those of `config_`.
  bool takes_any_base_ = false;
};

/// Writes the adapter among `parameters` into `folder`.
void write_adapter(const Path& folder, const nn::Parameters& parameters, const ModelConfig& base);
/// Removes one that was there, which would hide a whole model that has replaced it.
void remove_adapter(const Path& folder);

/// What --model and --adapter mean, as local paths.
struct ModelPaths {
  /// Downloads what is on the hub. `model` may be an adapter, if `adapter` is empty.
  [[nodiscard]] static ModelPaths resolve(const std::string& model, const std::string& adapter);

  /// The adapter if that has a tokenizer, and else the base.
  [[nodiscard]] const Path& tokenizer() const;

  Path base;
  std::optional<Path> adapter;
};

}  // namespace weft::models
