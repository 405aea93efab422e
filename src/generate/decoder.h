#pragma once

#include <weft/generate.h>
#include <weft/transforms.h>

#include <array>

namespace weft::inference {

/// The device's half of generation: a KV cache, the programs that fill it, and the state from which
/// each step knows what to do. Each sequence has one row of that state, and joins or leaves the
/// batch between any two steps. Only `read` waits for the device.
class Decoder {
 public:
  /// Only the first `classes` tokens are ever drawn.
  Decoder(const LanguageModel& model, std::int64_t classes, const InferenceOptions& options,
          std::int64_t rows = 1);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  [[nodiscard]] std::int64_t context() const { return context_; }

  /// Stores `prompt` in a row's cache, which has the first `cached` of its tokens already, and
  /// returns its last token's stream [1, C].
  [[nodiscard]] Tensor prefill(std::span<const std::int32_t> prompt, std::int64_t row = 0,
                               std::int64_t cached = 0) const;
  /// Prefills, draws the row's first new token, and lets the row join the steps.
  [[nodiscard]] Tensor begin(std::span<const std::int32_t> prompt, const GenerateOptions& options,
                             const std::vector<std::int32_t>& eos_ids, std::int64_t row = 0,
                             std::int64_t cached = 0);
  /// Feeds each row the token that it drew last, and draws the next. A row that is paused, or has
  /// drawn one of its `eos_ids`, leaves the cache alone, and its result means nothing.
  [[nodiscard]] Tensor step();
  /// Takes a row out of the steps, unless it is out already.
  void pause(std::int64_t row);
  /// The token of each row of what `begin` or `step` drew: negative if the logits were not finite.
  [[nodiscard]] static std::vector<std::int32_t> read(const Tensor& drawn);

 private:
  /// What the steps know of each row.
  struct State {
    // These four share the span's shape [rows, 2], so that one elementwise kernel updates them all
    // in place. Only `span` needs both of its lanes.
    Tensor span;   ///< The position of the token to feed, and 1, or 0 after the end of the text.
    Tensor live;   ///< 1 until the end of the text, then 0.
    Tensor token;  ///< The token to feed.
    Tensor key;    ///< For the next draw: the seed, folded with each position in turn.

    Tensor settings;  ///< As `sample` takes them.
    Tensor ends;      ///< The tokens that end the text, and then -1.
    Tensor penalty;   ///< [rows, 1].
    Tensor seen;      ///< [rows, classes]: positive for each token so far. Only under a penalty.

    [[nodiscard]] static State from(const Tensors& fields);
    [[nodiscard]] Tensors fields() const;
  };

  /// What the host knows of a row.
  enum class Activity : std::uint8_t { Paused, Plain, Penalized };

  /// A row's state as if a step had just fed the last token of `prompt`, save that its key is
  /// still the bare seed.
  [[nodiscard]] State first_state(std::span<const std::int32_t> prompt,
                                  const GenerateOptions& options,
                                  std::vector<std::int32_t> eos_ids) const;

  // These are traced.
  [[nodiscard]] Tensor feed(const Tensor& ids, const CacheLayout& layout,
                            Precision precision) const;
  [[nodiscard]] Tensor draw(const Tensor& stream, State& state) const;
  [[nodiscard]] Tensor first_step(const Tensor& stream, const Tensor& row, State state) const;
  [[nodiscard]] Tensor next_step(bool penalized, bool far) const;
  void set_row(std::size_t field, const Tensor& row, const Tensor& value) const;

  LanguageModel model_;
  std::int64_t classes_;
  std::int64_t context_;
  std::int64_t chunk_;
  Precision precision_;
  nn::KvCache cache_;
  std::vector<Variable> state_;  ///< The fields of a `State`.
  std::vector<Activity> activities_;
  std::vector<std::int64_t> positions_;  ///< Of the token that each row feeds next, at most.

  Compiled prefill_chunk_;
  Compiled first_step_;
  /// By whether there is a repeat penalty, and then by whether any row is far into its context.
  std::array<std::array<Compiled, 2>, 2> steps_;
  Compiled pause_;
};

}  // namespace weft::inference
