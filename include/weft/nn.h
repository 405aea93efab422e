#pragma once

#include <weft/ops.h>
#include <weft/tensor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace weft::nn {

/// What a layer asks for when it declares a parameter.
struct ParameterSpec {
  std::string name;  ///< With its scopes, such as "h.0.ln_1.weight".
  Shape shape;       ///< As the layer defines it; a Linear's weight is [in, out].
  /// Whether the layer holds the matrix transposed, and so must be given it that way.
  bool transposed = false;
  /// The normal distribution that a fresh value is drawn from.
  float mean = 0;
  float deviation = 0;
};

struct Parameter {
  ParameterSpec spec;
  Variable variable;
};

/// Gives each parameter its first value: a random one, or one from a file.
using ParameterSource = std::function<Tensor(const ParameterSpec&)>;

/// Draws f32 parameters on `device`. A value depends only on the seed, the name and the shape.
[[nodiscard]] ParameterSource random_parameters(std::uint64_t seed, const Device& device);

/// The named parameters of a model, which its layers declare as they are built. Copies and scopes
/// share one list.
class Parameters {
 public:
  explicit Parameters(ParameterSource source);

  /// The same list, where `name` and a dot go before each new name.
  [[nodiscard]] Parameters scope(std::string_view name) const;
  /// Declares a parameter. Its name must be new.
  [[nodiscard]] Variable add(ParameterSpec spec) const;
  /// Lets go of the source, and of any file that it reads. Nothing can be declared afterwards.
  void close();

  /// All parameters, of every scope, in the order of their declaration.
  [[nodiscard]] const std::vector<Parameter>& list() const;
  [[nodiscard]] std::vector<Variable> variables() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  std::string prefix_;
};

/// How a Linear holds its weight. Neither costs a copy; a product with a single row is faster with
/// `OutIn`.
enum class WeightLayout : std::uint8_t { InOut, OutIn };

struct LinearOptions {
  bool bias = true;
  WeightLayout layout = WeightLayout::InOut;
  float deviation = 0.02F;  ///< Of a fresh weight. A fresh bias is zero.
};

/// x · weight + bias.
class Linear {
 public:
  Linear(const Parameters& parameters, std::int64_t in, std::int64_t out,
         const LinearOptions& options = {});
  [[nodiscard]] Tensor operator()(const Tensor& x) const;

 private:
  Variable weight_;
  Variable bias_;
  WeightLayout layout_;
};

class LayerNorm {
 public:
  LayerNorm(const Parameters& parameters, std::int64_t width, float epsilon = 1e-5F);
  [[nodiscard]] Tensor operator()(const Tensor& x) const;

 private:
  Variable gain_;
  Variable bias_;
  float epsilon_;
};

class Embedding {
 public:
  Embedding(const Parameters& parameters, std::int64_t rows, std::int64_t width,
            float deviation = 0.02F);
  /// The rows at the i32 `ids` [...], as [..., width].
  [[nodiscard]] Tensor operator()(const Tensor& ids) const;
  [[nodiscard]] Tensor table() const { return table_.value(); }

 private:
  Variable table_;
};

/// A dropout rate and the key that decides the masks. Give it a new key at each step, and each use
/// within a step its own `site`. The default drops nothing.
struct Dropout {
  float rate = 0;
  Tensor key{};

  /// The same rate, with a key that is independent for each `index`.
  [[nodiscard]] Dropout site(std::uint32_t index) const;
  [[nodiscard]] Tensor operator()(const Tensor& x) const;
};

/// The keys and values of past tokens, for every layer of a model, in blocks of positions.
class KvCache {
 public:
  static constexpr std::int64_t kBlockSize = 64;

  struct Dimensions {
    std::int64_t layers = 0;
    std::int64_t heads = 0;  ///< Of keys and values.
    std::int64_t head_size = 0;
  };

  /// Room for `positions` tokens of each of `sequences` sequences.
  KvCache(const Dimensions& dimensions, std::int64_t sequences, std::int64_t positions, DType dtype,
          const Device& device);

  [[nodiscard]] const Variable& layer(std::size_t index) const { return layers_.at(index); }
  /// The layout of new tokens with these `spans`, where row b belongs to sequence b.
  [[nodiscard]] CacheLayout layout(const Tensor& spans) const { return {spans, blocks_}; }

 private:
  std::vector<Variable> layers_;
  Tensor blocks_;
};

/// Causal self-attention with `heads` heads over x [B, T, C].
class SelfAttention {
 public:
  /// `qkv` maps C to 3C: the queries, then the keys, then the values. `output` maps C to C.
  SelfAttention(Linear qkv, Linear output, std::int64_t heads);

  /// Attends within x. `dropout` applies to the attention weights.
  [[nodiscard]] Tensor operator()(const Tensor& x, const Dropout& dropout = {}) const;
  /// Stores x's keys and values in `cache`, a layer of a KvCache, and attends to all stored there.
  [[nodiscard]] Tensor operator()(const Tensor& x, const Variable& cache,
                                  const CacheLayout& layout) const;

 private:
  [[nodiscard]] Tensors project(const Tensor& x) const;

  Linear qkv_;
  Linear output_;
  std::int64_t heads_;
};

}  // namespace weft::nn
