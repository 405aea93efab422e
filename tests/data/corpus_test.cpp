#include "data/corpus.h"

#include <filesystem>

#include "data/data_tokenizer.h"
#include "data/documents.h"
#include "train/workspace.h"

namespace weft::data {
namespace {

using namespace std::string_view_literals;
using test::fails;
using test::Paths;

class CorpusTest : public testing::Test {
 protected:
  Corpus open(const Paths& paths) const {
    return Corpus::open(paths, {}, pool, listener, {encoding});
  }

  std::vector<std::int32_t> ids(const Corpus& corpus, const Tokenizer& tokenizer,
                                std::int64_t shard_tokens = 1 << 20) const {
    const TokenStream tokens = tokenise(corpus, tokenizer, {cache, shard_tokens}, pool, listener);
    return tokens.read(0, tokens.size());
  }

  /// What a model of characters would be trained on.
  std::string text(const Paths& paths) const {
    const Corpus corpus = open(paths);
    const Tokenizer tokenizer = make_tokenizer("char", corpus, {}, listener);
    return tokenizer.decode(ids(corpus, tokenizer));
  }

  test::Workspace folder;
  mutable ThreadPool pool{2};
  Listener listener{folder.options().notice};
  std::string encoding;
  Path cache = folder / "cache";
};

TEST_F(CorpusTest, FolderIsReadSortedWithoutWhatIsNotData) {
  WEFT_NEEDS_POSIX("symbolic links for every user");
  folder.write("data/b.txt", "B");
  folder.write("data/a/z.md", "A");
  folder.write("data/c", "C");
  folder.write("data/empty.txt", "");
  folder.write("data/.hidden", "no");
  folder.write("data/.git/config", "no");
  folder.write("data/image.png", "\x89PNG\0\0"sv);
  folder.write("data/old/checkpoint/state.safetensors", "no");
  folder.write("data/old/metrics.jsonl", "no");
  std::filesystem::create_directory_symlink(folder / "data", folder / "data/loop");
  EXPECT_EQ(text({(folder / "data").string()}), "A<|endoftext|>B<|endoftext|>C");
  EXPECT_TRUE(folder.was_told("image.png"));
  EXPECT_EQ(list_data({(folder / "data").string()}, {folder / "data/a"}, {}).size(), 3U);
}

TEST_F(CorpusTest, OneDocumentNeedsNoEndOfText) {
  EXPECT_EQ(make_tokenizer("char", open(folder.file("a.txt", "abcab")), {}, {}).size(), 3);
}

TEST_F(CorpusTest, TextIsReadAsPeopleSaveIt) {
  EXPECT_EQ(text(folder.file("mark.txt", "\xEF\xBB\xBFhé\r\n\r\na\rb")), "hé\n\na\nb");
  EXPECT_EQ(text(folder.file("my données/été 1.txt", "hé")), "hé");
  EXPECT_EQ(text(folder.file("little.txt", "\xFF\xFEh\0\xE9\0"sv)), "hé");
  EXPECT_EQ(text(folder.file("big.txt", "\xFE\xFF\0h\0\xE9"sv)), "hé");
  EXPECT_TRUE(fails([&] { text(folder.file("latin.txt", "\nh\xE9!")); }, ErrorKind::InvalidFile,
                    {"latin.txt", "line 2", "`encoding`"}));
  EXPECT_TRUE(fails([&] { text(folder.file("bare.txt", "h\0i\0"sv)); }, ErrorKind::InvalidFile,
                    {"bare.txt", "UTF-16"}));
}

TEST_F(CorpusTest, ANamedEncodingServesWhereThereIsNoByteOrderMark) {
  encoding = "windows-1252";
  EXPECT_EQ(text(folder.file("a.txt", "h\xE9\x80")), "hé€");
  EXPECT_EQ(text(folder.file("a.txt", "\xEF\xBB\xBFhé")), "hé");
  encoding = "SHIFT_JIS";
  EXPECT_EQ(text(folder.file("a.jsonl", "{\"text\": \"\x93\xFA\x96\x7B\"}")), "日本");
  EXPECT_TRUE(fails([&] { text(folder.file("a.txt", "a\n\x93")); }, ErrorKind::InvalidFile,
                    {"a.txt", "line 2", "SHIFT_JIS"}));
}

TEST_F(CorpusTest, JsonLinesHoldADocumentEach) {
  EXPECT_EQ(text(folder.file("a.JSONL",
                             "\xEF\xBB\xBF{\"text\": \"a\\n\\u00e9\"}\r\n\r\n{\"text\": \"\"}\n"
                             "{\"id\": 1, \"text\": \"b\"}")),
            "a\né<|endoftext|>b");
}

TEST_F(CorpusTest, BadJsonLinesAreNamed) {
  for (const char* line : {"{\"txt\": \"b\"}", "{\"text\": 3}", "{\"text\": ", "[]"}) {
    const Paths file = folder.file("a.jsonl", concat("{\"text\": \"a\"}\n\n", line));
    EXPECT_TRUE(fails([&] { text(file); }, ErrorKind::InvalidFile, {"line 3", "a.jsonl"})) << line;
  }
}

TEST_F(CorpusTest, WhatIsNotDataIsRefused) {
  EXPECT_TRUE(fails([&] { open({"no-such.txt"}); }, ErrorKind::Io, {"no-such.txt"}));
  EXPECT_TRUE(fails([&] { open(folder.file("a.zip", "\x1F\x8B\0"sv)); }, ErrorKind::InvalidFile,
                    {"a.zip", "not text"}));
  EXPECT_TRUE(
      fails([&] { text(folder.file("empty.txt", "")); }, ErrorKind::InvalidArgument, {"empty"}));
  create_folder(folder / "none");
  EXPECT_TRUE(fails([&] { open({(folder / "none").string()}); }, ErrorKind::InvalidArgument,
                    {"holds no text"}));
  const Paths mixed{folder.token_file("a.bin", {1})[0], folder.file("a.txt", "a")[0]};
  EXPECT_TRUE(fails([&] { open(mixed); }, ErrorKind::InvalidArgument, {"a.bin", "a.txt"}));
}

TEST_F(CorpusTest, HashFollowsContentsAndNotNames) {
  const std::string hash = open({folder.file("a", "xy")[0], folder.file("b", "z")[0]}).hash;
  EXPECT_EQ(hash, open({folder.file("c", "xy")[0], folder.file("d", "z")[0]}).hash);
  EXPECT_NE(hash, open({folder.file("a", "x")[0], folder.file("b", "yz")[0]}).hash);
}

TEST_F(CorpusTest, PiecesKeepCharactersWhole) {
  std::vector<std::string> pieces;
  read_documents(
      open(folder.file("a.txt", "ab  cd日本語x\r\ny")).files, {}, "",
      [&](const Piece& piece) { pieces.push_back(piece.text); }, 5);
  EXPECT_EQ(pieces, (Paths{"ab", "  cd", "日", "本", "語x", "\ny"}));
}

TEST_F(CorpusTest, PiecesAndShardsGiveTheTokensOfTheWholeText) {
  WEFT_NEEDS_TEST_DATA();
  const Tokenizer gpt2 = Tokenizer::load(test::data_path("gpt2-tokenizer").string());
  const Path path = test::data_path("text/tinyshakespeare.txt");
  const std::vector<std::int32_t> tokens = ids(open({path.string()}), gpt2, 100000);
  EXPECT_EQ(tokens.size(), 338025U);
  EXPECT_TRUE(tokens == gpt2.encode(read_text(path)));
  EXPECT_EQ(ids(open(folder.file("a.txt", "a<|endoftext|>b")), gpt2),
            (std::vector<std::int32_t>{64, 50256, 65}));
}

TEST_F(CorpusTest, SentencePieceBeginsEachDocumentOnceHoweverItIsCut) {
  WEFT_NEEDS_TEST_DATA();
  const Tokenizer llama =
      Tokenizer::load(test::data_path("tokenizer-cases/ggml-vocab-llama-spm.gguf").string());
  const std::string text = read_text(test::data_path("text/tinyshakespeare.txt")).substr(0, 300000);
  std::vector<std::int32_t> expected = llama.encode_prompt(text);
  expected.insert(expected.end(), {2, 1, 15043});  // </s>, <s>, "▁Hello".
  EXPECT_TRUE(ids(open({folder.file("a.txt", text)[0], folder.file("b.txt", "Hello")[0]}), llama) ==
              expected);
}

TEST_F(CorpusTest, CacheServesOnlyTheSameTextAndTokenizer) {
  const Tokenizer narrow = Tokenizer::characters("bc");
  const Corpus corpus = open(folder.file("a.txt", "bccb"));
  EXPECT_EQ(ids(corpus, narrow, 2), (std::vector{0, 1, 1, 0}));
  EXPECT_EQ(ids(corpus, Tokenizer::characters("abc"), 2), (std::vector{1, 2, 2, 1}));
  EXPECT_EQ(ids(open(folder.file("b.txt", "ccbb")), narrow, 2), (std::vector{1, 1, 0, 0}));
  folder.write("a.txt", "cccc");
  // The file has changed since `corpus` was hashed, so only the cache can still give this.
  EXPECT_EQ(ids(corpus, narrow, 2), (std::vector{0, 1, 1, 0}));
}

TEST_F(CorpusTest, AnEditedTextReplacesItsTokensInTheCache) {
  for (const char* text : {"bccb", "cbbc", "cccb"})
    ids(open(folder.file("a.txt", text)), Tokenizer::characters("bc"), 2);
  EXPECT_EQ(list_folder(cache).size(), 1U);
}

TEST_F(CorpusTest, CacheDropsTheTextThatWasUsedLongestAgo) {
  const auto use = [&](const Corpus& corpus) {
    const TokenCache small{.folder = cache, .shard_tokens = 2, .most_texts = 2};
    return tokenise(corpus, Tokenizer::characters("abc"), small, pool, listener).read(0, 1)[0];
  };
  const Corpus first = open(folder.file("a.txt", "aaaa"));
  const Corpus second = open(folder.file("b.txt", "bbbb"));
  use(first);
  use(second);
  for (const Path& cached : list_folder(cache)) {
    const Path entry = cached / "index.json";
    std::filesystem::last_write_time(
        entry, std::filesystem::last_write_time(entry) - std::chrono::hours(1));
  }
  use(first);
  use(open(folder.file("c.txt", "cccc")));
  // Only what is still cached does not see that its file has changed.
  folder.write("a.txt", "cccc");
  folder.write("b.txt", "cccc");
  EXPECT_EQ(use(first), 0);
  EXPECT_EQ(use(second), 2);
}

TEST_F(CorpusTest, WorksWithoutACache) {
  const Corpus corpus = open(folder.file("a.txt", "bccb"));
  for (const Path& unusable : {folder / "a.txt" / "cache", Path()}) {
    cache = unusable;
    EXPECT_EQ(ids(corpus, Tokenizer::characters("bc"), 2), (std::vector{0, 1, 1, 0}));
  }
}

TEST_F(CorpusTest, DamagedCacheIsMadeAgain) {
  const Tokenizer tokenizer = Tokenizer::characters("bc");
  const Corpus corpus = open(folder.file("a.txt", "bccb"));
  ids(corpus, tokenizer, 2);
  for (const char* name : {"0.bin", "index.json"}) {
    write_file(list_folder(cache).at(0) / name, std::string(2, '\0'));
    EXPECT_EQ(ids(corpus, tokenizer, 2), (std::vector{0, 1, 1, 0}));
  }
  write_file(list_folder(cache).at(0) / "index.json", R"({"shards": 0, "tokens": 0})");
  EXPECT_EQ(ids(corpus, tokenizer, 2), (std::vector{0, 1, 1, 0}));
}

TEST_F(CorpusTest, UnknownCharacterNamesItsFile) {
  const Corpus corpus = open(folder.file("new.txt", "abz"));
  EXPECT_TRUE(fails([&] { ids(corpus, Tokenizer::characters("ab")); }, ErrorKind::InvalidArgument,
                    {"new.txt"}));
}

}  // namespace
}  // namespace weft::data
