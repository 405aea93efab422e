#pragma once

// What the fields of OpenAI's two requests for text mean to Weft.

#include <weft/chat.h>

#include <optional>
#include <string>
#include <string_view>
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
  Tasks tasks;
  std::vector<std::string> echoes;  ///< The text of each prompt, if the reply repeats it.
};

/// `credentials` are those that came with the request, whether or not the server asks for any.
/// Requests with different ones share nothing in the KV cache.
[[nodiscard]] Order read_chat_request(const Json& body, std::string_view credentials,
                                      const ServedModel& model);
[[nodiscard]] Order read_completion_request(const Json& body, std::string_view credentials,
                                            const ServedModel& model);

}  // namespace weft::server
