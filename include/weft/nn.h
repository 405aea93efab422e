#pragma once

#include <weft/detail/handle.h>
#include <weft/ops.h>
#include <weft/quantized.h>
#include <weft/tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weft::nn {

/// The order of the axes of a Linear's weight: in memory, or in a file.
enum class WeightLayout : std::uint8_t { InOut, OutIn };

/// What a parameter is for, where that changes how it is treated.
enum class ParameterRole : std::uint8_t {
  Plain,
  LinearWeight,  ///< [in, out], which PyTorch's files hold as [out, in].
  Buffer,        ///< Saved and loaded but never trained, as a running mean is.
};

/// What a layer asks for when it declares a parameter.
struct WEFT_API ParameterSpec {
  std::string name{};  ///< With its scopes, such as "h.0.ln_1.weight".
  Shape shape{};       ///< As the layer defines it; a Linear's weight is [in, out].
  /// Whether the layer holds the matrix transposed, and so must be given it that way.
  bool transposed = false;
  float mean = 0;       ///< Of the normal distribution that a fresh value is drawn from.
  float deviation = 0;  ///< Its standard deviation.
  ParameterRole role = ParameterRole::Plain;

  /// `shape`, reversed if `transposed`.
  [[nodiscard]] Shape held_shape() const;
};

/// An order in which a quantised matrix may hold its columns, since those cannot move without being
/// rounded again. They make `groups` groups of several runs, and the first run of every group comes
/// first, then the second ones, and so on. One group is the plain order.
struct ColumnOrder {
  std::int64_t groups = 1;
  std::int64_t run = 1;  ///< Neighbouring columns that stay together.

  bool operator==(const ColumnOrder&) const = default;
};

/// The value of a parameter: a tensor, or a quantised matrix. Products and lookups take either.
class WEFT_API Weight {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  /// Either converts by itself.
  Weight(Tensor dense) : dense_(std::move(dense)) {}
  Weight(QuantizedMatrix matrix, ColumnOrder columns = {})
      : quantized_(std::move(matrix)), columns_(columns) {}
  // NOLINTEND(google-explicit-constructor)

  /// The tensor, or the matrix's packed rows.
  [[nodiscard]] const Tensor& data() const { return quantized_ ? quantized_.packed() : dense_; }
  /// How the matrix is quantised; none for a tensor.
  [[nodiscard]] std::optional<BlockType> block_type() const;
  /// How the packed rows hold the columns. All other functions take and give the plain order.
  [[nodiscard]] ColumnOrder columns() const { return columns_; }
  /// The tensor's, or [out, in] for the matrix.
  [[nodiscard]] Shape shape() const;
  /// The tensor, or the matrix decoded to f32.
  [[nodiscard]] Tensor dense() const;
  /// The rows from `begin` up to `end`.
  [[nodiscard]] Weight rows(std::int64_t begin, std::int64_t end) const;

  /// x [..., in] times the transpose of this matrix [out, in], plus an optional bias [out].
  [[nodiscard]] Tensor project(const Tensor& x, const Tensor& bias = {}) const;
  /// The rows at the i32 `ids` [...], as [..., in].
  [[nodiscard]] Tensor take(const Tensor& ids) const;

 private:
  // Exactly one of them is set.
  Tensor dense_;
  QuantizedMatrix quantized_;
  ColumnOrder columns_;
};

/// One entry of `Parameters`.
struct WEFT_API Parameter {
  ParameterSpec spec;  ///< As it was declared, with its whole name.
  /// Holds the weight's `data`. Parameters that are joined share one, and lie one below the other.
  Variable variable;
  std::int64_t first_row = 0;             ///< Where it begins in `variable`.
  std::optional<BlockType> block_type{};  ///< Set if it is quantised.
  bool frozen = false;                    ///< Whether training leaves it as it is.
  ColumnOrder columns{};                  ///< As in `Weight`.

  /// The current value, transposed if the spec says so. The matrices of experts, [experts, out,
  /// in], lie one below the other if they are quantised.
  [[nodiscard]] Weight value() const;
  /// The same for the whole variable: with the rows of all parameters that it is joined to.
  [[nodiscard]] Weight whole() const;
};

/// Gives each parameter its first value, in its `held_shape`: a random one, or one from a file. It
/// is asked once for each, so it need never hold more than one on the host.
using ParameterSource = std::function<Weight(const ParameterSpec&)>;

/// Draws f32 parameters on `device`. A value depends only on the seed, the name and the shape.
[[nodiscard]] WEFT_API ParameterSource random_parameters(std::uint64_t seed, const Device& device);

/// Low-rank adaptation, from "LoRA" (Hu et al., 2021): a frozen matrix W [out, in] acts as
/// W + scale · B A, and only A [rank, in] and B [out, rank] are trained.
struct WEFT_API LoraConfig {
  std::int64_t rank = 16;  ///< The inner extent of B A.
  double alpha = 0;        ///< The scale is alpha / rank. 0 takes twice the rank.
  /// The layers to adapt, as patterns of `Parameters::freeze`, such as "q_proj". None takes every
  /// Linear and projection, and all experts. A language model's embedding and head are adapted only
  /// if they are named, as "embed_tokens" and "lm_head". Each then changes alone, even if tied.
  std::vector<std::string> targets{};
  bool rank_stabilized = false;  ///< Makes the scale alpha / sqrt(rank).
  /// What a saved adapter names as its base: a path, or a name on the hub. Empty takes the one that
  /// the model was loaded from.
  std::string base{};
  /// For a language model, tokens whose rows of the embedding are trained too, as by PEFT's
  /// `trainable_token_indices`. A model can only learn to write a token that its base never saw if
  /// that token's row of the head changes. A tied head shares these rows.
  std::vector<std::int32_t> tokens{};
  std::vector<std::int32_t> head_tokens{};  ///< The same for a head that is not tied.

  /// A rank and an alpha for the matrices of experts, each of which has its own A and B. A rank of
  /// 0 takes `rank` over the number of experts, but at least 1, so that all together train about as
  /// many values as one MLP would. An alpha of 0 keeps the scale.
  struct ForExperts {
    std::int64_t rank = 0;
    double alpha = 0;

    bool operator==(const ForExperts&) const = default;
  };
  ForExperts expert_inputs{};   ///< For "experts.gate_up_proj", the gate and the up projection.
  ForExperts expert_outputs{};  ///< For "experts.down_proj".

  /// The share of A's inputs that are dropped in training; see `LossOptions::adapter_key`.
  float dropout = 0;
  /// For a language model, modules of which a copy is trained whole, by the last parts of their
  /// names: PEFT's `modules_to_save`, such as "lm_head" or "norm".
  std::vector<std::string> whole{};
  /// For a language model, rows to add to the embedding and the head, each as the mean of the
  /// others. List them among the `tokens` to train them.
  std::int64_t added_tokens = 0;

  /// Private to Weft: a parameter that the adapter has in place of its base's.
  struct Copy {
    Shape shape;
    bool trains = true;

    bool operator==(const Copy&) const = default;
  };
  std::map<std::string, Copy, std::less<>> copies{};  ///< Private to Weft: by the base's names.

  /// Private to Weft: if positive, each rank holds this many adapters side by side.
  std::int64_t stacked = 0;

  /// The factor on B A.
  [[nodiscard]] double scale() const;

  bool operator==(const LoraConfig&) const = default;
};

/// The named parameters of a model, which its layers declare as they are built. Copies and scopes
/// share one list.
class WEFT_API Parameters {
 public:
  /// An empty list, whose parameters will take their first values from `source`.
  explicit Parameters(ParameterSource source);

  /// A list that only notes the specs of its parameters, and so needs no device. Layers can be
  /// built in it, but not called.
  [[nodiscard]] static Parameters without_values();

  /// The same list, where `name` and a dot go before each new name.
  [[nodiscard]] Parameters scope(std::string_view name) const;
  /// Declares a parameter. Its name must be new, and its source must not quantise it.
  [[nodiscard]] Variable add(ParameterSpec spec) const;
  /// Declares parameters that may be quantised. Neighbours of one type and width are joined in one
  /// variable, so that one kernel can read them all. Returns one entry for each spec.
  [[nodiscard]] std::vector<Parameter> add_joined(std::vector<ParameterSpec> specs) const;
  /// Lets go of the source, and of any file that it reads. Nothing can be declared afterwards.
  void close() const;
  /// What this scope puts before each new name.
  [[nodiscard]] const std::string& prefix() const { return prefix_; }

  /// All parameters, of every scope, in the order of their declaration.
  [[nodiscard]] const std::vector<Parameter>& list() const;
  /// Their variables, each once.
  [[nodiscard]] std::vector<Variable> variables() const;
  /// The parameter with this whole name.
  [[nodiscard]] Parameter at(std::string_view name) const;

  /// Leaves the parameters that match out of `trainable`, and throws if none does. A pattern
  /// matches any run of a name's whole parts, and `*` any text: "h.1", "bias" and "ln_*" all match
  /// "h.1.ln_2.bias", and "h.1" does not match "h.10.ln_2.bias".
  void freeze(std::string_view pattern) const;
  /// The reverse. A quantised parameter and a buffer are always frozen.
  void unfreeze(std::string_view pattern) const;
  /// The variables that are not frozen, each once: what an optimiser takes.
  [[nodiscard]] std::vector<Variable> trainable() const;
  /// The number of their elements.
  [[nodiscard]] std::int64_t trainable_count() const;

  /// Writes a safetensors file, atomically, with each parameter under its name and in its spec's
  /// shape. A quantised one is decoded to f16. With `OutIn`, the weights of Linears are transposed,
  /// and the file is a state dict for PyTorch.
  void save(const std::string& path, WeightLayout layout = WeightLayout::InOut) const;
  /// Assigns each parameter its value from such a file, or from PyTorch's state dict. If one is
  /// missing or has another shape, or the file holds other tensors too, it throws and changes
  /// nothing. The `layout` of the file's Linears is needed only where the file cannot tell it, and
  /// the error then says so.
  void load(const std::string& path, std::optional<WeightLayout> layout = {}) const;

  /// A new list to build the same layers in again. They share their parameters with this list,
  /// frozen, and those that `config` targets add "lora_A.weight" and "lora_B.weight" from `source`.
  /// Its `close` throws if a target has matched no layer.
  [[nodiscard]] Parameters adapted(LoraConfig config, ParameterSource source) const;
  /// The adapter's settings in a list that is `adapted`, and else none.
  [[nodiscard]] const std::optional<LoraConfig>& lora() const;

 private:
  struct WEFT_PRIVATE Shared;
  Parameters() = default;
  [[nodiscard]] Parameter add_copy(ParameterSpec spec, const LoraConfig::Copy& copy) const;
  [[nodiscard]] Weight first_value(const ParameterSpec& spec) const;

  detail::Handle<Shared> shared_;
  std::string prefix_;
};

/// The settings of `Linear`.
struct LinearOptions {
  bool bias = true;  ///< Whether it has one.
  /// How it holds its weight, which changes neither the result nor the saved file. A product with a
  /// single row is faster with `OutIn`, and only that can be quantised.
  WeightLayout layout = WeightLayout::InOut;
  /// The standard deviation of a fresh weight; by default 1 / sqrt(in), which keeps the input's
  /// variance. A fresh bias is zero.
  std::optional<float> deviation{};
};

class LowRankUpdate;  ///< What LoRA adds to a layer. It is private to Weft.

/// x · weight + bias. Like every layer, its copies share its parameters.
class WEFT_API Linear {
 public:
  /// Declares "weight" [in, out], and "bias" [out] if asked for.
  Linear(const Parameters& parameters, std::int64_t in, std::int64_t out,
         const LinearOptions& options = {});
  /// x [..., in] as [..., out].
  [[nodiscard]] Tensor operator()(const Tensor& x) const;

 private:
  Parameter weight_;
  Variable bias_;
  std::shared_ptr<const LowRankUpdate> update_;
};

/// The settings of `Projections`.
struct ProjectionOptions {
  bool bias = false;  ///< Whether each output has one.
  /// Holds the weights as one matrix, as far as their types agree, for one product in all.
  bool joined = false;
  std::optional<float> deviation{};  ///< As in `LinearOptions`.
};

/// Linear maps of one input, each with a weight [out, in] as PyTorch defines it.
class WEFT_API Projections {
 public:
  /// One of the maps.
  struct Output {
    std::string name;       ///< The scope of its weight and its bias.
    std::int64_t size = 0;  ///< The extent of its result.
  };

  /// Declares "NAME.weight" [size, in] for each output, and "NAME.bias" [size] if asked for.
  Projections(const Parameters& parameters, std::int64_t in, const std::vector<Output>& outputs,
              const ProjectionOptions& options = {});
  /// One result [..., size] for each output.
  [[nodiscard]] Tensors operator()(const Tensor& x) const;

 private:
  std::vector<Parameter> weights_;
  std::vector<Parameter> biases_;
  std::shared_ptr<const LowRankUpdate> update_;
};

/// `rms_norm` with a gain that is trained.
class WEFT_API RmsNorm {
 public:
  /// Declares "weight" [width], which is fresh as ones.
  RmsNorm(const Parameters& parameters, std::int64_t width, float epsilon = 1e-5F);
  /// Normalises x [..., width].
  [[nodiscard]] Tensor operator()(const Tensor& x) const;

 private:
  Variable gain_;
  float epsilon_;
};

/// `layer_norm` with a gain and a bias that are trained.
class WEFT_API LayerNorm {
 public:
  /// Declares "weight" and "bias" [width], which are fresh as ones and zeros.
  LayerNorm(const Parameters& parameters, std::int64_t width, float epsilon = 1e-5F);
  /// Normalises x [..., width].
  [[nodiscard]] Tensor operator()(const Tensor& x) const;

 private:
  Variable gain_;
  Variable bias_;
  float epsilon_;
};

/// A table with a row to train for each id.
class WEFT_API Embedding {
 public:
  /// Declares "weight" [rows, width], which is fresh with this standard deviation.
  Embedding(const Parameters& parameters, std::int64_t rows, std::int64_t width,
            float deviation = 0.02F);
  /// The rows at the integer `ids` [...], as [..., width]. A negative id is padding, and gives
  /// zeros. An id beyond the table throws if its value is known already. Within `compile`, or if it
  /// has yet to be computed, its row is NaN.
  [[nodiscard]] Tensor operator()(const Tensor& ids) const;
  /// The whole table, as for a classifier that is tied to it.
  [[nodiscard]] Weight table() const { return table_.whole(); }

 private:
  Parameter table_;
};

/// A dropout rate and the key that decides the masks. Give it a new key at each step, and each use
/// within a step its own `site`. The default drops nothing.
struct WEFT_API Dropout {
  float rate = 0;  ///< The share of elements to zero.
  Tensor key{};    ///< From `random_key` or `fold_key`.

  /// The same rate, with a key that is independent for each `index`.
  [[nodiscard]] Dropout site(std::uint32_t index) const;
  /// `dropout` of x at this rate, with this key.
  [[nodiscard]] Tensor operator()(const Tensor& x) const;
};

/// Causal self-attention with `heads` heads over x [B, T, C].
class WEFT_API SelfAttention {
 public:
  /// `qkv` maps C to 3C: the queries, then the keys, then the values. `output` maps C to C.
  SelfAttention(Linear qkv, Linear output, std::int64_t heads);

  /// Attends within x. `dropout` applies to the attention weights, and `sequence_ids` is as in
  /// `AttentionOptions`.
  [[nodiscard]] Tensor operator()(const Tensor& x, const Dropout& dropout = {},
                                  const Tensor& sequence_ids = {}) const;
  /// Stores x's keys and values in `cache`, and attends to all there, as `cached_attention` does.
  [[nodiscard]] Tensor operator()(const Tensor& x, const Variable& cache,
                                  const CacheLayout& layout) const;
  /// The weights [B, heads, T, T] that each query, a row, gives to each key.
  [[nodiscard]] Tensor weights(const Tensor& x) const;

 private:
  [[nodiscard]] Tensors project(const Tensor& x) const;

  Linear qkv_;
  Linear output_;
  std::int64_t heads_;
};

}  // namespace weft::nn
