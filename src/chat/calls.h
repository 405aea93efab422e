#pragma once

#include <weft/chat.h>

#include <span>
#include <string_view>
#include <vector>

#include "chat/formats.h"
#include "formats/json.h"
#include "text/jinja/text.h"

// Tool calls to and from a model's own text.

namespace weft::chat {

/// Takes the calls of `tools` off the start of `text`, as far as they are whole.
[[nodiscard]] std::vector<ToolCall> take_calls(std::string_view& text, const ToolFormat& format,
                                               std::span<const Tool> tools);

/// The calls as the model would have written them, for a template that does not. Its notation must
/// have JSON's strings.
[[nodiscard]] jinja::Text write_calls(std::span<const ToolCall> calls, const ToolFormat& format);

/// With a space after each comma and colon, as templates write JSON.
[[nodiscard]] std::string spaced(const Json& value);

/// Throws unless they are a JSON object.
[[nodiscard]] Json arguments_of(const ToolCall& call);
[[nodiscard]] Json parameters_of(const Tool& tool);

/// `prefix` and 24 random letters and digits.
[[nodiscard]] std::string random_id(std::string_view prefix);

}  // namespace weft::chat
