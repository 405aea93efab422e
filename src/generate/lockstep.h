#pragma once

// Greedy replies to many prompts that are all known at the start, as in an evaluation.
//
// A `BatchGenerator` serves prompts that come at any time, and so reads each on its own. With short
// replies that is most of the work. Here prompts of a similar length go through the model together.

#include <weft/language_model.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace weft::inference {

struct GreedyRequest {
  std::span<const std::int32_t> prompt;  ///< Not empty, and within the model's context.
  std::int64_t max_tokens = 1;
};

struct LockstepOptions {
  std::int64_t classes = 0;             ///< Only tokens below this are written.
  std::vector<std::int32_t> end_ids{};  ///< They end a reply, and are no part of it.
  std::int64_t batch = 0;               ///< Replies at once; 0 takes what suits the device.
  std::optional<Precision> precision{};
  /// Told how many replies are done. It may throw to cancel.
  std::function<void(std::size_t)> progress{};
};

[[nodiscard]] std::vector<std::vector<std::int32_t>> greedy_replies(
    const LanguageModel& model, std::span<const GreedyRequest> requests,
    const LockstepOptions& options);

}  // namespace weft::inference
