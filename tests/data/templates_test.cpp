// Training against serving, for the chat templates of published models.

#include <weft/chat.h>

#include <algorithm>
#include <random>

#include "base/fail.h"
#include "chat/history.h"
#include "chat/message_json.h"
#include "data/data_files.h"
#include "data/examples.h"
#include "text/definition.h"
#include "train/outline.h"
#include "train/workspace.h"

namespace weft::test {
namespace {

using Ids = std::vector<std::int32_t>;

/// Its merges span the seams between a template's text and a reply, and it has every template's end
/// of turn.
Tokenizer tokenizer_with(const std::string& chat_template) {
  text::Definition definition =
      Tokenizer::train_bpe(words(300) + "a\n\nb\n\n\nc: d>\n", 290).definition();
  std::int32_t id = definition.size();
  for (const char* name : {"<|im_end|>", "<|eot_id|>", "<|end_of_text|>", "<turn|>", "<|return|>",
                           "<|call|>", "<|tool_response>", "<|end|>"}) {
    definition.add({{id++, name, true}});
  }
  definition.begin_of_text = definition.end_of_text;
  definition.chat_template = chat_template;
  return Tokenizer(std::move(definition));
}

data::Record random_conversation(std::mt19937& random, const Path& file) {
  data::Record record{.kind = data::Record::Kind::Conversation, .place = {&file}};
  const auto add = [&](const char* role) {
    constexpr std::array kStarts{"", "", " ", "\n"};
    record.messages.push_back(
        {role, concat(kStarts[random() % kStarts.size()], words(1 + (random() % 20), random()), '#',
                      record.messages.size())});
    record.message_fields.emplace_back();
  };
  if (random() % 2 == 0) add("system");
  for (auto turns = 1 + (random() % 3); turns > 0; --turns) {
    add("user");
    if (turns == 1 || random() % 4 > 0) record.replies.push_back(record.messages.size());
    add("assistant");
    if (random() % 3 == 0) record.message_fields.back() = R"({"reasoning_content": "Hm."})";
  }
  return record;
}

/// The targets of each example, by the tokens that come before them.
std::map<Ids, Ids> replies_of(const std::vector<data::Example>& examples) {
  std::map<Ids, Ids> replies;
  for (const auto& [ids, is_target] : examples) {
    Ids* reply = nullptr;
    for (std::int64_t i = 1; i < std::ssize(ids); ++i) {
      if (!is_target[i]) continue;
      if (!is_target[i - 1]) reply = &replies[{ids.begin(), ids.begin() + i}];
      reply->push_back(ids[i]);
    }
  }
  return replies;
}

TEST(Templates, EachReplyIsLearntAfterThePromptThatAChatSends) {
  WEFT_NEEDS_TEST_DATA();
  const std::vector<Path> files = data::list_folder(data_path("templates"));
  ASSERT_FALSE(files.empty());
  for (const Path& file : files) {
    const Tokenizer tokenizer = tokenizer_with(read_text(file));
    const ChatTemplate chat(tokenizer);
    const data::ExampleEncoder encoder(tokenizer, chat, 0);
    std::mt19937 random(file.filename().string().size());
    for (int trial = 0; trial < 20; ++trial) {
      SCOPED_TRACE(concat(file.filename(), ", trial ", trial));
      const data::Record record = random_conversation(random, file);
      const std::map<Ids, Ids> learnt = replies_of(encoder.encode(record));
      ASSERT_EQ(learnt.size(), record.replies.size());
      for (const std::size_t reply : record.replies) {
        const auto found =
            learnt.find(chat.encode(std::span(record.messages).first(reply),
                                    {.now = 0, .message_fields = record.message_fields}));
        ASSERT_NE(found, learnt.end());
        const std::string written = tokenizer.decode(found->second);
        const std::string& content = record.messages[reply].content;
        EXPECT_NE(written.find(content.substr(content.find_first_not_of(" \n"))), std::string::npos)
            << written;
        EXPECT_EQ(std::ranges::count(written, '#'), 1) << written;
        EXPECT_EQ(std::ranges::count(tokenizer.end_ids(), found->second.back()), 1) << written;
      }
    }
  }
}

TEST(Templates, WhatIsLearntOfToolsIsWhatTheServerSendsAndReads) {
  WEFT_NEEDS_TEST_DATA();
  const Tool tool{"tide", "Tells it.",
                  R"({"type":"object","properties":{"port":{"type":"string"}}})"};
  const std::vector<Message> messages{{"user", "When?"},
                                      {.role = "assistant",
                                       .reasoning = "Ask.",
                                       .tool_calls = {{"a", "tide", R"({"port":"Hull"})"}}},
                                      {.role = "tool", .content = "noon", .tool_call_id = "a"},
                                      {"assistant", "At noon."}};
  Json list = Json::array();
  for (const Message& message : messages) list.push(chat::to_json(message));
  const TempFolder folder;
  const data::DataFile file{
      folder.write("a.jsonl", Json::object({{"messages", list},
                                            {"enable_thinking", true},
                                            {"tools", chat::tools_json({&tool, 1})}})
                                  .dump()),
      data::FileKind::Records};
  for (const Path& source : data::list_folder(data_path("templates"))) {
    SCOPED_TRACE(source.filename());
    const Tokenizer tokenizer = tokenizer_with(read_text(source));
    const ChatTemplate chat(tokenizer);
    const data::ExampleEncoder encoder(tokenizer, chat, 0);
    std::vector<data::Question> questions;
    std::map<Ids, Ids> learnt;
    read_records(file, {}, [&](const data::Record& record) {
      questions = encoder.questions(record);
      learnt = replies_of(encoder.encode(record));
    });
    ASSERT_EQ(questions.size(), 2);
    for (const std::size_t i : {0, 1}) {
      const Ids sent =
          chat.prompt(std::span(messages).first(1 + (2 * i)),
                      {.variables = R"({"enable_thinking": true})", .now = 0, .tools = {tool}})
              .ids;
      EXPECT_EQ(questions[i].ids, sent);
      EXPECT_TRUE(learnt.contains(sent));
      EXPECT_EQ(questions[i].readable(questions[i].expected, tokenizer),
                i == 0 ? R"(tide({"port":"Hull"}))" : "At noon.")
          << tokenizer.decode(questions[i].expected);
    }
  }
}

class Fields : public testing::Test {
 protected:
  [[nodiscard]] std::string shown(const std::string& chat_template, std::string_view lines) {
    const Tokenizer tokenizer = tokenizer_with(chat_template);
    tokenizer.save((folder / "tokenizer").string());
    TrainOptions options = folder.options();
    options.settings.tokenizer = (folder / "tokenizer").string();
    options.settings.context = 512;
    options.settings.data = folder.file("chat.jsonl", lines);
    return train::dry_run(device(), options).marked_example;
  }

  Workspace folder;
};

constexpr const char* kPlain = "{% for m in messages %}{{ m.content }};{% endfor %}";
constexpr const char* kCall =
    R"({"id": 1, "tools": "[{\"name\": \"tide\"}]", "messages": [{"role": "user", "content": "Q"},)"
    R"({"role": "assistant", "reasoning_content": "R", "tool_calls": [{"name": "tide"}]}]})";

TEST_F(Fields, ReachTheTemplate) {
  EXPECT_EQ(shown("{{ documents | tojson }}{% for m in messages %}{{ m.reasoning_content }}"
                  "{{ m.name }}{{ m.content }};{% endfor %}",
                  R"({"id": 1, "documents": "[1]", "messages": [{"role": "user", "name": "N", )"
                  R"("content": "Q"}, {"role": "assistant", "reasoning": "R", "content": "A"}]})"),
            "[1]NQ;⟦RA;<|endoftext|>⟧");
  EXPECT_TRUE(folder.was_told("\"id\" is not used"));
  EXPECT_FALSE(folder.was_told("\"documents\""));
}

TEST_F(Fields, AMessagesMemberInAnotherCaseIsNamed) {
  EXPECT_EQ(shown(kPlain, R"({"messages": [{"role": "user", "content": "Q", "Value": "V"}, )"
                          R"({"role": "assistant", "content": "A"}]})"),
            "Q;⟦A;<|endoftext|>⟧");
  EXPECT_TRUE(folder.was_told("\"Value\" is not used"));
}

TEST_F(Fields, ToolsThatATemplateLeavesOutAreWrittenAsTheServerWritesThem) {
  const std::string text = shown(kPlain, kCall);
  EXPECT_NE(text.find("<tools>\n{\"name\": \"tide\""), std::string::npos) << text;
  EXPECT_NE(text.find("⟦<tool_call>\n{\"name\": \"tide\", \"arguments\": {}}"), std::string::npos)
      << text;
  EXPECT_TRUE(folder.was_told("\"reasoning_content\" is not used"));
}

TEST_F(Fields, TheDryRunTellsTextFromTokens) {
  const std::string text = shown(kPlain, R"({"prompt": "<|end|>", "completion": "A<|im_end|>"})");
  EXPECT_TRUE(text.starts_with("<·|·e")) << text;
  EXPECT_NE(text.find("⟦A;<|endoftext|>⟧"), std::string::npos) << text;
}

}  // namespace
}  // namespace weft::test
