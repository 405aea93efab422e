#pragma once

#include <weft/tokenizer.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "base/thread_pool.h"
#include "data/batch.h"
#include "data/examples.h"
#include "data/listener.h"
#include "data/token_stream.h"

namespace weft::data {

struct DataCounts {
  std::int64_t examples = 0;  ///< 0 for a stream.
  std::int64_t tokens = 0;
  std::int64_t targets = 0;
};

/// What a run trains and validates on, whether it was a stream of tokens or separate examples.
struct Dataset {
  /// The whole batch of a step, which counts from 1. Nothing else but the seed decides it.
  std::function<Batch(std::int64_t step, std::int64_t rows)> batch{};
  std::int64_t rows_per_epoch = 0;
  Batch validation{0, 1};  ///< In the layout of the training batches. It may have no rows.

  DataCounts training_counts{};
  DataCounts validation_counts{};
  Example shown{};                     ///< The one that a dry run shows.
  std::vector<std::int32_t> prompt{};  ///< What samples continue.
  /// The special tokens that the training examples teach the model to write, such as the end of a
  /// turn, in order of id. A stream has none listed.
  std::vector<std::int32_t> special_targets{};
  std::vector<Question> questions{};  ///< Some of the replies that are held out.
};

/// How data is cut into batches. Each member is as in `TrainSettings`.
struct Batching {
  std::optional<std::int64_t> context{};
  std::optional<double> val_fraction{};
  std::optional<std::int64_t> batch{};
  std::uint64_t seed = 0;
};

/// The tokens per sequence for a text: the model's own context, up to 2,048.
[[nodiscard]] inline std::int64_t default_context(const ModelConfig& config) {
  return std::min<std::int64_t>(config.context, 2048);
}

inline constexpr double kValidationShare = 0.1;
inline constexpr std::int64_t kPromptTokens = 8;

// Without validation data, each of these holds a part out, and settles `val_fraction`.

/// Windows over the tokens, with the end held out.
[[nodiscard]] Dataset stream_dataset(TokenStream training, std::optional<TokenStream> validation,
                                     Batching& settings, const Listener& listener);

struct ExampleData {
  const std::vector<Record>& training;
  const std::vector<Record>* validation;  ///< May be null.
  const ExampleEncoder& encoder;
  /// The longest context that it may choose for a text, which loses nothing by being divided.
  std::int64_t longest_text;
  /// The same for an example with a reply, which would be cut.
  std::int64_t longest_context = longest_text;
};

/// Packed examples or pairs, with whole conversations held out. It also settles `context`, to hold
/// the longest example, and `batch`, so that a small file still makes a good number of steps.
[[nodiscard]] Dataset example_dataset(const ExampleData& data, Batching& settings, ThreadPool& pool,
                                      const Listener& listener);

}  // namespace weft::data
