#include <weft/tokenizer.h>

#include "base/fail.h"
#include "formats/json.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

using Ids = std::vector<std::int32_t>;

constexpr std::string_view kVocabulary =
    R"({"a": 0, "b": 1, "c": 2, "Ġ": 3, "ab": 4, "bc": 5, "Ġa": 6})";

/// A small byte-level tokenizer.json, with members of the file or of its model replaced.
std::string file_with(std::string_view changes = "{}", std::string_view model_changes = "{}") {
  const auto changed = [](std::string_view base, std::string_view replacements) {
    Json result = Json::parse(base, "base");
    const Json parsed = Json::parse(replacements, "changes");
    for (const Json& member : parsed.members()) result.set(member.key(), member);
    return result;
  };
  const Json model = changed(R"({"type": "BPE", "merges": ["b c", "a b", "Ġ a"], "vocab": )" +
                                 std::string(kVocabulary) + "}",
                             model_changes);
  return changed(R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}})", changes)
      .set("model", model)
      .dump();
}

testing::AssertionResult refuses(const std::string& file, ErrorKind kind, std::string_view words) {
  return fails([&] { (void)Tokenizer::from_json(file); }, kind, {"tokenizer.json", words});
}

TEST(Tokenizer, AppliesTheEarliestMergeFirstInEitherSpelling) {
  const Tokenizer strings = Tokenizer::from_json(file_with());
  const Tokenizer pairs =
      Tokenizer::from_json(file_with("{}", R"({"merges": [["b", "c"], ["a", "b"], ["Ġ", "a"]]})"));
  EXPECT_EQ(strings.encode("abc ab a"), (Ids{0, 5, 3, 4, 6}));
  EXPECT_EQ(pairs.encode("abc ab a"), (Ids{0, 5, 3, 4, 6}));
  EXPECT_EQ(strings.encode(""), Ids{});
  EXPECT_EQ(strings.token(6), " a");
  EXPECT_EQ(strings.end_of_text(), std::nullopt);
}

TEST(Tokenizer, MergesALongWordAsItDoesItsParts) {
  // The first two merges apply only after later ones, and none takes a "c".
  const Tokenizer tokenizer = Tokenizer::from_merges(
      R"({"a": 0, "b": 1, "c": 2, "aa": 3, "ab": 4, "aba": 5, "baa": 6, "aaaa": 7})",
      "ab a\nb aa\na a\na b\naa aa");
  std::string word;
  Ids ids;
  for (unsigned bits = 0; bits < 512; ++bits) {
    std::string part = "c";
    for (unsigned i = 0; i < 9; ++i) part += "ab"[bits >> i & 1U];
    word += part;
    for (const std::int32_t id : tokenizer.encode(part)) ids.push_back(id);
  }
  EXPECT_EQ(tokenizer.encode("abab"), (Ids{5, 1}));
  EXPECT_EQ(tokenizer.encode(word), ids);
}

TEST(Tokenizer, TheFingerprintFollowsTheIdsAndNotTheFiles) {
  const std::string fingerprint = Tokenizer::from_json(file_with()).fingerprint();
  EXPECT_EQ(Tokenizer::from_merges(kVocabulary, "b c\na b\nĠ a").fingerprint(), fingerprint);
  EXPECT_NE(Tokenizer::from_merges(kVocabulary, "a b\nb c\nĠ a").fingerprint(), fingerprint);
  EXPECT_NE(Tokenizer::from_json(file_with(), R"({"add_prefix_space": true})").fingerprint(),
            fingerprint);
  EXPECT_NE(Tokenizer::characters("ab").fingerprint(), Tokenizer::characters("ac").fingerprint());
}

TEST(Tokenizer, AddsAPrefixSpaceIfTold) {
  const auto tokenizer = Tokenizer::from_json(file_with(), R"({"add_prefix_space": true})");
  EXPECT_EQ(tokenizer.encode("a"), Ids{6});
  EXPECT_EQ(tokenizer.encode(" a"), Ids{6});
}

TEST(Tokenizer, FindsTheLongestAddedTokenAndSpecialOnesOnRequest) {
  const auto tokenizer = Tokenizer::from_json(
      file_with(R"({"added_tokens": [{"id": 7, "content": "  "}, {"id": 8, "content": "   "},
                                     {"id": 10, "content": "cc", "special": true}]})"),
      R"({"eos_token": {"content": "cc"}})");
  EXPECT_EQ(tokenizer.encode("     cc"), (Ids{8, 7, 2, 2}));
  EXPECT_EQ(tokenizer.encode("     cc", SpecialTokens::Parse), (Ids{8, 7, 10}));
  EXPECT_EQ(tokenizer.decode(Ids{7, 10}), "  cc");
  EXPECT_EQ(tokenizer.size(), 11);
  EXPECT_EQ(tokenizer.end_of_text(), 10);
}

TEST(Tokenizer, LoadsAFolderOrAnyOfItsFiles) {
  const TempFolder folder;
  const auto load = [&] { return Tokenizer::load(folder.path().string()); };
  EXPECT_TRUE(fails(load, ErrorKind::Io, {"no tokenizer", "tokenizer.json"}));
  folder.write("vocab.json", kVocabulary);
  EXPECT_FALSE(Tokenizer::is_in(folder.path().string()));
  EXPECT_TRUE(fails(load, ErrorKind::Io, {"merges.txt"}));

  const Path merges = folder.write("merges.txt", "#version: 0.2\na b\n");
  folder.write("added_tokens.json", R"({"<x>": 7})");
  folder.write(
      "tokenizer_config.json",
      R"({"eos_token": "<e>", "added_tokens_decoder": {"8": {"content": "<e>", "special": true}}})");
  EXPECT_TRUE(Tokenizer::is_in(folder.path().string()));
  EXPECT_EQ(Tokenizer::load(merges.string()).encode("abc<x>"), (Ids{4, 2, 7}));
  EXPECT_EQ(load().end_of_text(), 8);

  EXPECT_EQ(Tokenizer::load(folder.write("tokenizer.json", file_with()).string()).encode("abc"),
            (Ids{0, 5}));
  EXPECT_EQ(load().encode("abc"), (Ids{0, 5}));
}

TEST(Tokenizer, FindsRolesAndTheChatTemplateInEachOfTheirFiles) {
  const TempFolder folder;
  const auto load = [&] { return Tokenizer::load(folder.path().string()); };
  folder.write("tokenizer.json", file_with());
  folder.write("special_tokens_map.json", R"({"bos_token": "c", "eos_token": "a"})");
  folder.write("tokenizer_config.json", R"({"eos_token": "b", "add_bos_token": true,
      "chat_template": [{"name": "tools", "template": "1"}, {"name": "default", "template": "2"}]})");
  const Tokenizer first = load();
  EXPECT_EQ(first.encode_prompt("a"), (Ids{2, 0}));
  EXPECT_EQ(first.end_ids(), Ids{1});
  EXPECT_EQ(first.chat_template(), "2");
  folder.write("chat_template.jinja", "3");
  EXPECT_EQ(load().chat_template(), "3");
  first.save(folder.path().string());
  EXPECT_EQ(load().chat_template(), "2");
}

TEST(Tokenizer, RefusesByNameWhatItDoesNotImplement) {
  constexpr auto kUnsupported = ErrorKind::Unsupported;
  EXPECT_TRUE(
      refuses(file_with(R"({"normalizer": {"type": "NFKC"}})"), kUnsupported, "normalizer NFKC"));
  EXPECT_TRUE(refuses(file_with(R"({"pre_tokenizer": {"type": "Whitespace"}})"), kUnsupported,
                      "Whitespace"));
  EXPECT_TRUE(refuses(file_with(R"({"decoder": {"type": "WordPiece"}})"), kUnsupported,
                      "decoder WordPiece"));
  EXPECT_TRUE(refuses(
      file_with(R"({"post_processor": {"type": "TemplateProcessing", "single": [{}, {}]}})"),
      kUnsupported, "TemplateProcessing"));
  EXPECT_TRUE(
      refuses(file_with(R"({"added_tokens": [{"id": 7, "content": "x", "single_word": true}]})"),
              kUnsupported, "single_word"));
  EXPECT_TRUE(refuses(file_with("{}", R"({"type": "Unigram"})"), kUnsupported, "model Unigram"));
  EXPECT_TRUE(refuses(file_with("{}", R"({"dropout": 0.1})"), kUnsupported, "dropout"));
  EXPECT_TRUE(refuses(file_with(R"({"pre_tokenizer": {"type": "Split", "behavior": "Removed",
                                                      "pattern": {"Regex": "a"}}})"),
                      kUnsupported, "behavior Removed"));
  EXPECT_TRUE(refuses(file_with("{}", R"({"end_of_word_suffix": "</w>"})"), kUnsupported,
                      "end_of_word_suffix"));
}

TEST(Tokenizer, RefusesDamagedFiles) {
  constexpr auto kInvalid = ErrorKind::InvalidFile;
  EXPECT_TRUE(refuses("{}", kInvalid, "model"));
  EXPECT_TRUE(refuses(file_with("{}", R"({"vocab": {}})"), kInvalid, "at least one"));
  EXPECT_TRUE(
      refuses(file_with("{}", R"({"vocab": {"a": 2000000000}})"), kInvalid, "an id between"));
  EXPECT_TRUE(refuses(file_with("{}", R"({"vocab": {"a": 0, "b": 0}})"), kInvalid, "no other"));
  EXPECT_TRUE(refuses(file_with("{}", R"({"merges": ["a b", "a c"]})"), kInvalid, "Merge 2"));
  EXPECT_TRUE(refuses(file_with("{}", R"({"merges": ["ab"]})"), kInvalid, "two tokens"));
  EXPECT_TRUE(refuses(file_with("{}", R"({"merges": [["a"]]})"), kInvalid, "two tokens"));
  EXPECT_TRUE(refuses(file_with(R"({"added_tokens": [{"id": -1, "content": "x"}]})"), kInvalid,
                      "an id between"));
  EXPECT_TRUE(
      refuses(file_with(R"({"added_tokens": [{"id": 7, "content": ""}]})"), kInvalid, "some text"));
}

TEST(Tokenizer, ReadsMergesAsPeopleSaveThem) {
  const auto fingerprint = [](std::string_view merges) {
    return Tokenizer::from_merges(kVocabulary, merges).fingerprint();
  };
  for (const char* merges : {"\uFEFF#version: 0.2\r\nb c\r\nĠ a\r\n", "b c\rĠ a",
                             "\n#version: 0.2\n\n b c \n\nĠ a\n\n"}) {
    EXPECT_EQ(fingerprint(merges), fingerprint("b c\nĠ a\n")) << merges;
  }
  for (const std::string_view merges : {std::string_view("b\0 \0c\0", 6), {"b \xE9"}}) {
    EXPECT_TRUE(fails([&] { fingerprint(merges); }, ErrorKind::InvalidFile, {"not UTF-8"}));
  }
  EXPECT_TRUE(fails([&] { fingerprint("\n"); }, ErrorKind::InvalidFile, {"merges.txt", "empty"}));
}

TEST(Tokenizer, RefusesWhatIsTooLong) {
  const auto exceeds = [](const std::string& file, std::string_view limit) {
    return fails([&] { (void)Tokenizer::from_json(file); }, ErrorKind::InvalidFile, {limit});
  };
  const auto text = [](std::size_t size) { return '"' + std::string(size, 'a') + '"'; };
  EXPECT_TRUE(
      exceeds(file_with("{}", R"({"merges": [], "vocab": {)" + text(65537) + ": 0}}"), "65536"));
  EXPECT_TRUE(
      exceeds(file_with(R"({"added_tokens": [{"id": 7, "content": )" + text(257) + "}]}"), "256"));
  EXPECT_TRUE(exceeds(
      file_with(R"({"normalizer": {"type": "Prepend", "prepend": )" + text(65) + "}}"), "64"));
}

TEST(Tokenizer, RefusesNormalizersThatMultiplyTheText) {
  const auto doubling = [](int stages) {
    const Json stage =
        Json::parse(R"({"type": "Replace", "pattern": {"String": "c"}, "content": "cc"})", "");
    const Json sequence = Json::object(
        {{"type", "Sequence"}, {"normalizers", Json::array(std::vector(stages, stage))}});
    return Tokenizer::from_json(file_with(Json::object({{"normalizer", sequence}}).dump()));
  };
  const std::string text(100, 'c');
  EXPECT_EQ(doubling(2).encode(text), Ids(400, 2));
  EXPECT_TRUE(fails([&] { (void)doubling(3).encode(text); }, ErrorKind::InvalidFile, {"4 times"}));
  EXPECT_TRUE(fails([&] { doubling(17); }, ErrorKind::InvalidFile, {"16", "stages"}));
}

TEST(Tokenizer, LimitsTheWorkOfASplitPattern) {
  const auto encode = [](std::string_view pattern, const std::string& text) {
    const Json split = Json::object({{"type", "Split"},
                                     {"behavior", "Isolated"},
                                     {"pattern", Json::object({{"Regex", pattern}})}});
    return Tokenizer::from_json(file_with(Json::object({{"pre_tokenizer", split}}).dump()))
        .encode(text);
  };
  const std::string run(100'000, 'a');
  EXPECT_EQ(encode(R"(a{1,999}|\x{100})", run + "b").size(), run.size() + 1);
  // Exponential work for one match, and a pass over all the text for each.
  for (const auto& [pattern, text] :
       {std::pair{"(a|aa)+$", run.substr(0, 99) + "b"}, {"(?=a*+b)a", run + "b"}}) {
    EXPECT_TRUE(fails([&] { encode(pattern, text); }, ErrorKind::InvalidFile, {"256 steps"}))
        << pattern;
  }
  for (const char* pattern : {R"((a+)\1)", R"(\X{2})", "a{60000}b"}) {
    EXPECT_TRUE(fails([&] { encode(pattern, "a"); }, ErrorKind::Unsupported, {"cost"})) << pattern;
  }
}

// Speech models add as many. They come in any order, and the last for an id counts.
TEST(Tokenizer, TakesMoreAddedTokensThanIdsMayBeUnused) {
  constexpr int kEnd = 66'000;
  std::string tokens = R"({"<old>": 7)";
  for (int id = kEnd - 1; id >= 7; --id) tokens += concat(",\"<", id, "\":", id);
  const TempFolder folder;
  folder.write("vocab.json", kVocabulary);
  folder.write("merges.txt", "#version: 0.2");
  folder.write("added_tokens.json", tokens + "}");
  const Tokenizer tokenizer = Tokenizer::load(folder.path().string());
  EXPECT_EQ(tokenizer.size(), kEnd);
  EXPECT_EQ(tokenizer.encode("<7a<65999<659<70"), (Ids{7, 0, 65999, 659, 70}));
}

TEST(Tokenizer, RefusesWhatItHasNoTokenFor) {
  const Tokenizer tokenizer = Tokenizer::from_json(file_with());
  EXPECT_TRUE(fails([&] { (void)tokenizer.encode("z"); }, ErrorKind::InvalidArgument, {"0x7A"}));
  EXPECT_TRUE(
      fails([&] { (void)tokenizer.decode(Ids{7}); }, ErrorKind::InvalidArgument, {"7", "0 to 6"}));
  EXPECT_TRUE(fails([&] { (void)tokenizer.token(-1); }, ErrorKind::InvalidArgument, {"-1"}));
}

TEST(CharacterTokenizer, NumbersShakespeareAsNanoGptDoes) {
  WEFT_NEEDS_TEST_DATA();
  const Tokenizer tokenizer =
      Tokenizer::characters(read_file(data_path("text/tinyshakespeare.txt")));
  EXPECT_EQ(tokenizer.size(), 65);
  EXPECT_EQ(tokenizer.end_of_text(), std::nullopt);
  EXPECT_EQ(tokenizer.encode("First Cit"), (Ids{18, 47, 56, 57, 58, 1, 15, 47, 58}));
}

TEST(CharacterTokenizer, KeepsEveryCharacterThroughSaving) {
  const std::string text("\U0001F600Ġé \n\0\"", 12);
  const TempFolder folder;
  const Tokenizer made = Tokenizer::characters(text, true);
  made.save((folder / "new").string());
  const Tokenizer loaded = Tokenizer::load((folder / "new").string());
  EXPECT_EQ(loaded.encode(text), (Ids{6, 5, 4, 2, 1, 0, 3}));
  EXPECT_EQ(loaded.decode(Ids{6, 5, 4, 2, 1, 0, 3, 7}), text + "<|endoftext|>");
  EXPECT_EQ(loaded.end_of_text(), 7);
  EXPECT_EQ(loaded.fingerprint(), made.fingerprint());
}

TEST(CharacterTokenizer, SaysWhatItCannotTake) {
  constexpr auto kKind = ErrorKind::InvalidArgument;
  const Tokenizer tokenizer = Tokenizer::characters("abc");
  EXPECT_TRUE(fails([&] { (void)tokenizer.encode("aé"); }, kKind, {"'é'", "U+00E9"}));
  EXPECT_TRUE(fails([&] { (void)tokenizer.encode("a\n"); }, kKind, {"'\\n'", "U+000A"}));
  EXPECT_TRUE(fails([&] { (void)tokenizer.encode("a\xE9"); }, kKind, {"0xE9", "UTF-8"}));
  EXPECT_TRUE(fails([] { (void)Tokenizer::characters("caf\xE9"); }, kKind, {"byte 3", "UTF-8"}));
  EXPECT_TRUE(fails([] { (void)Tokenizer::characters(""); }, kKind, {"empty"}));
}

}  // namespace
}  // namespace weft::test
