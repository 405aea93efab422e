#pragma once

#include <weft/chat.h>

#include <span>

#include "text/jinja/text.h"

namespace weft::data {

/// A conversation's last reply as a model meets it in a chat.
struct ReplyText {
  jinja::Text prompt;  ///< Exactly what a chat sends to get that reply.
  jinja::Text reply;   ///< All that the model must then write. It may go on after the turn's end.
};

/// A template only shows the prompt and the finished conversation, and the one need not begin the
/// other. Some move the system message into the last turn of the user, some open the reasoning in
/// the prompt, and some cut it out of a finished reply.
[[nodiscard]] ReplyText reply_text(const ChatTemplate& chat, std::span<const Message> messages,
                                   RenderOptions options);

}  // namespace weft::data
