#pragma once

#include "models/family.h"
#include "models/transformer.h"

namespace weft::models {

/// What the decoders since Llama have in common: the names of their settings and tensors, and a
/// `Transformer`. A family overrides a function to add its own part, before or after this one's.
class StandardFamily : public Family {
 public:
  struct Traits {
    /// A JSON object of transformers' defaults, where they differ from Llama's.
    std::string_view defaults = "{}";
    bool has_windows = false;
    bool has_optional_bias = false;  ///< Whether "attention_bias" counts.
    /// Whether GGUF has the two rows that RoPE pairs up as neighbours, where transformers has them
    /// half a head apart.
    bool gguf_pairs_neighbours = false;
    bool uses_gelu = false;  ///< In its MLPs, in place of SiLU.
  };

  StandardFamily(Facts facts, const Traits& traits) : Family(std::move(facts)), traits_(traits) {}

  [[nodiscard]] ModelConfig from_json(Json json, const std::string& source) const override;
  [[nodiscard]] Json to_json(const ModelConfig& config) const override;
  [[nodiscard]] ModelConfig from_gguf(const GgufKeys& keys) const override;
  void to_gguf(const ModelConfig& config, GgufHeader& header) const override;

  void validate(const ModelConfig& config) const override;
  [[nodiscard]] std::unique_ptr<Architecture> build(const ModelConfig& config,
                                                    const nn::Parameters& parameters,
                                                    bool for_training) const override;
  [[nodiscard]] std::vector<Placement> placements(const ModelConfig& config,
                                                  const nn::ParameterSpec& spec,
                                                  FileFormat format) const override;
  [[nodiscard]] bool may_skip(const ModelConfig& config, std::string_view tensor) const override;

  /// Llama's, whose every block has an `AttentionSpec` and an `MlpSpec`.
  [[nodiscard]] virtual Blueprint blueprint(const ModelConfig& config) const;
  /// How many elements of a head the config's `rope` turns.
  [[nodiscard]] virtual std::int64_t rotary_size(const ModelConfig& config) const;

 protected:
  /// The share of each head that RoPE turns, for a family that lists this among its settings.
  static constexpr std::string_view kRotaryShare = "partial_rotary_factor";

  /// A config with the `Traits::defaults` of the keys that it lacks.
  [[nodiscard]] Json with_defaults(Json json) const;

 private:
  [[nodiscard]] bool has_setting(std::string_view key) const;

  Traits traits_;
};

/// Whether a JSON object has the key, even with null.
[[nodiscard]] bool has_key(const Json& json, std::string_view key);

}  // namespace weft::models
