#include <random>

#include "data/read.h"
#include "train/workspace.h"

namespace weft::data {
namespace {

using Strings = std::vector<std::string>;

Path fixture(const char* name) { return Path(WEFT_FIXTURES) / "tables" / name; }

class Tables : public testing::Test {
 protected:
  std::string read(std::string_view csv, const Strings& columns = {}) const {
    return records_in(folder.write("t.csv", csv), columns);
  }

  testing::AssertionResult is_refused(std::string_view csv,
                                      std::initializer_list<std::string_view> words,
                                      const Strings& columns = {}) const {
    return test::fails([&] { read(csv, columns); }, ErrorKind::InvalidFile, words);
  }

  test::TempFolder folder;
};

TEST_F(Tables, HowASpreadsheetSavedOneChangesNothing) {
  for (const char* csv : {
           "question,answer\n\"a, b\",\"c\n\nd\"\n007,\"5\"\" é\"\n",
           "\xEF\xBB\xBFQuestion;ANSWER\r\na, b;\"c\n\nd\"\r\n007;5\" é",
           "sep=;\r\nTickets, March;;\r\n;;\r\n;Input;Output\r\n;a, "
           "b;\"c\r\n\r\nd\"\r\n;;\r\n\r\n;007;5\" é\r\n\x1a",
           "prompt\tcompletion\ra, b\t\"c\r\rd\"\r \r007\t5\" é\r",
           "\"answer\",\"id\",\"question\",\n\"c\n\nd\",1,\"a, "
           "b\"\n\"answer\",\"id\",\"question\",\n5\" é,,007,,,\n",
           "query | reply\na, b | \"c\n\nd\"\n007  | 5\" é\n",
       }) {
    EXPECT_EQ(read(csv), "a, b=>c\n\nd\n007=>5\" é\n") << csv;
  }
  EXPECT_EQ(read("Text\na, b\n\nc; d\n"), "a, b\nc; d\n");
  // Windows allows no star in a name.
  const char* pattern = Path::preferred_separator == '/' ? "[a]*'.csv" : "[a]'.csv";
  EXPECT_EQ(records_in(folder.write(pattern, "input,output\na,\xE9\n"), {}, "WINDOWS-1252"),
            "a=>é\n");
}

TEST_F(Tables, AnyCellsSurviveTheirQuoting) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto cell = [&] {
    std::string text = "x";
    for (auto n = random() % 12; n > 0; --n)
      text += std::string_view("a ,;\t\"\n\\'#")[random() % 10];
    return text;
  };
  std::string csv = "prompt,completion\r\n";
  std::string expected;
  for (int row = 0; row < 5000; ++row) {
    for (const bool is_last : {false, true}) {
      const std::string text = cell();
      expected += text + (is_last ? "\n" : "=>");
      csv += '"';
      for (const char c : text) csv.append(c == '"' ? 2 : 1, c);
      csv += is_last ? "\"\r\n" : "\",";
    }
  }
  EXPECT_TRUE(read(csv) == expected);
  EXPECT_TRUE(is_refused(csv + "\r\na,\r\n", {"row 5003 of", "\"completion\""}));
}

TEST_F(Tables, ABadRowIsNamedAsASpreadsheetCountsIt) {
  const std::string start = "Title\n\nquestion,answer\n\"a\nb\",c\n\n";
  EXPECT_TRUE(is_refused(start + "q,\n", {"row 6 of", "t.csv", "has no \"answer\""}));
  EXPECT_TRUE(is_refused(start + "q\n", {"row 6 of", "has no \"answer\""}));
  EXPECT_TRUE(is_refused(start + ",a\n", {"row 6 of", "has no \"question\""}));
  EXPECT_TRUE(is_refused(start + "q,a,b\n", {"row 6 of", "more cells"}));
  EXPECT_TRUE(is_refused(start + "q,a,b,c,d\n", {"row 6 of", "more cells"}));
  EXPECT_TRUE(is_refused(start + "\"q\" r,a\n", {"row 6 of", "double quote"}));
  EXPECT_TRUE(is_refused(start + "\"q,a\nr,b\n", {"row 6 of", "double quote"}));
  EXPECT_TRUE(is_refused(start + "q,\"a\nr,b\n", {"row 6 of", "double quote"}));
  EXPECT_TRUE(is_refused(start + "q,\xE9\n", {"line 7", "`encoding`"}));
  EXPECT_TRUE(is_refused("prompt,completion,weight\nq,a,1\nq,a,0\n", {"row 3 of", "weight"}));
}

TEST_F(Tables, AnAmbiguousOneListsItsColumns) {
  EXPECT_TRUE(is_refused("Export\nSubject;Body;Team\na;b, c, d, e;f\n",
                         {R"("Subject", "Body", "Team")", "`columns`"}));
  EXPECT_TRUE(is_refused("question,input,answer\na,b,c\n",
                         {R"("question", "input", "answer")", "more than one"}));
  EXPECT_TRUE(is_refused("prompt,completion,Completion\na,b,c\n", {"more than one"}));
  EXPECT_TRUE(is_refused("text,label\na,b\n", {R"("text", "label")", "text=NAME"}));
  EXPECT_TRUE(is_refused("a,b\ntext\n", {R"("a", "b")"}));
  EXPECT_TRUE(is_refused("question,answer\na,b\n", {"no \"note\"", R"("question", "answer")"},
                         {"system=Note"}));
}

TEST_F(Tables, ColumnsSayWhichIsWhich) {
  const char* csv = "Text,Mail Body,label,answer\na,b,0,d\n";
  EXPECT_EQ(read(csv, {"prompt=text", "completion=LABEL"}), "a=>0\n");
  EXPECT_EQ(read(csv, {"prompt=text", "input=mail body", "ignore=label"}), "a\n\nb=>d\n");
  EXPECT_EQ(read(csv, {"text=Mail Body"}), "b\n");
  EXPECT_EQ(read(csv, {"system=label", "prompt=answer", "completion=text"}), "0=>d=>a\n");
  EXPECT_EQ(read("prompt,chosen,rejected\nq,a,b\n"), "q=>a over q=>b\n");
  EXPECT_EQ(read("prompt,chosen,rejected\nq,a,b\n", {"completion=chosen"}), "q=>a\n");
  EXPECT_EQ(records_in(folder.write("a.jsonl", R"({"q": "a", "r": 1, "text": "c"})"),
                       {"prompt=q", "completion=r"}),
            "a=>1\n");
  EXPECT_TRUE(test::fails([] { const Columns columns({"question=prompt"}); },
                          ErrorKind::InvalidArgument, {"prompt=question"}));
}

TEST_F(Tables, ACellMayHoldMessages) {
  EXPECT_EQ(read(R"(messages
"[{""role"": ""user"", ""content"": ""Q""}, {""role"": ""assistant"", ""content"": ""A""}]")"),
            "Q=>A\n");
}

TEST_F(Tables, ParquetGivesTheRecordsOfItsJsonLines) {
  const std::string records = records_in(fixture("chats.parquet"));
  EXPECT_EQ(records, records_in(fixture("chats.jsonl")));
  EXPECT_NE(records.find(R"({\"cloth\":\"wool\"})"), std::string::npos) << records;
}

TEST_F(Tables, BadParquetIsNamed) {
  const auto is_bad = [](const Path& path, std::initializer_list<std::string_view> words) {
    return test::fails([&] { records_in(path); }, ErrorKind::InvalidFile, words);
  };
  EXPECT_TRUE(is_bad(fixture("gap.parquet"), {"row 3 of", "gap.parquet", "\"Answer\""}));
  EXPECT_TRUE(
      is_bad(folder.write("cut.parquet", read_file(fixture("chats.parquet")).substr(0, 900)),
             {"cut.parquet"}));
}

TEST_F(Tables, NeedDuckDbWhichNothingElseDoes) {
  const test::ScopedVariable library("WEFT_DUCKDB", (folder / "absent.so").string());
  EXPECT_TRUE(
      test::fails([&] { read("text\na\n"); }, ErrorKind::Unsupported, {"t.csv", "WEFT_DUCKDB"}));
  EXPECT_EQ(records_in(folder.write("a.jsonl", R"({"text": "a"})")), "a\n");
}

}  // namespace
}  // namespace weft::data
