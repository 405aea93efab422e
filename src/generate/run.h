#pragma once

#include <weft/generate.h>
#include <weft/tokenizer.h>

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "generate/block_pool.h"
#include "generate/stop_filter.h"
#include "grammar/matcher.h"

namespace weft::inference {

/// The tokens that a model may draw. Its vocabulary may be padded beyond its tokenizer's.
[[nodiscard]] std::int64_t classes_of(const LanguageModel& model,
                                      const std::optional<Tokenizer>& tokenizer);

/// The host's state for one prompt.
struct Run {
  /// Throws unless the model can continue `ids` in this way.
  Run(const LanguageModel& model, const std::optional<Tokenizer>& tokenizer, std::int64_t context,
      std::span<const std::int32_t> ids, const GenerateOptions& asked);

  [[nodiscard]] bool has_ended() const { return result.finish_reason.has_value(); }
  /// Whether it has its first token coming, and the device has not been asked for all the others.
  [[nodiscard]] bool needs_steps() const { return !has_ended() && draws > 0 && draws < budget; }
  /// The tokens that it has put in the cache. A drawn one gets there only with the draw after it.
  [[nodiscard]] std::vector<std::int32_t> stored() const;
  /// The tokens that it may find in the cache. The last of the prompt is fed in any case, for its
  /// logits.
  [[nodiscard]] std::span<const std::int32_t> reusable() const;

  /// Goes back to the start of the prompt, to compute all of it. No token may have been taken.
  void restart_without_reuse();
  /// The prompt and the reply so far.
  [[nodiscard]] std::vector<std::int32_t> tokens() const;

  /// Puts the tokens that its grammar allows after the text `ahead` into `mask`. If that fails, it
  /// sets `fault` instead.
  void fill_mask(std::span<std::uint32_t> mask, std::string_view ahead = {});

  /// Takes the predictions for the next tokens of the prompt.
  void take_prompt_predictions(std::span<const Prediction> predictions);
  /// Takes one token, with its prediction if that was asked for, and returns the text it settles.
  std::string take(std::int32_t token, const Prediction* prediction);
  /// Ends the run, for `reason` unless a stop string came, and returns the text held back.
  std::string finish(FinishReason reason);

  GenerateOptions options;
  std::vector<std::int32_t> prompt;
  std::vector<std::int32_t> eos_ids;
  std::int64_t budget = 0;  ///< New tokens at most.
  StopFilter stops;
  std::optional<Tokenizer> tokenizer;
  std::optional<TextStream> text;
  std::optional<grammar::Matcher> matcher;  ///< If it has a grammar, once it has been started.
  std::string fault;                        ///< Why that cannot be followed any further.

  bool may_reuse = false;  ///< Whether it looks for its prompt in the cache.
  Blocks blocks;
  /// For a cache that cannot rewind: after how many tokens of the prompt it is worth a snapshot.
  std::set<std::int64_t> snapshot_points;
  std::int64_t fed = 0;    ///< Tokens of the prompt that the device has been given, or had.
  std::int64_t draws = 0;  ///< Tokens that the device has been asked for.
  Generation result;
};

}  // namespace weft::inference
