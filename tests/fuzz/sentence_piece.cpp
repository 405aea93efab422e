#include "text/sentence_piece.h"

#include <weft/tokenizer.h>

#include "fuzz/fuzz.h"
#include "oracle/older_tokenizers.h"

namespace weft::fuzz {
namespace {

std::vector<std::string> seeds() {
  return {test::vocabulary_files("sentence_piece").at("tokenizer.model")};
}

void read(std::string_view input) {
  const Tokenizer tokenizer(text::read_sentence_piece(input, "tokenizer.model"));
  const auto ids = tokenizer.encode("the people <s> said 1234 \U0001F999", SpecialTokens::Parse);
  for (const std::int32_t id : ids) expect(id >= 0 && id < tokenizer.size(), "ids are in range");
  static_cast<void>(tokenizer.decode(ids));
}

const Parser parser("sentence_piece", seeds, read);

}  // namespace
}  // namespace weft::fuzz
