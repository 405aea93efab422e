#include <weft/error.h>
#include <weft/grammar.h>

#include "fuzz/fuzz.h"
#include "grammar/matcher.h"
#include "oracle/answers.h"

namespace weft::fuzz {
namespace {

/// An input is a schema, and bytes that choose among the tokens that it allows.
std::vector<std::string> seeds() {
  std::vector<std::string> inputs;
  for (const Json& each : std::span(test::answers("schemas").items()).first(40)) {
    inputs.push_back(join({each.at("schema").dump(), "\"a:1,]}\"]}"}));
  }
  return inputs;
}

void read(std::string_view input) {
  static const Tokenizer tokenizer = Tokenizer::train_bpe("true", 258);
  static const grammar::TokenTrie trie(tokenizer, tokenizer.size());
  const std::vector<std::string_view> parts = split(input, 2);
  const Grammar grammar = Grammar::from_schema(parts[0]);
  grammar::Matcher matcher(grammar, trie, {});
  std::string text;
  for (const unsigned char wish : parts[1].substr(0, 40)) {
    const grammar::TokenMask& mask = matcher.mask();
    std::vector<std::int32_t> allowed;
    for (std::int32_t id = 0; id < tokenizer.size(); ++id) {
      if (grammar::has(mask, id)) allowed.push_back(id);
    }
    if (allowed.empty()) break;
    const std::string_view token = tokenizer.token(allowed[wish % allowed.size()]);
    matcher.advance(token);
    text += token;
  }
  if (!grammar.admits(text)) return;
  try {
    (void)Json::parse(text, "the reply");
  } catch (const Error&) {
    expect(false, "a grammar admits only JSON");
  }
}

const Parser parser("schema", seeds, read);

}  // namespace
}  // namespace weft::fuzz
