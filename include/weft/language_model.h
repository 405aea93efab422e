#pragma once

#include <weft/detail/handle.h>
#include <weft/nn.h>
#include <weft/tensor.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

namespace models {
class Architecture;
}  // namespace models

/// The frequencies of rotary position embedding. Unscaled, pair i of a head of size D has
/// theta^(-2i/D).
struct WEFT_API RopeConfig {
  /// The ways to stretch a context, which transformers calls `rope_type`.
  enum class Scaling : std::uint8_t { None, Linear, Llama3, Yarn };

  double theta = 10000;               ///< The base.
  Scaling scaling = Scaling::None;    ///< Which of the members below apply.
  double factor = 1;                  ///< How far the scaling stretches the context.
  std::int64_t original_context = 0;  ///< Before Llama 3's scaling or YaRN.
  double low_frequency_factor = 1;    ///< Llama 3's.
  double high_frequency_factor = 4;   ///< Llama 3's.
  double beta_fast = 32;              ///< YaRN's.
  double beta_slow = 1;               ///< YaRN's.
  bool truncate = true;               ///< Whether YaRN's ramp begins and ends at whole pairs.
  /// Multiplies queries and keys. 0 takes YaRN's 1 + 0.1 ln(factor), or else 1.
  double attention_factor = 0;
  /// If any, one for each frequency, which it divides further: GGUF's `rope_freqs`.
  std::vector<float> divisors{};

  /// One for each pair of a head, in radians per position.
  [[nodiscard]] std::vector<double> frequencies(std::int64_t head_size) const;
  /// `attention_factor`, or its default.
  [[nodiscard]] double magnitude() const;

  bool operator==(const RopeConfig&) const = default;
};

/// How a model's authors suggest that its tokens be drawn. Each member is as in `GenerateOptions`.
struct SamplingDefaults {
  float temperature = 1;
  std::int64_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float repeat_penalty = 1;

  bool operator==(const SamplingDefaults&) const = default;
};

/// The shape of a language model, and its special tokens.
struct WEFT_API ModelConfig {
  /// The family, such as "gpt2", "llama", "qwen3_5" or "gemma4". docs/models.md lists them all.
  std::string architecture = "gpt2";
  std::int64_t layers = 0;              ///< Transformer blocks.
  std::int64_t heads = 0;               ///< Of the queries.
  std::int64_t width = 0;               ///< Of the residual stream.
  std::int64_t hidden = 0;              ///< The width inside the MLP; 0 takes four times `width`.
  std::int64_t context = 0;             ///< The most tokens of one sequence.
  std::int64_t vocabulary = 0;          ///< Rows of the token embedding.
  float norm_epsilon = 1e-5F;           ///< Added to the variance in each norm.
  bool tied_head = true;                ///< Whether the token embedding also gives the logits.
  std::int32_t bos_id = -1;             ///< The token that begins a text; negative for none.
  std::vector<std::int32_t> eos_ids{};  ///< The tokens that end a text.
  SamplingDefaults sampling{};          ///< From `generation_config.json`.

  // GPT-2 has none of these.
  std::int64_t kv_heads = 0;   ///< Of keys and values; 0 takes `heads`.
  std::int64_t head_size = 0;  ///< 0 takes `width / heads`.
  /// Whether the attention's four projections have biases. Qwen2's first three always do.
  bool attention_bias = false;
  std::int64_t window = 0;  ///< If positive, a token sees only this many, itself included.
  std::int64_t first_windowed_layer = 0;  ///< Earlier layers see all tokens.
  RopeConfig rope{};                      ///< How positions are told apart.
  /// Whether the projections that add to the residual stream start at zero in a fresh model, so
  /// that each block starts as the identity.
  bool zero_init_outputs = false;
  /// Layers after `first_windowed_layer` that see all tokens too, as every fourth of Ministral
  /// does.
  std::vector<std::int64_t> unwindowed_layers{};
  /// What only some families have, such as the number of experts: the text of a JSON object, with
  /// the keys of their `config.json`. A key that is left out has its default.
  std::string settings{};

  /// One of `preset_names`. The character models have 65 tokens; set your tokenizer's number.
  [[nodiscard]] static ModelConfig preset(std::string_view name);
  /// The shapes that Weft knows by name, such as "gpt2" and "char-small".
  [[nodiscard]] static std::vector<std::string> preset_names();

  /// Reads the text of a `config.json`, and refuses by name each setting that Weft cannot honour.
  [[nodiscard]] static ModelConfig from_json(std::string_view text);
  /// The text of a `config.json` for weights of type `dtype`.
  [[nodiscard]] std::string to_json(DType dtype = DType::F32) const;

  /// Throws unless a model of this shape can exist.
  void validate() const;
  /// `hidden`, or its default.
  [[nodiscard]] std::int64_t mlp_width() const { return hidden > 0 ? hidden : 4 * width; }
  /// `kv_heads`, or its default.
  [[nodiscard]] std::int64_t kv_head_count() const { return kv_heads > 0 ? kv_heads : heads; }
  /// `head_size`, or its default.
  [[nodiscard]] std::int64_t head_width() const {
    return head_size > 0 || heads <= 0 ? head_size : width / heads;
  }
  /// The elements of all parameters, with a tied head counted once.
  [[nodiscard]] std::int64_t parameter_count() const;

  bool operator==(const ModelConfig&) const = default;
};

/// llama.cpp's recipes of these names. Each gives a block type to every matrix, with more bits
/// where they matter most. MXFP4 is for the experts alone, beside Q8_0.
// NOLINTNEXTLINE(readability-identifier-naming)
enum class Quantization : std::uint8_t { Q8_0, Q4_0, Q4_K_M, Q6_K, Q5_K_M, MXFP4 };

/// How a model's weights are held.
struct ModelOptions {
  /// F32, F16, BF16, or F64 on the CPU. With a half, norms and biases stay f32. By default a file's
  /// matrices stay as they are, but every weight for training is F32.
  std::optional<DType> dtype{};
  /// Quantises the matrices as they are loaded, instead of giving them a `dtype`.
  std::optional<Quantization> quantization{};
  /// Holds each matrix as the model's files do, rather than in the layout that decodes fastest.
  /// Either kind of model can both train and generate, unless it is quantised. Leave it off for the
  /// frozen base of an adapter.
  bool for_training = false;
  /// For `load`: a LoRA to add, as `with_adapter` takes it.
  std::string adapter{};
};

/// The settings of `LanguageModel::loss`.
struct LossOptions {
  nn::Dropout dropout{};  ///< By default none.
  /// Keeps only each block's input for the backward pass, which computes the rest again.
  bool recompute = false;
  /// i32 [B, T], for rows that hold several examples: a token sees only those with its own id.
  Tensor sequence_ids{};
  /// i32 [B, T]: each token's place in its example, from 0. By default, its place in the row.
  Tensor positions{};
  /// i32 [N]: if given, only these tokens count, and the head runs on no others. Each is an index
  /// into the B · T tokens, or -1 as padding.
  Tensor counted{};
  /// If given, an adapter drops its inputs at its own `dropout` rate, by this key.
  Tensor adapter_key{};
};

/// What goes on inside a model, for ids [B, T]. The tensors are lazy, so only those that are read
/// cost anything. Pass those that you want to `evaluate` first, and they share one pass.
struct Activations {
  /// The residual stream [B, T, width] before each block, and then after the last.
  Tensors hidden;
  /// The last of them after the final norm, which transformers gives in its place.
  Tensor normalized;
  /// For each block, the weights [B, heads, T, T] that each query, a row, gives to each key. A
  /// block that does not attend has no tensor here.
  Tensors attention;
};

/// A causal language model on a device. Copies share the parameters.
class WEFT_API LanguageModel {
 public:
  /// Takes each parameter from `source`, by its name in transformers, and holds it as it is given.
  /// Unless the model is `for_training`, any matrix may be quantised.
  LanguageModel(const ModelConfig& config, const nn::ParameterSource& source, const Device& device,
                bool for_training = false);

  /// Loads a Hugging Face folder or a GGUF file, or `owner/name` or `owner/name:FILE.gguf` from
  /// the hub. A LoRA folder gives the base that it names, with the adapter added.
  [[nodiscard]] static LanguageModel load(const std::string& source, const Device& device,
                                          const ModelOptions& options = {});
  /// Loads the bytes of a safetensors file, which are not needed afterwards.
  [[nodiscard]] static LanguageModel from_memory(const ModelConfig& config,
                                                 std::span<const std::byte> safetensors,
                                                 const Device& device,
                                                 const ModelOptions& options = {});
  /// Loads the bytes of a GGUF file, which are not needed afterwards.
  [[nodiscard]] static LanguageModel from_memory(std::span<const std::byte> gguf,
                                                 const Device& device,
                                                 const ModelOptions& options = {});
  /// A fresh model, initialised as its paper says. A quantised one has random blocks.
  [[nodiscard]] static LanguageModel random(const ModelConfig& config, std::uint64_t seed,
                                            const Device& device, const ModelOptions& options = {});

  /// This model with a fresh adapter, which changes nothing until it is trained. The two share the
  /// base's weights, which are frozen in the new one and may have any type. Under mixed
  /// precision, a base in f32 is narrowed again at each step, so load it as a half.
  [[nodiscard]] LanguageModel with_lora(const nn::LoraConfig& config, std::uint64_t seed = 0) const;
  /// The same with a saved adapter: a folder in PEFT's format, a GGUF file, or `owner/name` on the
  /// hub.
  [[nodiscard]] LanguageModel with_adapter(const std::string& source) const;
  /// The same from the contents of `adapter_config.json` and `adapter_model.safetensors`.
  [[nodiscard]] LanguageModel with_adapter(std::string_view config,
                                           std::span<const std::byte> safetensors) const;

  /// Private to Weft: the same with all the adapters of `adapted`, for `nn::AdapterChoice`.
  [[nodiscard]] LanguageModel with_all(std::span<const LanguageModel> adapted) const;

  /// Writes `config.json` and `model.safetensors`, each atomically, into `folder`, which
  /// transformers can then load. It makes the folder if need be, and replaces those files.
  /// Quantised matrices are decoded to f16, and sampling defaults go to `generation_config.json`.
  /// A model with an adapter writes only that, as the two files that PEFT loads.
  void save(const std::string& folder) const;

  /// The model's shape and special tokens.
  [[nodiscard]] const ModelConfig& config() const;
  /// Where its weights are, and where its inputs must be.
  [[nodiscard]] const Device& device() const;
  /// BF16 if any matrix is bf16 or quantised, else F16 if any is f16, else the parameters' type. A
  /// KV cache has it too, and a model in BF16 takes `Precision::Mixed` for `MixedBf16`.
  [[nodiscard]] DType dtype() const;
  /// Named as transformers names them, such as "transformer.h.0.ln_1.weight". An adapter's are
  /// among them, and its settings are their `lora()`.
  [[nodiscard]] const nn::Parameters& parameters() const;

  /// The logits [B, T, vocabulary] of the token after each of the i32 `ids` [B, T]. Here and below,
  /// an id beyond the vocabulary throws or gives NaN, as in an `nn::Embedding`.
  [[nodiscard]] Tensor logits(const Tensor& ids) const;
  /// The sum of -ln p(target) over the i32 `targets` [B, T], each of which follows the ids up to
  /// its place. A negative target adds nothing.
  [[nodiscard]] Tensor loss(const Tensor& ids, const Tensor& targets,
                            const LossOptions& options = {}) const;
  /// The terms of that sum, as [B, T], or as [N] with `counted`. DPO and other losses that weigh
  /// tokens start from these, and no more than a chunk of the logits exists at once.
  [[nodiscard]] Tensor token_losses(const Tensor& ids, const Tensor& targets,
                                    const LossOptions& options = {}) const;

  /// Every hidden state and attention map for the i32 `ids` [B, T].
  [[nodiscard]] Activations look_inside(const Tensor& ids) const;
  /// The logits [..., vocabulary] that the final norm and the head make of any layer's `hidden`
  /// state [..., width]: the "logit lens".
  [[nodiscard]] Tensor logits_from_hidden(const Tensor& hidden) const;

  /// The network itself. It is private to Weft.
  [[nodiscard]] const models::Architecture& architecture() const;

 private:
  struct WEFT_PRIVATE Contents;
  explicit LanguageModel(std::shared_ptr<const Contents> contents);

  detail::Handle<const Contents> contents_;
};

}  // namespace weft
