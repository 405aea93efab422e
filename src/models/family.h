#pragma once

#include <weft/language_model.h>

#include <memory>
#include <string_view>
#include <variant>
#include <vector>

#include "formats/json.h"
#include "models/architecture.h"
#include "models/gguf_keys.h"
#include "models/placement.h"

namespace weft::models {

/// A number or a switch that `ModelConfig` has no member for, and so keeps in its `settings`.
struct Setting {
  std::string_view key;  ///< In `config.json`.
  /// The value where a file names none, which also gives the type.
  std::variant<std::int64_t, double, bool> usual;
  std::string_view gguf_key{};  ///< Without one, the family carries it over by other means.
};

/// The GGUF name of a layer, or of one parameter. Both are given without their block's prefix.
struct Role {
  std::string_view name;
  std::string_view gguf_name;
};

struct Preset {
  std::string_view name;
  ModelConfig config;
};

/// All that Weft knows about one architecture: its settings and its tensors in both formats, and
/// its network. Each lives in a file of `families/`, and nothing else tells them apart.
class Family {
 public:
  struct Facts {
    std::string_view name;                      ///< As `ModelConfig::architecture`.
    std::vector<std::string_view> model_types;  ///< In `config.json`. The first is the one written.
    /// The `model_type` of a model that has this one as its `text_config`, beside a vision tower.
    std::string_view wrapper{};
    std::string_view class_name;  ///< In transformers.
    std::string_view gguf_name;
    std::vector<Setting> settings{};
    std::vector<Role> roles{};  ///< They come before the usual ones.

    std::string_view embedding = "model.embed_tokens.weight";
    std::string_view blocks = "model.layers.";  ///< Before each block's number.
    std::string_view
        shared_by_blocks{};            ///< A layer outside them that LoRA treats as one of theirs.
    bool has_in_out_matrices = false;  ///< Whether those of its blocks are [in, out].
    bool alternates_gate_and_up = false;  ///< In transformers' fused matrices of experts.
    double dropout = 0;                   ///< With which it was trained.
    bool is_encoder =
        false;  ///< Whether each token sees later ones too, so that it cannot generate.
  };

  explicit Family(Facts facts) : facts_(std::move(facts)) {}
  virtual ~Family() = default;

  [[nodiscard]] const Facts& facts() const { return facts_; }

  // The config in both formats, apart from the special tokens and the sampling defaults. Reading
  // refuses by name each setting that the network would not honour.
  [[nodiscard]] virtual ModelConfig from_json(Json json, const std::string& source) const = 0;
  [[nodiscard]] virtual Json to_json(const ModelConfig& config) const = 0;
  [[nodiscard]] virtual ModelConfig from_gguf(const GgufKeys& keys) const = 0;
  virtual void to_gguf(const ModelConfig& config, GgufHeader& header) const = 0;

  /// Throws unless such a model can exist, given that the sizes which all models have are in range.
  virtual void validate(const ModelConfig& config) const = 0;
  /// The network, which declares its parameters under the names that transformers gives them.
  [[nodiscard]] virtual std::unique_ptr<Architecture> build(const ModelConfig& config,
                                                            const nn::Parameters& parameters,
                                                            bool for_training) const = 0;

  /// The ways in which files hold a parameter. Weft writes the first.
  [[nodiscard]] virtual std::vector<Placement> placements(const ModelConfig& config,
                                                          const nn::ParameterSpec& spec,
                                                          FileFormat format) const;
  /// Whether a file's tensor is known to have no effect on the logits, or has been read as a
  /// setting. Any other that the network does not ask for is refused.
  [[nodiscard]] virtual bool may_skip(const ModelConfig& config, std::string_view tensor) const = 0;
  [[nodiscard]] virtual std::vector<Preset> presets() const { return {}; }

  /// A parameter's block, and its name within that. Outside the blocks, those are -1 and its name.
  [[nodiscard]] std::pair<std::int64_t, std::string_view> locate(std::string_view name) const;
  /// What llama.cpp's converter calls a parameter, such as "blk.3.attn_q.weight".
  [[nodiscard]] std::string gguf_name_of(std::string_view name) const;

 protected:
  /// The config's `settings`, with the usual value of each that it lacks.
  [[nodiscard]] Json settings_of(const ModelConfig& config) const;
  static void set(ModelConfig& config, std::string_view key, Json value);
  /// These carry the `Facts::settings` over.
  void read_settings(const Json& json, ModelConfig& config) const;
  void read_settings(const GgufKeys& keys, ModelConfig& config) const;
  void write_settings(const ModelConfig& config, GgufHeader& header) const;

 private:
  Facts facts_;
};

using Families = std::vector<std::unique_ptr<const Family>>;

[[nodiscard]] const Families& families();
/// Throws `Unsupported` if there is none.
[[nodiscard]] const Family& family_of(const ModelConfig& config);

[[noreturn]] void refuse_to_generate(std::string_view architecture);
/// Throws that for an encoder.
void require_decoder(const ModelConfig& config);
/// "a, b or c" of what `name_of(facts)` gives for all families, each name once.
[[nodiscard]] std::string family_choices(std::string_view Family::Facts::* name);

}  // namespace weft::models
