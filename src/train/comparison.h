#pragma once

// Whether a fine-tune has worked: its replies to held-out prompts, beside those of its base.

#include <optional>
#include <string>
#include <vector>

#include "train/plan.h"

namespace weft::train {

/// Each list has an entry for each prompt.
struct Comparison {
  std::vector<std::string> prompts;
  std::vector<std::string> expected;
  std::vector<std::string> before;  ///< Empty if the base could not be asked.
  std::vector<std::string> after;
  /// These are known only if the replies are so short that a good one is the expected one.
  std::optional<double> exact_match;
  std::optional<double> base_exact_match;
  std::string warning;  ///< If the replies show that the model has not learnt its task.
};

[[nodiscard]] inline bool can_compare(const Plan& plan) {
  return plan.settings().model && !plan.data.questions.empty();
}

/// Asks the model that is saved in `folder`, and the plan's base. It holds one of them at a time.
[[nodiscard]] Comparison compare(const Plan& plan, const Path& folder, const Device& device,
                                 const data::Listener& listener);

}  // namespace weft::train
