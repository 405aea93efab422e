#pragma once

#include <weft/chat.h>

#include "formats/json.h"

// Messages in the shape that OpenAI's API and the data sets for fine-tuning share.

namespace weft::chat {

[[nodiscard]] Json to_json(const ToolCall& call);
[[nodiscard]] Json to_json(const Message& message);
[[nodiscard]] Message message_from(const Json& json);
[[nodiscard]] std::vector<ToolCall> calls_from(const Json& list);
[[nodiscard]] std::vector<Tool> tools_from(const Json& list);

}  // namespace weft::chat
