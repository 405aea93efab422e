#pragma once

#include <weft/tokenizer.h>

#include <span>
#include <string>
#include <vector>

#include "text/jinja/text.h"

// From a rendered chat to tokens, such that only the template's own text can steer the model.

namespace weft::chat {

/// The parts of a rendered chat that may spell special tokens.
[[nodiscard]] std::vector<TextRange> written_by_template(const jinja::Text& text);

/// The markers of a template that are tokens but not special ones, as Qwen's "</tool_response>" is.
[[nodiscard]] std::vector<std::string> plain_markers(const Tokenizer& tokenizer,
                                                     std::string_view source);

/// Where a tool's result spells one of the `markers`, that becomes ordinary tokens.
[[nodiscard]] std::vector<std::int32_t> encode(const Tokenizer& tokenizer, const jinja::Text& text,
                                               std::span<const std::string> markers);

}  // namespace weft::chat
