#pragma once

#include <string_view>

#include "text/definition.h"

namespace weft::text {

/// From the contents of a `tokenizer.model`, which SentencePiece writes. It gives the tokens, the
/// merges that their scores imply, and whether a space goes before a text. Only the BPE kind is
/// read. `source` names the file in errors.
[[nodiscard]] Definition read_sentence_piece(std::string_view contents, std::string_view source);

}  // namespace weft::text
