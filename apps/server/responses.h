#pragma once

#include <memory>

#include "server/order.h"
#include "server/reply.h"

// OpenAI's Responses API. Nothing is stored, so each request brings the whole conversation.

namespace weft::server {

[[nodiscard]] Order read_responses_request(const Json& body, std::string_view credentials,
                                           const ServedModel& model);
[[nodiscard]] std::shared_ptr<Reply> responses_reply(Order order, const ServedModel& model);

}  // namespace weft::server
