#pragma once

// What the server says, in OpenAI's shapes.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/json.h"
#include "server/api_error.h"
#include "server/logprobs.h"
#include "server/requests.h"

namespace weft::server {

[[nodiscard]] Json error_json(const ApiError& error);
/// `created` is in seconds since 1970.
[[nodiscard]] Json model_json(const ServedModel& model, std::int64_t created);

/// Takes the next piece of a body.
using Write = std::function<void(std::string_view)>;

/// The reply to one order. It takes either `stream`s or `add`s. Its text is written a choice at a
/// time, so that the memory it needs does not grow with their number.
class Reply {
 public:
  Reply(Order order, const ServedModel& model);

  /// Writes the events that the progress brings, if any.
  void stream(const Progress& progress, const Write& write);
  /// Writes the events after all others.
  void end_stream(const Write& write) const;

  void add(const Progress& progress);
  /// Whether the logprobs of all that was added take megabytes.
  [[nodiscard]] bool is_large() const;
  /// Writes all that was added.
  void write_whole(const Write& write);

  /// Such as "12 + 30 tokens (8 cached)".
  [[nodiscard]] std::string summary() const;

 private:
  struct Choice {
    Generation total;  ///< Its text and its predictions only if they were added.
    bool has_begun = false;
    bool has_text = false;
    std::int64_t characters = 0;  ///< Up to the next token, with the prompt's if that is echoed.
  };

  /// The predictions of an echoed prompt come with its first choice, and serve all its choices.
  struct PromptScores {
    std::optional<std::vector<Prediction>> predictions;
    std::vector<Progress> early;  ///< Of other choices, which a stream holds back until then.
  };

  struct Usage {
    std::size_t prompt = 0;
    std::int64_t cached = 0;
    std::size_t completion = 0;
  };

  void count(const Progress& progress);
  [[nodiscard]] Usage usage() const;
  [[nodiscard]] Json usage_json() const;
  /// All members but `choices` and `usage`.
  [[nodiscard]] Json envelope() const;
  [[nodiscard]] std::string choice_json(std::size_t index, const Generation& part);
  [[nodiscard]] Json chat_message(Choice& choice, std::string_view text) const;
  [[nodiscard]] std::string completion_logprobs(std::size_t index, const Generation& part);
  [[nodiscard]] const TokenLists& echo_lists(std::size_t prompt);

  Order order_;
  const ServedModel& model_;
  std::string id_;
  std::int64_t created_;
  std::vector<Choice> choices_;
  std::vector<PromptScores> scores_;                             ///< By prompt.
  std::optional<std::pair<std::size_t, TokenLists>> last_echo_;  ///< A prompt and its lists.
};

}  // namespace weft::server
