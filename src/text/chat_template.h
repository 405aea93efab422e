#pragma once

#include <weft/tokenizer.h>

#include <vector>

#include "text/jinja/text.h"

namespace weft::text {

/// The parts of a rendered chat that may spell special tokens.
[[nodiscard]] std::vector<TextRange> written_by_template(const jinja::Text& text);

}  // namespace weft::text
