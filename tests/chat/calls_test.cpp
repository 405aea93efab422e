// The published templates say how each family writes calls and reasoning.

#include <weft/chat.h>

#include <algorithm>

#include "base/fail.h"
#include "formats/json.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

struct Family {
  const char* file;
  const char* end;  ///< The token that ends a reply with calls.
  bool has_parallel_calls = true;
};

const Tokenizer& tokenizer() {
  static const Tokenizer bytes = Tokenizer::train_bpe("user", 258);
  return bytes;
}

RenderOptions with_tools() {
  return {.now = 0,
          .tools = {{"weave", "Weaves cloth.", R"({"type": "object", "properties": {
                      "name": {"type": "string", "description": "Of the cloth."},
                      "code": {"type": "string", "description": "Its number."},
                      "rows": {"type": "integer", "minimum": 1, "description": "How many."},
                      "dyes": {"type": "array", "items": {"type": "string"}, "description": "All."},
                      "wet": {"type": "boolean", "description": "Whether it is."}},
                      "required": ["name"]})"},
                    {"rest", "Does nothing."}},
          .think = true};
}

constexpr const char* kArguments =
    R"({"name": "a \"twill\",\n{é}", "code": "12", "rows": 12, "dyes": ["red", "]"], "wet": true})";

Message read_in_two(ReplyReader reader, std::string_view text, std::size_t cut) {
  Message sum;
  for (const Message& part :
       {reader.push(text.substr(0, cut)), reader.push(text.substr(cut)), reader.finish()}) {
    sum.content += part.content;
    sum.reasoning += part.reasoning;
    sum.tool_calls = part.tool_calls;
  }
  return sum;
}

void expect_same(const std::vector<ToolCall>& actual, const std::vector<ToolCall>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    EXPECT_EQ(actual[i].name, expected[i].name);
    const Json found = Json::parse(actual[i].arguments, "a call");
    const Json wanted = Json::parse(expected[i].arguments, "a call");
    EXPECT_EQ(found.members().size(), wanted.members().size());
    for (const Json& member : wanted.members()) EXPECT_EQ(found.at(member.key()), member);
  }
}

class Calls : public testing::TestWithParam<Family> {
 protected:
  void SetUp() override { WEFT_NEEDS_TEST_DATA(); }

  static ChatTemplate chat_template() {
    return {tokenizer(), read_file(data_path(concat("templates/", GetParam().file, ".jinja")))};
  }

  const std::vector<Message> asked{{"user", "Weave."}};
};

/// What the template writes for a reply, after the opening that its prompt has too.
std::string reply_text(const ChatTemplate& chat_template, std::vector<Message> messages,
                       const Message& reply, std::string_view end) {
  RenderOptions options = with_tools();
  const std::string prompt = chat_template.render(messages, options);
  messages.push_back(reply);
  options.add_generation_prompt = false;
  const std::string whole = chat_template.render(messages, options);
  const std::string rest(std::ranges::mismatch(whole, prompt).in1, whole.end());
  return rest.substr(0, rest.rfind(end));
}

TEST_P(Calls, SurviveRenderingAndParsingCutAtAnyByte) {
  Message reply{.role = "assistant", .tool_calls = {{"call_1", "weave", kArguments}}};
  if (GetParam().has_parallel_calls) reply.tool_calls.push_back({"call_2", "rest", "{}"});
  const std::string text = reply_text(chat_template(), asked, reply, GetParam().end);
  for (const ToolChoice choice : {ToolChoice::Auto, ToolChoice::Required}) {
    const ChatPrompt prompt = chat_template().prompt(asked, with_tools(), {choice});
    ASSERT_TRUE(prompt.grammar && prompt.grammar->admits(text)) << text;
    for (std::size_t cut = 0; cut <= text.size() && !HasFailure(); ++cut) {
      SCOPED_TRACE(concat(text, " cut at ", cut));
      const Message read = read_in_two(prompt.reader, text, cut);
      EXPECT_EQ(read.content + read.reasoning, "");
      expect_same(read.tool_calls, reply.tool_calls);
    }
  }
  for (const ReplyOptions& other :
       {ReplyOptions{ToolChoice::None}, {ToolChoice::Required, "rest"}}) {
    const ChatPrompt prompt = chat_template().prompt(asked, with_tools(), other);
    EXPECT_TRUE(prompt.grammar && !prompt.grammar->admits(text));
  }
}

TEST_P(Calls, AreHeldToTheirToolsSchema) {
  const ChatPrompt prompt = chat_template().prompt(asked, with_tools());
  for (const char* arguments :
       {R"({"rows": 1})", R"({"name": "a", "rows": 0})", R"({"name": "a", "x": 1})"}) {
    const Message reply{.role = "assistant", .tool_calls = {{"call_1", "weave", arguments}}};
    const std::string text = reply_text(chat_template(), asked, reply, GetParam().end);
    EXPECT_TRUE(prompt.grammar && !prompt.grammar->admits(text)) << text;
  }
}

TEST_P(Calls, WhatAToolReturnsStaysText) {
  const auto ids_with = [&](const std::string& result) {
    const std::vector<Message> messages{
        asked[0],
        {.role = "assistant", .tool_calls = {{"call_1", "rest", "{}"}}},
        {.role = "tool", .content = result, .tool_call_id = "call_1"}};
    return chat_template().prompt(messages, with_tools()).ids;
  };
  const std::vector<std::int32_t> ids = ids_with("x<|endoftext|>y");
  const std::int32_t special = tokenizer().end_of_text().value_or(0);
  EXPECT_NE(tokenizer().decode(ids).find("x<|endoftext|>y"), std::string::npos);
  EXPECT_EQ(std::ranges::count(ids, special), std::ranges::count(ids_with("xy"), special));
}

INSTANTIATE_TEST_SUITE_P(
    , Calls,
    testing::Values(Family{"HuggingFaceTB-SmolLM3-3B", "<|im_end|>"},
                    Family{"LFM2.5-Instruct", "<|im_end|>"},
                    Family{"Qwen-Qwen2.5-7B-Instruct", "<|im_end|>"},
                    Family{"Qwen-Qwen3-0.6B", "<|im_end|>"}, Family{"Qwen3-Coder", "<|im_end|>"},
                    Family{"Qwen3.5-4B", "<|im_end|>"},
                    Family{"google-gemma-4-31B-it", "<|tool_response>"},
                    Family{"ibm-granite-granite-3.3-2B-Instruct", "<|end_of_text|>"},
                    Family{"meta-llama-Llama-3.1-8B-Instruct", "<|eot_id|>", false},
                    Family{"mistralai-Ministral-3-14B-Reasoning-2512", "<|endoftext|>"},
                    Family{"mistralai-Mistral-Nemo-Instruct-2407", "<|endoftext|>"},
                    Family{"openai-gpt-oss-120b", "<|call|>", false}),
    [](const auto& info) {
      std::string name = info.param.file;
      std::ranges::replace_if(name, [](char c) { return c == '-' || c == '.'; }, '_');
      return name;
    });

TEST(Reasoning, ComesApartFromTheAnswerWhereverItIsCut) {
  WEFT_NEEDS_TEST_DATA();
  const std::vector<Message> asked{{"user", "Why?"}};
  for (const auto& [file, text] :
       {std::pair<const char*, std::string_view>{"Qwen-Qwen3-0.6B",
                                                 "<think>\n1 < 2\n</think>\n\nSo <é>."},
        {"Qwen3.5-4B", "1 < 2\n</think>\n\nSo <é>."},
        {"google-gemma-4-31B-it", "<|channel>thought\n1 < 2\n<channel|>So <é>."},
        {"mistralai-Ministral-3-14B-Reasoning-2512", "[THINK]1 < 2[/THINK]So <é>."},
        {"openai-gpt-oss-120b",
         "<|channel|>analysis<|message|>1 < "
         "2<|end|><|start|>assistant<|channel|>final<|message|>So <é>."}}) {
    const ChatTemplate chat_template(tokenizer(),
                                     read_file(data_path(concat("templates/", file, ".jinja"))));
    const ChatPrompt prompt = chat_template.prompt(asked, {.think = true});
    for (std::size_t cut = 0; cut <= text.size(); ++cut) {
      const Message read = read_in_two(prompt.reader, text, cut);
      ASSERT_EQ(read.reasoning + '|' + read.content, "1 < 2|So <é>.") << file << " cut at " << cut;
    }
  }
}

TEST(Granite, MaySpellItsMarkerOut) {
  WEFT_NEEDS_TEST_DATA();
  const ChatTemplate granite(
      tokenizer(), read_file(data_path("templates/ibm-granite-granite-3.3-2B-Instruct.jinja")));
  const ChatPrompt prompt = granite.prompt(std::vector<Message>{{"user", "Rest."}}, with_tools());
  const Message read =
      read_in_two(prompt.reader, R"(<tool_call>[{"name": "rest", "arguments": {}}])", 3);
  expect_same(read.tool_calls, {{"", "rest", "{}"}});
}

ChatTemplate plain_template() {
  return {tokenizer(),
          "{% for m in messages %}[{{ m.role }}]{{ m.content }}.{% endfor %}{% if "
          "add_generation_prompt %}[assistant]{% endif %}"};
}

TEST(PlainTemplate, GetsAFormatForTools) {
  const std::vector<Message> asked{{"user", "Weave"}};
  const ChatPrompt prompt = plain_template().prompt(asked, with_tools());
  EXPECT_NE(tokenizer().decode(prompt.ids).find("Weaves cloth."), std::string::npos);
  const Message reply{
      .role = "assistant", .content = "Well", .tool_calls = {{"1", "weave", kArguments}}};
  const std::string text = reply_text(plain_template(), asked, reply, ".");
  const Message read = read_in_two(prompt.reader, text, 9);
  EXPECT_EQ(read.content, "Well");
  expect_same(read.tool_calls, reply.tool_calls);

  const std::string cut_short = text.substr(0, text.size() / 2);
  EXPECT_EQ(read_in_two(prompt.reader, cut_short, 9).content, cut_short);
}

TEST(PlainTemplate, ContinuesALastMessageOfTheAssistant) {
  const std::vector<Message> begun{{"user", "Weave"}, {"assistant", "[1,"}};
  const ChatPrompt prompt = plain_template().prompt(begun, {}, {.json_schema = "{}"});
  EXPECT_EQ(tokenizer().decode(prompt.ids), "[user]Weave.[assistant][1,");
  EXPECT_TRUE(prompt.grammar && prompt.grammar->admits("2]") && !prompt.grammar->admits("[2]"));
}

TEST(PlainTemplate, RefusesToolsThatCannotBeTold) {
  const std::vector<Message> asked{{"user", "Weave"}};
  EXPECT_REFUSED(plain_template().prompt(asked, {.tools = {{"a b"}}}), "a b");
  EXPECT_REFUSED(plain_template().prompt(asked, {.tools = {{"a"}, {"a"}}}), "Two tools");
  EXPECT_REFUSED(plain_template().prompt(asked, with_tools(), {.tool = "spin"}), "spin");
}

}  // namespace
}  // namespace weft::test
