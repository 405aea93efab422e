#include <weft/grammar.h>

#include "base/fail.h"
#include "grammar/matcher.h"
#include "oracle/answers.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

using grammar::has, grammar::Matcher, grammar::TokenMask, grammar::TokenTrie;

struct Vocabulary {
  Tokenizer tokenizer = Tokenizer::load(data_path("gpt2-tokenizer").string());
  TokenTrie trie{tokenizer, tokenizer.size()};
  std::int32_t end = tokenizer.end_of_text().value_or(0);

  /// Whether each of the text's tokens may be drawn in turn, and then the end.
  [[nodiscard]] bool can_draw(const Grammar& grammar, std::string_view text) const {
    Matcher matcher(grammar, trie, {end});
    for (const std::int32_t id : tokenizer.encode(text)) {
      if (!has(matcher.mask(), id)) return false;
      matcher.advance(tokenizer.token(id));
    }
    return has(matcher.mask(), end);
  }
};

TEST(Schema, AdmitsTokenByTokenJustWhatJsonschemaAccepts) {
  WEFT_NEEDS_TEST_DATA();
  const Vocabulary vocabulary;
  for (const Json& each : answers("schemas").items()) {
    const std::string schema = each.at("schema").dump();
    const Grammar grammar = Grammar::from_schema(schema);
    for (const bool is_valid : {true, false}) {
      for (const auto& text : each.get<std::vector<std::string>>(is_valid ? "valid" : "invalid")) {
        EXPECT_EQ(grammar.admits(text), is_valid) << schema << ' ' << text;
        EXPECT_EQ(vocabulary.can_draw(grammar, text), is_valid) << schema << ' ' << text;
      }
    }
  }
}

TEST(Schema, MasksWithinAStringCountCharacters) {
  WEFT_NEEDS_TEST_DATA();
  const Vocabulary vocabulary;
  const Grammar grammar = Grammar::from_schema(R"({"type": "string", "maxLength": 5})");
  Matcher matcher(grammar, vocabulary.trie, {});
  const TokenMask mask = matcher.mask("\"ab");
  for (std::int32_t id = 0; id < vocabulary.end; ++id) {
    const std::string_view token = vocabulary.tokenizer.token(id);
    if (!std::ranges::all_of(token, TokenTrie::is_plain)) continue;
    ASSERT_EQ(has(mask, id), token.size() <= 3) << token;
  }
}

TEST(Schema, AnyValueIsJsonAndNothingElse) {
  const Grammar grammar = Grammar::from_schema("{}");
  for (const char* text : {"null", "-0.5e+3", R"({"a":[{},[]],"b": "\u00e9\ud83d\ude00"})"}) {
    EXPECT_TRUE(grammar.admits(text)) << text;
  }
  for (const char* text : {"", "01", "1.", "[1,]", "{a:1}", "\"\n\"", "\"\xff\"", R"("\ud83d")"}) {
    EXPECT_FALSE(grammar.admits(text)) << text;
  }
}

TEST(Schema, RefusesByNameWhatItDoesNotEnforce) {
  for (const char* keyword : {"uniqueItems", "not", "if", "contains", "dependentSchemas"}) {
    EXPECT_TRUE(fails([&] { (void)Grammar::from_schema(concat("{\"", keyword, "\": true}")); },
                      ErrorKind::Unsupported, {keyword}));
  }
  EXPECT_TRUE(fails([] { (void)Grammar::from_schema(R"j({"pattern": "(?<=a)b"})j"); },
                    ErrorKind::Unsupported, {"pattern"}));
}

TEST(Schema, PastItsLimitsOrWithNoValueIsRefused) {
  std::string deep = "{}";
  for (int i = 0; i < 70; ++i) deep = concat(R"({"items": )", deep, '}');
  Json wide = Json::object();
  for (int i = 0; i < 300; ++i) wide.add(concat(i), true);
  for (const std::string& schema : std::vector<std::string>{
           deep, Json::object({{"properties", wide}}).dump(),
           Json::object({{"pattern", std::string(3000, 'a')}}).dump(),
           Json::object({{"title", std::string(600'000, 'a')}}).dump(), "false", R"({"$ref": "#"})",
           R"({"$ref": "other.json"})", R"({"type": "integer", "minimum": 3, "maximum": 2})"}) {
    EXPECT_THROW((void)Grammar::from_schema(schema), Error) << schema.substr(0, 80);
  }
}

}  // namespace
}  // namespace weft::test
