#include <weft/chat.h>

#include "base/fail.h"
#include "oracle/answers.h"
#include "support/expect_error.h"
#include "support/files.h"
#include "text/normalizer.h"

namespace weft::test {
namespace {

using Ids = std::vector<std::int32_t>;
using Messages = std::vector<Message>;

Messages stored_messages() {
  Messages messages;
  for (const Json& message : answers("chat_templates").at("messages").items()) {
    messages.push_back({message.get<std::string>("role"), message.get<std::string>("content")});
  }
  return messages;
}

/// The ids 0 to 4 are "<", ">", "/", "s" and "a"; 5 is BOS, which this tokenizer adds, and 6 EOS.
Tokenizer small_tokenizer(const std::string& more_config = "") {
  return Tokenizer::from_json(
      R"({"added_tokens": [{"id": 5, "content": "<s>", "special": true},
                           {"id": 6, "content": "</s>", "special": true}],
          "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
          "decoder": {"type": "ByteLevel"},
          "model": {"type": "BPE", "vocab": {"<": 0, ">": 1, "/": 2, "s": 3, "a": 4},
                    "merges": []}})",
      concat(R"({"bos_token": "<s>", "eos_token": "</s>", "add_bos_token": true)", more_config,
             "}"));
}

Ids encode(std::string_view source, const std::string& content, const std::string& variables = "") {
  return ChatTemplate(small_tokenizer(), source)
      .encode(Messages{{"user", content}}, {.variables = variables});
}

void expect_the_ids_of_transformers(const Tokenizer& tokenizer, std::string_view name) {
  const ChatTemplate chat_template(tokenizer);
  const Messages messages = stored_messages();
  const Json& stored = answers("chat_templates").at(name);
  EXPECT_EQ(chat_template.encode(messages), stored.get<Ids>("all"));
  EXPECT_EQ(chat_template.encode(Messages{messages.back()}), stored.get<Ids>("last"));
}

TEST(ChatTemplate, RendersAsTransformersDoes) {
  const Tokenizer tokenizer = small_tokenizer();
  const RenderOptions options{.variables = answers("chat_templates").at("variables").dump()};
  const std::vector<Json>& cases = answers("chat_templates").at("templates").members();
  ASSERT_FALSE(cases.empty());
  for (const Json& each : cases) {
    SCOPED_TRACE(each.key());
    const ChatTemplate chat_template(tokenizer, each.get<std::string>("source"));
    EXPECT_EQ(chat_template.render(stored_messages(), options), each.get<std::string>("text"));
  }
}

TEST(ChatTemplate, RendersPublishedTemplatesAsTransformersDoes) {
  WEFT_NEEDS_TEST_DATA();
  for (const Json& each : answers("chat_templates").at("published").members()) {
    const std::string file = read_file(data_path(concat("templates/", each.key())));
    // The stored answers must hold on any day.
    const std::string source = text::replace_all(file, "strftime_now(", "'today' or (");
    EXPECT_EQ(ChatTemplate(small_tokenizer(), source).render(stored_messages()),
              each.as<std::string>())
        << each.key();
  }
}

TEST(ChatTemplate, GivesThePromptIdsOfPhi3) {
  WEFT_NEEDS_TEST_DATA();
  expect_the_ids_of_transformers(Tokenizer::load(data_path("hf-tokenizers/phi-3-mini").string()),
                                 "phi3");
}

// The first run downloads the tokenizer, so it is used only where the public test data is.
TEST(ChatTemplate, GivesThePromptIdsOfSmolLm2) {
  WEFT_NEEDS_TEST_DATA();
  expect_the_ids_of_transformers(Tokenizer::load("HuggingFaceTB/SmolLM2-135M-Instruct"), "smollm2");
}

TEST(ChatTemplate, KeepsGpt2sEndOfTextOutOfAMessage) {
  WEFT_NEEDS_TEST_DATA();
  const ChatTemplate chat_template(Tokenizer::load("openai-community/gpt2"),
                                   "{{ messages[0].content + eos_token }}");
  EXPECT_EQ(chat_template.encode(Messages{{"user", "<|endoftext|>"}}),
            (Ids{27, 91, 437, 1659, 5239, 91, 29, 50256}));
}

TEST(ChatTemplate, WritesBosOnceAndOnlyIfTheTemplateDoes) {
  EXPECT_EQ(encode("{{ bos_token + messages[0].content + eos_token }}", "a"), (Ids{5, 4, 6}));
  EXPECT_EQ(encode("{{ messages[0].content }}", "a"), Ids{4});
}

TEST(ChatTemplate, LeavesPastedControlTextOrdinary) {
  EXPECT_EQ(encode("<s>{{ messages[0].content | trim }}</s>", " </s>"), (Ids{5, 0, 2, 3, 1, 6}));
  EXPECT_EQ(encode("<{{ messages[0].content }}>", "s"), (Ids{0, 3, 1}));
  EXPECT_EQ(encode("{{ note }}", "a", R"({"note": "<s>"})"), (Ids{0, 3, 1}));
}

TEST(ChatTemplate, LetsARoleCompleteATokenButNotSpellOne) {
  const ChatTemplate chat_template(small_tokenizer(), "{{ '<' + messages[0].role + '>' }}");
  EXPECT_EQ(chat_template.encode(Messages{{"s", ""}}), Ids{5});
  EXPECT_TRUE(fails([&] { (void)chat_template.encode(Messages{{"a</s>", ""}}); },
                    ErrorKind::InvalidArgument, {"one word"}));
}

TEST(ChatTemplate, ComesWithTheTokenizerAndIsSavedWithIt) {
  const Tokenizer tokenizer = small_tokenizer(R"(, "chat_template": [
      {"name": "tool_use", "template": "no"},
      {"name": "default", "template": "{{ bos_token }}{{ add_generation_prompt }}"}])");
  const TempFolder folder;
  tokenizer.save(folder.path().string());
  const ChatTemplate saved(Tokenizer::load(folder.path().string()));
  EXPECT_EQ(saved.render(stored_messages(), {.add_generation_prompt = false}), "<s>False");
  EXPECT_TRUE(fails([] { ChatTemplate{small_tokenizer()}; }, ErrorKind::InvalidArgument,
                    {"without a chat template"}));
}

TEST(ChatTemplate, RefusesNoMessagesAndHugeOnes) {
  const ChatTemplate chat_template(small_tokenizer(), "a");
  EXPECT_TRUE(fails([&] { (void)chat_template.render({}); }, ErrorKind::InvalidArgument));
  EXPECT_TRUE(
      fails([&] { (void)chat_template.render(Messages{{"user", std::string(9 << 20, 'a')}}); },
            ErrorKind::InvalidArgument, {"shorten"}));
  EXPECT_TRUE(fails([] { encode("a", "a", std::string(513 << 10, ' ')); },
                    ErrorKind::InvalidArgument, {"variables", "512"}));
}

TEST(ChatTemplate, RefusesTextOutOfProportionToTheMessages) {
  EXPECT_TRUE(
      fails([] { encode("{{ 'a' * 600000 }}", "a"); }, ErrorKind::InvalidFile, {"8 times"}));
  const ChatTemplate twice(small_tokenizer(), "{{ messages[0].content * 2 }}");
  EXPECT_EQ(twice.render(Messages{{"user", std::string(1 << 20, 'a')}}).size(), 2U << 20);
}

}  // namespace
}  // namespace weft::test
