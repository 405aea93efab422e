#pragma once

// OpenAI's completions and chat completions, whose replies are lists of choices.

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
#include "server/order.h"
#include "server/reply.h"

namespace weft::server {

[[nodiscard]] Json error_json(const ApiError& error);
/// Its text is written a choice at a time, so that the memory it needs does not grow with their
/// number.
class ChoicesReply final : public Reply {
 public:
  ChoicesReply(Order order, const ServedModel& model);

  void stream(const Progress& progress, const Write& write) override;
  void end_stream(const Write& write) override;
  [[nodiscard]] std::string error_event(const ApiError& error) override;
  void add(const Progress& progress) override;
  [[nodiscard]] bool is_large() const override;
  void write_whole(const Write& write) override;
  [[nodiscard]] Usage usage() const override;

 private:
  struct Choice {
    Generation total;  ///< Its text and its predictions only if they were added.
    bool has_begun = false;
    std::optional<ReplyReader> reader;
    std::int64_t characters = 0;  ///< Up to the next token, with the prompt's if that is echoed.
  };

  /// The predictions of an echoed prompt come with its first choice, and serve all its choices.
  struct PromptScores {
    std::optional<std::vector<Prediction>> predictions;
    std::vector<Progress> early;  ///< Of other choices, which a stream holds back until then.
  };

  void count(const Progress& progress);
  [[nodiscard]] bool is_chat() const { return order_.reader.has_value(); }
  [[nodiscard]] Json usage_json() const;
  /// All members but `choices` and `usage`.
  [[nodiscard]] Json envelope() const;
  [[nodiscard]] std::string choice_json(std::size_t index, const Generation& part);
  [[nodiscard]] Json chat_message(Choice& choice, const Generation& part) const;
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
