#pragma once

#include <weft/nn.h>
#include <weft/tensor.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

namespace models {
class Architecture;
}  // namespace models

/// The shape of a language model, and its special tokens.
struct ModelConfig {
  std::string architecture = "gpt2";
  std::int64_t layers = 0;
  std::int64_t heads = 0;
  std::int64_t width = 0;
  std::int64_t hidden = 0;  ///< The width inside the MLP; 0 takes four times `width`.
  std::int64_t context = 0;
  std::int64_t vocabulary = 0;
  float norm_epsilon = 1e-5F;
  bool tied_head = true;     ///< Whether the token embedding also gives the logits.
  std::int32_t bos_id = -1;  ///< Negative for none.
  std::vector<std::int32_t> eos_ids{};

  /// One of `preset_names`. The character models have 65 tokens; set your tokenizer's number.
  [[nodiscard]] static ModelConfig preset(std::string_view name);
  [[nodiscard]] static std::vector<std::string> preset_names();

  /// Reads the text of a `config.json`, and refuses by name each setting that Weft cannot honour.
  [[nodiscard]] static ModelConfig from_json(std::string_view text);
  /// The text of a `config.json` for weights of type `dtype`.
  [[nodiscard]] std::string to_json(DType dtype = DType::F32) const;

  /// Throws unless a model of this shape can exist.
  void validate() const;
  [[nodiscard]] std::int64_t mlp_width() const { return hidden > 0 ? hidden : 4 * width; }
  [[nodiscard]] std::int64_t parameter_count() const;

  bool operator==(const ModelConfig&) const = default;
};

struct ModelOptions {
  /// F32, F16, or F64 on the CPU. With F16, norms and biases stay f32.
  DType dtype = DType::F32;
  /// Holds each matrix as the model's files do, rather than in the layout that decodes fastest.
  /// Either kind of model can both train and generate.
  bool for_training = false;
};

struct LossOptions {
  nn::Dropout dropout{};
  /// Keeps only each block's input for the backward pass, which computes the rest again.
  bool recompute = false;
};

/// A causal language model on a device. Copies share the parameters.
class LanguageModel {
 public:
  /// Loads a Hugging Face folder, or `owner/name` from the hub.
  [[nodiscard]] static LanguageModel load(const std::string& source, const Device& device,
                                          const ModelOptions& options = {});
  /// Loads the bytes of a safetensors file, which are not needed afterwards.
  [[nodiscard]] static LanguageModel from_memory(const ModelConfig& config,
                                                 std::span<const std::byte> safetensors,
                                                 const Device& device,
                                                 const ModelOptions& options = {});
  /// A fresh model, initialised as its paper says.
  [[nodiscard]] static LanguageModel random(const ModelConfig& config, std::uint64_t seed,
                                            const Device& device, const ModelOptions& options = {});

  /// Writes `config.json` and `model.safetensors`, each atomically, into `folder`, which
  /// transformers can then load. It makes the folder if need be, and replaces those two files.
  void save(const std::string& folder) const;

  [[nodiscard]] const ModelConfig& config() const;
  [[nodiscard]] const Device& device() const;
  [[nodiscard]] DType dtype() const;
  /// Named as transformers names them, such as "transformer.h.0.ln_1.weight".
  [[nodiscard]] const nn::Parameters& parameters() const;

  /// The logits [B, T, vocabulary] of the token after each of the i32 `ids` [B, T].
  [[nodiscard]] Tensor logits(const Tensor& ids) const;
  /// The sum of -ln p(target) over the i32 `targets` [B, T], each of which follows the ids up to
  /// its place. A negative target adds nothing.
  [[nodiscard]] Tensor loss(const Tensor& ids, const Tensor& targets,
                            const LossOptions& options = {}) const;

  /// The network itself, whose type is private to Weft.
  [[nodiscard]] const models::Architecture& architecture() const;

 private:
  struct Contents;
  LanguageModel(const ModelConfig& config, const nn::ParameterSource& source, const Device& device,
                const ModelOptions& options);

  std::shared_ptr<const Contents> contents_;
};

}  // namespace weft
