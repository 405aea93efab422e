#pragma once

#include <memory>

#include "server/order.h"
#include "server/reply.h"

// Anthropic's Messages API.

namespace weft::server {

[[nodiscard]] Order read_messages_request(const Json& body, std::string_view credentials,
                                          const ServedModel& model);
[[nodiscard]] std::shared_ptr<Reply> messages_reply(Order order, const ServedModel& model);

/// The answer to /v1/messages/count_tokens.
[[nodiscard]] Json count_tokens(const Json& body, const ServedModel& model);

[[nodiscard]] Json anthropic_error_json(const ApiError& error);

}  // namespace weft::server
