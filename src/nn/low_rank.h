#pragma once

#include <weft/nn.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace weft::nn {

/// What follows a layer's name in those of its adapter's matrices, as in PEFT.
inline constexpr std::string_view kLoraA = "lora_A.weight";
inline constexpr std::string_view kLoraB = "lora_B.weight";

/// The name of an adapter's copy of a parameter, as in PEFT: "norm.modules_to_save.weight".
[[nodiscard]] std::string copy_name(std::string_view parameter);
/// The reverse, and nothing for any other name.
[[nodiscard]] std::string original_name(std::string_view copy);
/// Whether the adapter trains a copy of this layer, which then needs no A and B.
[[nodiscard]] bool trains_whole(const LoraConfig& config, std::string_view layer);

/// The layers of a mixture of experts that an adapter may have, as PEFT names them.
inline constexpr std::string_view kExpertInputs = "experts.gate_up_proj";
inline constexpr std::string_view kExpertOutputs = "experts.down_proj";

[[nodiscard]] inline bool is_experts_layer(std::string_view layer) {
  return layer.ends_with(kExpertInputs) || layer.ends_with(kExpertOutputs);
}

/// `config` with the rank and the alpha that it gives such a layer of that many experts.
[[nodiscard]] LoraConfig for_experts(LoraConfig config, std::string_view layer,
                                     std::int64_t experts);

/// That of a fresh A, as in PEFT. B is zero, so a fresh adapter changes nothing.
[[nodiscard]] float deviation_of_a(std::int64_t in);

/// Whether a target `matches` the layer, or either half of the experts' fused inputs.
[[nodiscard]] bool names_layer(std::string_view target, std::string_view layer);
/// Whether `config` adapts the layer of this name.
[[nodiscard]] bool is_target(const LoraConfig& config, std::string_view layer);
/// The names of the layers that have an adapter, such as "model.layers.0.mlp.up_proj".
[[nodiscard]] std::vector<std::string> adapted_layers(const Parameters& parameters);

/// Several adapters can serve one batch as a single one whose rank is the sum of theirs, if each
/// row zeroes the others' parts of A x. While this lives, the graphs that this thread builds give
/// row b the adapter `rows[b]`, or none if that is -1.
class AdapterChoice {
 public:
  explicit AdapterChoice(Tensor rows);
  ~AdapterChoice();
  AdapterChoice(const AdapterChoice&) = delete;
  AdapterChoice& operator=(const AdapterChoice&) = delete;

  /// The i32 [B].
  [[nodiscard]] static const Tensor& current();

 private:
  Tensor rows_;
  const AdapterChoice* previous_;
};

/// `x` with zeros where its rows have not chosen the adapter. Its first axes hold the `rows` in
/// order, and its last has runs of `width` for each of `adapters` in turn.
[[nodiscard]] Tensor only_chosen(const Tensor& x, std::int64_t adapters, std::int64_t width,
                                 const Tensor& rows = AdapterChoice::current());

/// While this lives, the adapters in the graphs that this thread builds drop some of their inputs.
class AdapterDropout {
 public:
  explicit AdapterDropout(Dropout dropout);
  ~AdapterDropout();
  AdapterDropout(const AdapterDropout&) = delete;
  AdapterDropout& operator=(const AdapterDropout&) = delete;

  /// The input of the A that has this `site`.
  [[nodiscard]] static Tensor apply(const Tensor& x, std::uint32_t site);

 private:
  Dropout previous_;
};

/// The terms scale · B A x of linear maps of one input. Their As are joined, so x is read once.
class LowRankUpdate {
 public:
  /// Declares the matrices of those `outputs` that the list's LoRA targets; null if there are none.
  /// An output without a name is the scope's own.
  [[nodiscard]] static std::shared_ptr<const LowRankUpdate> declare(
      const Parameters& parameters, std::int64_t in,
      const std::vector<Projections::Output>& outputs);

  /// Adds the terms to `results`, which has one tensor for each output.
  void add_to(Tensors& results, const Tensor& x) const;

 private:
  struct Term {
    std::size_t output = 0;
    Variable b;
  };

  Variable a_;  ///< [terms · rank, in]
  std::vector<Term> terms_;
  double scale_ = 1;
  std::uint32_t site_ = 0;
  std::int64_t stacked_ = 0;
};

}  // namespace weft::nn
