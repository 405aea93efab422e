#pragma once

#include "server/order.h"

// What the fields of OpenAI's requests for a completion and for a chat completion mean to Weft.

namespace weft::server {

[[nodiscard]] Order read_chat_request(const Json& body, std::string_view credentials,
                                      const ServedModel& model);
[[nodiscard]] Order read_completion_request(const Json& body, std::string_view credentials,
                                            const ServedModel& model);

}  // namespace weft::server
