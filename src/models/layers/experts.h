#pragma once

#include <optional>

#include "models/layers/mlp.h"

namespace weft::models {

/// Many gated MLPs, of which a router chooses a few for each token, and weighs their results.
struct ExpertsSpec {
  std::int64_t count = 0;
  std::int64_t chosen = 0;
  std::int64_t width = 0;  ///< Inside each.
  Gating gating = swiglu;
  bool normalizes = true;   ///< As in `ops::Route`.
  bool has_biases = false;  ///< On the router and on all three matrices.
  /// If positive, one more MLP of this width takes every token, behind a sigmoid gate.
  std::int64_t shared_width = 0;
  std::string_view scope = "mlp";
  std::string_view router = "gate";
};

/// The experts that tokens go to: [R, chosen] each.
struct Routing {
  Tensor weights;
  Tensor ids;
};

/// The largest of the f32 logits x · routerᵀ · scale + bias, for x [..., C].
[[nodiscard]] Routing route(const ExpertsSpec& spec, const Tensor& x, const nn::Parameter& router,
                            const Variable& bias = {}, double scale = 1);

/// The experts alone, in the scope "experts", for a family that has a router of its own.
class Experts {
 public:
  Experts(const Site& owner, const ExpertsSpec& spec);
  /// The weighted sum of the experts' results for x [..., C].
  Tensor operator()(const Tensor& x, const Routing& routing) const;

 private:
  /// LoRA's matrices for all experts, in PEFT's shapes: A [E · rank, in] and B [out, rank · E].
  struct Update {
    Variable a, b;
    double scale = 1;
    std::int64_t stacked = 0;  ///< As in `LoraConfig`.
  };
  class Pairs;

  [[nodiscard]] std::optional<Update> declare_update(const Site& site, std::string_view name,
                                                     std::int64_t in, std::int64_t out) const;
  /// The matrix `index`, and its bias, on the rows of the pairs.
  [[nodiscard]] Tensor project(const Pairs& pairs, const Tensor& x, std::size_t index,
                               const Tensor& bias_weights = {}) const;

  ExpertsSpec spec_;
  ModelConfig config_;
  std::vector<nn::Parameter> matrices_;  ///< The gate, the up and the down projection.
  std::vector<Variable> biases_;
  std::optional<Update> gate_up_update_, down_update_;
};

/// The part [E, out, rank] of an adapter's B, as PEFT holds it, that changes the parameter of
/// `spec`.
[[nodiscard]] Tensor update_of_experts(const nn::ParameterSpec& spec, const ModelConfig& config,
                                       const Tensor& b);

[[nodiscard]] Layer make_layer(const Site& block, const ExpertsSpec& spec);

}  // namespace weft::models
