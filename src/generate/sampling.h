#pragma once

// How the device turns logits into tokens and predictions. All that takes tensors here is traced.

#include <weft/generate.h>

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace weft::inference {

/// The work of a draw that costs nothing unless a sequence asks for it.
struct Extras {
  bool adjusts = false;  ///< Penalties and biases.
  bool predicts = false;

  [[nodiscard]] static Extras of(const GenerateOptions& options);
  auto operator<=>(const Extras&) const = default;
};

/// What the steps know of each row, so that the host need tell them nothing.
struct RowState {
  // These four share the span's shape [rows, 2], so that one elementwise kernel updates them all
  // in place. Only `span` needs both of its lanes.
  Tensor span;   ///< The position of the token to feed, and 1, or 0 after the end of the text.
  Tensor live;   ///< 1 until the end of the text, then 0.
  Tensor token;  ///< The token to feed.
  Tensor key;    ///< For the next draw: see `key_for`.

  Tensor settings;   ///< As `sample` takes them.
  Tensor ends;       ///< The tokens that end the text, and then -1.
  Tensor penalties;  ///< Repeat, presence and frequency, and then whether `offsets` apply.

  // These two are [rows, classes], and are left out where no row adjusts its logits.
  Tensor seen;     ///< 1 for a token of the prompt, 2 for one of the reply, else 0.
  Tensor offsets;  ///< The bias, less the presence and frequency penalties so far.

  /// Paused rows.
  [[nodiscard]] static RowState idle(std::int64_t rows, std::int64_t classes, const Device& device);
  /// One row that is about to feed `token` at `position`, without its settings.
  [[nodiscard]] static RowState at(std::int64_t position, std::int32_t token, std::uint32_t key,
                                   const Device& device);
  /// One row that has just fed the last token of `prompt`. `key` is for the draw after that.
  [[nodiscard]] static RowState first(std::span<const std::int32_t> prompt,
                                      const GenerateOptions& options,
                                      std::vector<std::int32_t> eos_ids, std::uint32_t key,
                                      std::int64_t classes, const Device& device);

  /// For passing a state to a program. The fields that it has must be the first ones.
  [[nodiscard]] Tensors fields() const;
  [[nodiscard]] static RowState from(std::span<const Tensor> fields);
};

inline constexpr std::array kRowFields{
    &RowState::span, &RowState::live,      &RowState::token, &RowState::key,    &RowState::settings,
    &RowState::ends, &RowState::penalties, &RowState::seen,  &RowState::offsets};

/// The key with which the token after `position` is drawn: the seed, folded with each position from
/// the prompt's last to that one. It does not depend on how the tokens were grouped into steps.
[[nodiscard]] std::uint32_t key_for(std::uint64_t seed, std::int64_t prompt_size,
                                    std::int64_t position);

/// One of the first `classes` tokens from each row of `logits`. The result [rows, 2] has it in both
/// lanes, or -1 if the logits are not finite. A `mask` has a `grammar::TokenMask` for each row.
[[nodiscard]] Tensor pick(Tensor logits, const RowState& state, const Tensor& mask,
                          std::int64_t classes);

/// Notes, for the penalties, that each row's reply has gained `tokens` [rows, N], where -1 is none.
void remember(const Tensor& tokens, RowState& state);

/// Readies `state` to feed what `pick` gave.
void advance(const Tensor& picked, RowState& state);

[[nodiscard]] std::vector<std::int32_t> read_tokens(const Tensor& drawn);

/// The predictions of `logits` [rows, vocabulary], given the `actual` tokens [rows, 1]. As in
/// transformers, the softmax is over the whole vocabulary, even where that is padded beyond the
/// tokenizer's. The alternatives come from the first `classes` tokens.
[[nodiscard]] Tensors predict(const Tensor& logits, const Tensor& actual, std::int64_t classes);
/// Each has as many alternatives as there can be.
[[nodiscard]] std::vector<Prediction> read_predictions(const Tensors& predicted);

}  // namespace weft::inference
