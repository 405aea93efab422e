#pragma once

// The rules that generation and scoring share.

#include <weft/language_model.h>
#include <weft/tokenizer.h>

#include <optional>
#include <span>

#include "ops/leeway.h"

namespace weft::inference {

/// A GEMV reads all its rows again for every few columns of the weights. Beyond this many, that
/// costs more than the weights themselves, and a matrix unit does better with a whole tile.
inline constexpr std::int64_t kMostVectorRows = 4;

/// The context to use when `asked` is asked for; 0 asks for the default.
[[nodiscard]] std::int64_t choose_context(const LanguageModel& model, std::int64_t asked);
[[nodiscard]] Precision choose_precision(const LanguageModel& model,
                                         std::optional<Precision> asked);
[[nodiscard]] ops::Leeway choose_leeway(const LanguageModel& model, std::optional<Precision> asked);

/// The token count, at most `limit`, that `count` tokens are padded to. A program is compiled for
/// each such bucket.
[[nodiscard]] std::int64_t bucket(std::int64_t count, std::int64_t limit, const Device& device);

/// i32 tensors of `values`, and of one `value` as [1].
[[nodiscard]] Tensor integers(const std::vector<std::int64_t>& values, const Shape& shape,
                              const Device& device);
[[nodiscard]] inline Tensor index(std::size_t value, const Device& device) {
  return integers({static_cast<std::int64_t>(value)}, {1}, device);
}

[[nodiscard]] Tensor first_rows(const Tensor& x, std::int64_t count);

/// `ids` and then `filler`, as i32 [1, length].
[[nodiscard]] Tensor padded_row(std::span<const std::int32_t> ids, std::int64_t length,
                                std::int32_t filler, const Device& device);

void require_known_ids(std::span<const std::int32_t> ids, const LanguageModel& model);

/// SentencePiece puts a space before the first word of a text, which is no part of that text.
[[nodiscard]] bool begins_with_added_space(const Tokenizer& tokenizer,
                                           std::span<const std::int32_t> ids);

/// Throws the error for a model whose logits are not numbers.
[[noreturn]] void fail_not_finite();

}  // namespace weft::inference
