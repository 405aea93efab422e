#pragma once

// A window is `context` tokens and the one after them.

#include <cstdint>

#include "data/batch.h"
#include "data/token_stream.h"

namespace weft::data {

/// The windows to train on, as a pure function of the seed and the step.
///
/// An epoch lays windows end to end over the tokens and visits each once, in a shuffled order.
/// Every epoch but the first shifts them by a random offset. So small data, seen many times, is
/// never cut at the same places twice, and a window is as likely to start at any token.
class TrainingWindows {
 public:
  /// `tokens` must hold at least one window.
  TrainingWindows(TokenStream tokens, std::int64_t context, std::uint64_t seed);

  [[nodiscard]] std::int64_t per_epoch() const { return per_epoch_; }
  /// The first token of the run's window number `index`.
  [[nodiscard]] std::int64_t start(std::int64_t index) const;
  /// The batch of `step`, which counts from 1.
  [[nodiscard]] Batch batch(std::int64_t step, std::int64_t rows) const;

 private:
  TokenStream tokens_;
  std::int64_t context_;
  std::uint64_t seed_;
  std::int64_t per_epoch_;
};

inline constexpr std::int64_t kValidationTokens = 131072;

/// Windows that predict every token after the first once; the last is padded. If those are more
/// than `most_tokens`, windows for about that many, evenly spread.
[[nodiscard]] Batch validation_windows(const TokenStream& tokens, std::int64_t context,
                                       std::int64_t most_tokens = kValidationTokens);

}  // namespace weft::data
