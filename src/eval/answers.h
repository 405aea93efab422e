#pragma once

// A model's own replies to the questions of the data, and whether they are the expected ones.

#include <weft/language_model.h>
#include <weft/tokenizer.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/examples.h"
#include "data/listener.h"

namespace weft::eval {

struct AnswerOptions {
  /// The most tokens of a reply. 0 takes twice the expected reply's and 16 more, by when a reply is
  /// known not to match.
  std::int64_t max_tokens = 0;
  std::int64_t batch = 0;  ///< Replies at once; 0 takes what suits the device.
  std::optional<Precision> precision{};
};

/// The greedy replies, as `Question::readable` gives them.
[[nodiscard]] std::vector<std::string> answer(const LanguageModel& model,
                                              const Tokenizer& tokenizer,
                                              std::span<const data::Question> questions,
                                              const AnswerOptions& options,
                                              const data::Listener& listener);

[[nodiscard]] std::vector<std::string> expected_replies(std::span<const data::Question> questions,
                                                        const Tokenizer& tokenizer);

/// The share of `replies` that are the `expected` ones. There must be some.
[[nodiscard]] double exact_match(const std::vector<std::string>& replies,
                                 const std::vector<std::string>& expected);

/// Whether the model says one thing to every question, though several are expected. It has then
/// learnt the form of a reply, which brings most of the fall in the loss, and not the task.
[[nodiscard]] bool is_always_the_same(const std::vector<std::string>& replies,
                                      const std::vector<std::string>& expected);

}  // namespace weft::eval
