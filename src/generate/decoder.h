#pragma once

#include <weft/generate.h>
#include <weft/transforms.h>

namespace weft::inference {

/// The device's half of generation: a KV cache, the programs that fill it, and the state from which
/// each step knows what to do. Only `read` waits for the device.
class Decoder {
 public:
  /// Only the first `classes` tokens are ever drawn.
  Decoder(const LanguageModel& model, std::int64_t classes, const InferenceOptions& options);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  [[nodiscard]] std::int64_t context() const { return context_; }

  /// Stores `prompt` in the cache from position 0, and returns its last token's stream [1, C].
  [[nodiscard]] Tensor prefill(std::span<const std::int32_t> prompt) const;
  /// Prefills, and draws the first new token.
  [[nodiscard]] Tensor begin(std::span<const std::int32_t> prompt, const GenerateOptions& options,
                             const std::vector<std::int32_t>& eos_ids);
  /// Feeds the token drawn last, and draws the next. After one of `eos_ids` it leaves the cache
  /// alone, and its result means nothing.
  [[nodiscard]] Tensor step() const;
  /// The token that `begin` or `step` drew. Throws if the logits were not finite.
  [[nodiscard]] static std::int32_t read(const Tensor& drawn);

 private:
  /// What differs between generations and is part of the programs rather than of their data.
  struct Variant {
    std::vector<std::int32_t> eos_ids;
    bool penalized = false;
    bool operator==(const Variant&) const = default;
  };

  void compile_variant(const Variant& variant);

  // These are traced.
  void reset(const Tensors& arguments) const;
  [[nodiscard]] Tensor feed(const Tensor& ids, const Tensor& span, Precision precision) const;
  [[nodiscard]] Tensor draw(const Tensor& stream) const;
  void advance(const Tensor& token) const;

  LanguageModel model_;
  std::int64_t classes_;
  std::int64_t context_;
  std::int64_t chunk_;
  Precision precision_;
  nn::KvCache cache_;

  // These four share the span's shape [1, 2], so that one elementwise kernel updates them all in
  // place. Only `span_` needs both of its lanes.
  Variable span_;   ///< The position of the token to feed, and 1, or 0 after the end of the text.
  Variable live_;   ///< 1 until the end of the text, then 0.
  Variable token_;  ///< The token to feed.
  Variable key_;    ///< For the next draw: the seed, folded with each position in turn.

  Variable settings_;  ///< As `sample` takes them.
  Variable penalty_;
  Variable seen_;  ///< [1, classes]: positive for each token so far. Kept only under a penalty.

  std::optional<Variant> variant_;
  Compiled prefill_chunk_;
  Compiled first_step_;
  Compiled step_;
};

}  // namespace weft::inference
