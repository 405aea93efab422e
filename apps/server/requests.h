#pragma once

// What the fields of OpenAI's two requests for text mean to Weft.

#include <weft/chat.h>

#include <optional>
#include <string>
#include <vector>

#include "formats/json.h"
#include "server/scheduler.h"

namespace weft::server {

struct ServedModel {
  std::string name;
  Tokenizer tokenizer;
  std::optional<ChatTemplate> chat_template;
  GenerateOptions defaults;  ///< For the fields that a request leaves out.
  std::int64_t context = 0;
};

/// A request for text, checked and tokenised.
struct Order {
  bool is_chat = false;
  bool streams = false;
  bool streams_usage = false;
  std::size_t choices_per_prompt = 1;
  std::vector<Task> tasks;          ///< One for each choice; those of a prompt lie together.
  std::vector<std::string> echoes;  ///< The text of each prompt, if the reply repeats it.
};

[[nodiscard]] Order read_chat_request(const Json& body, const ServedModel& model);
[[nodiscard]] Order read_completion_request(const Json& body, const ServedModel& model);

}  // namespace weft::server
