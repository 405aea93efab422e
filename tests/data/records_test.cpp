#include "data/records.h"

#include <algorithm>

#include "data/data_files.h"
#include "data/read.h"
#include "train/workspace.h"

namespace weft::data {
namespace {

using test::fails;
using test::Paths;

std::string utf16(std::string_view ascii, bool big_endian) {
  std::string bytes;
  for (const char c : ascii) bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return bytes;
}

class Records : public testing::Test {
 protected:
  /// "user:Hi|assistant*:Yes;" with a star at each reply to learn.
  std::string read(std::string_view contents, const Roles& roles = {}) const {
    const Path file = folder.write("chat.jsonl", contents);
    std::string text;
    read_records({file, FileKind::Records}, roles, [&](const Record& record) {
      text += record.text;
      for (std::size_t i = 0; i < record.messages.size(); ++i) {
        text += concat(i > 0 ? "|" : "", record.messages[i].role,
                       std::ranges::count(record.replies, i) > 0 ? "*:" : ":",
                       record.messages[i].content);
      }
      text += ';';
    });
    return text;
  }

  testing::AssertionResult is_refused(std::string_view contents,
                                      std::initializer_list<std::string_view> words) const {
    return fails([&] { read(contents); }, ErrorKind::InvalidFile, words);
  }

  test::Workspace folder;
};

TEST_F(Records, EveryFormOfAnExchangeReadsTheSame) {
  for (
      const char* line : {
          R"({"messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "4"}]})",
          R"([{"role": "User", "content": [{"type": "text", "text": "Q"}]},)"
          R"( {"role": "ASSISTANT", "content": "4", "tool_calls": null}])",
          R"({"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "4"}]})",
          R"({"prompt": "Q", "completion": 4})",
          R"({"prompt": [{"role": "user", "content": "Q"}],)"
          R"( "completion": [{"role": "assistant", "content": "4"}]})",
          R"({"instruction": "Q", "input": "", "output": "4", "text": "Below is..."})",
          R"({"instruction": "Q", "context": null, "response": "4", "system": ""})",
      }) {
    EXPECT_EQ(read(line + std::string("\n") + line), "user:Q|assistant*:4;user:Q|assistant*:4;")
        << line;
  }
}

TEST_F(Records, EveryFormOfAPreferenceReadsTheSame) {
  const std::string q = R"({"role": "user", "content": "Q"})";
  const std::string a = R"({"role": "assistant", "content": "A"})";
  const std::string b = R"({"role": "assistant", "content": "B"})";
  for (const std::string& fields : {
           concat(R"("question": "Q", "chosen": "A", "rejected": "B")"),
           concat(R"("prompt": [)", q, R"(], "chosen": [)", a, R"(], "rejected": [)", b, ']'),
           concat(R"("messages": [)", q, R"(], "chosen": )", a, R"(, "rejected": )", b),
           concat(R"("prompt": "Q", "chosen": [)", q, ',', a, R"(], "rejected": [)", q, ',', b,
                  ']'),
       }) {
    EXPECT_EQ(records_in(folder.write("a.jsonl", concat('{', fields, '}'))), "Q=>A over Q=>B\n")
        << fields;
  }
  EXPECT_EQ(read(concat(R"({"chosen": [)", q, ',', b, ',', q, ',', a, R"(], "rejected": [)", q, ',',
                        b, ',', q, ',', b, "]}")),
            "user:Q|assistant:B|user:Q|assistant*:A;");
  EXPECT_TRUE(is_refused(R"({"chosen": "A", "rejected": "B"})", {"line 1", "prompt"}));
}

TEST_F(Records, AlpacaJoinsItsInputAndLearnsOnlyItsOutput) {
  EXPECT_EQ(read(R"({"system": "S", "history": [["a", "b"]], "instruction": "I", "input": "X",)"
                 R"( "output": "O"})"),
            "system:S|user:a|assistant:b|user:I\n\nX|assistant*:O;");
}

TEST_F(Records, ASystemPromptMayStandBesideTheMessages) {
  EXPECT_EQ(read(R"({"system_prompt": "S", "prompt": "Q", "completion": "A", "label": true})"),
            "system:S|user:Q|assistant*:A;");
}

TEST_F(Records, RepliesThatAreEmptyOrWeighNothingAreNotLearnt) {
  EXPECT_EQ(
      read(R"({"messages": [{"role": "assistant", "content": "a", "weight": 0},)"
           R"({"role": "assistant", "content": " "}, {"role": "assistant", "content": "c"}]})"),
      "assistant:a|assistant: |assistant*:c;");
}

TEST_F(Records, HowAFileWasSavedChangesNothing) {
  const std::string a = R"({"text": "a]\"}"})";
  const std::string b = R"({"text": "b"})";
  const std::string lines = concat(a, '\n', b, '\n');
  for (const std::string& contents : {
           lines,
           concat("\xEF\xBB\xBF\r\n", a, "\r\n \t\r\n\xEF\xBB\xBF", b),
           concat(a, '\r', b, '\r'),
           concat("\xFF\xFE", utf16(lines, false)),
           concat("\xFE\xFF", utf16(lines, true)),
           concat('[', a, ',', b, "]\n"),
           concat("[\r\n  ", a, ",\r\n  {\r\n", b.substr(1), ",\r\n]\r\n"),
           concat("{\n", a.substr(1), "\n{\n", b.substr(1)),
       }) {
    EXPECT_EQ(read(contents), "a]\"};b;") << contents;
  }
  EXPECT_EQ(read("[]"), "");
  EXPECT_TRUE(is_refused(utf16(lines, false), {"line 1", "`encoding` UTF-16LE"}));
  EXPECT_TRUE(
      is_refused(lines + "{\"text\": \"caf\xE9\"}", {"line 3", "chat.jsonl", "`encoding`"}));
}

TEST_F(Records, ABadOneIsNamedByFileAndLine) {
  for (const auto& [line, word] : std::vector<std::pair<std::string, std::string>>{
           {R"({"messages": [)", "JSON"},
           {R"({"messages": "Hi"})", "list of messages"},
           {R"({"messages": [{"role": "user"}]})", "content"},
           {R"({"messages": [{"content": "Hi"}]})", "role"},
           {R"({"messages": [{"role": "user", "content": [{"type": "image"}]}]})", "text"},
           {R"({"messages": [{"role": "user", "content": "", "train": false}]})", "train"},
           {R"({"messages": [{"role": "user", "content": "", "weight": 0.5}]})", "weight"},
           {R"({"prompt": "Q", "completion": "A", "label": false})", "label"},
           {R"({"prompt": "Q", "completion": "A", "input": "X"})", "input"},
           {R"({"messages": [], "rejected": "A"})", "rejected"},
           {R"({"messages": [], "images": ["a.png"]})", "images"},
           {R"({"messages": [{"role": "system", "content": "a"}], "system": "b"})", "differs"},
           {R"({"prompt": "Q"})", "completion"},
           {R"({"instruction": "Q"})", "output"},
           {R"({"output": "A"})", "instruction"},
           {R"({"question": "Q"})", "messages"},
       }) {
    EXPECT_TRUE(is_refused("{\"text\": \"a\"}\r\n\r\n" + line, {"line 3", "chat.jsonl", word}));
  }
  EXPECT_TRUE(is_refused("[\n{\"text\": \"a\"},\n{\"txt\":\n1}]", {"item 2 at line 3"}));
  EXPECT_TRUE(is_refused("[\n{\"text\": \"a\"},\n{\"text\": \"b\"c\"}\n]", {"item 2 at line 3"}));
  EXPECT_TRUE(is_refused("[\n{\"text\": \"a\"},\n", {"cut off", "item 1"}));
  EXPECT_TRUE(is_refused("[\n{\"text\": \"a\"}\n]\n[]", {"line 4", "more follows"}));
}

TEST_F(Records, TheNumberOfMessagesIsLimited) {
  std::string line = "[";
  for (int i = 0; i < 4097; ++i) line += R"({"role":"user","content":""},)";
  line.back() = ']';
  EXPECT_TRUE(is_refused(line + "\n" + line, {"line 1", "limit of 4096"}));
}

TEST_F(Records, AnUnknownRoleNeedsAName) {
  const char* line =
      R"({"messages": [{"role": "Customer", "content": "Q"}, {"role": "agent", "content": "A"}]})";
  EXPECT_TRUE(is_refused(line, {"line 1", "Customer", "`roles` agent=assistant,customer=user"}));
  EXPECT_EQ(read(line, Roles({"agent=assistant", "customer=user"})), "user:Q|assistant*:A;");
  EXPECT_TRUE(fails([] { const Roles roles({"assistant=agent"}); }, ErrorKind::InvalidArgument,
                    {"`roles`", "assistant=agent"}));
}

TEST_F(Records, AreKnownByTheirContentsWhereTheNameDoesNotTell) {
  const auto kind = [](const Path& path) { return list_data({path.string()}, {}, {})[0].kind; };
  const char* record = R"({"prompt": "Q", "completion": "A"})";
  EXPECT_EQ(kind(folder.write("chat.txt", record)), FileKind::Records);
  EXPECT_EQ(kind(folder.write("play.txt", "[Enter HAMLET]\n")), FileKind::Text);
  EXPECT_EQ(kind(folder.write("a/chat.json", record).parent_path()), FileKind::Records);
  folder.write("b/source.js", "let a;");
  EXPECT_EQ(kind(folder.write("b/package.json", R"({"name": 1})").parent_path()), FileKind::Text);
}

TEST_F(Records, AFolderOfThemHasNoOtherData) {
  for (const char* name : {"set/README.md", "set/LICENSE", "set/dataset_info.json"})
    folder.write(name, "{}");
  const Paths set{(folder / "set").string()};
  const Path records = folder.write("set/data/train.json", R"([{"question": "Q"}])");
  EXPECT_EQ(paths_of(list_data(set, {}, {})), std::vector{records});
  EXPECT_EQ(list_data(set, {}, {})[0].kind, FileKind::Records);
  folder.write("set/data/train.json", R"({"rows": [{"text": "a"}]})");
  EXPECT_EQ(list_data(set, {}, {})[0].kind, FileKind::Records);
}

TEST_F(Records, InAnotherFormatAreRefusedRatherThanPassedOver) {
  for (const std::string name : {"train.arrow", "pairs.XLSX", "train.tar.gz", "book.pdf"}) {
    const test::TempFolder set;
    set.write("README.md", "About");
    for (const Path& path : {set.write("data/" + name, "x"), set.path()}) {
      EXPECT_TRUE(fails([&] { std::ignore = list_data({path.string()}, {}, {}); },
                        ErrorKind::InvalidFile, {name}));
    }
  }
}

}  // namespace
}  // namespace weft::data
