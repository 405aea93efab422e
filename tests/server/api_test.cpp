#include "base/fail.h"
#include "base/utf8.h"
#include "support/devices.h"
#include "support/files.h"
#include "test_server.h"

namespace weft::test {
namespace {

Generation expected(std::string_view prompt, const GenerateOptions& options) {
  return Generator(letter_model(device()), letters()).generate(letters().encode(prompt), options);
}

Json choice_of(const HttpReply& reply, std::size_t index = 0) {
  return reply.json().at("choices").items().at(index);
}

TEST(Api, EachSamplingFieldReachesTheGenerator) {
  const TestServer server;
  const std::vector<std::pair<std::string, GenerateOptions>> cases{
      {R"("temperature": 3)", {.temperature = 3}},
      {R"("top_k": 2)", {.top_k = 2}},
      {R"("top_p": 0.3)", {.top_p = 0.3F}},
      {R"("min_p": 0.6)", {.min_p = 0.6F}},
      {R"("repeat_penalty": 9)", {.repeat_penalty = 9}},
      {R"("repetition_penalty": 0.2)", {.repeat_penalty = 0.2F}},
      {R"("presence_penalty": 2)", {.presence_penalty = 2}},
      {R"("frequency_penalty": -2)", {.frequency_penalty = -2}},
      {R"("logit_bias": {"9": 4})", {.logit_bias = {{9, 4}}}}};
  const std::string plain = expected("abc", {.max_tokens = 40, .seed = 7}).text;
  for (auto [field, options] : cases) {
    options.max_tokens = 40;
    options.seed = 7;
    const std::string text = text_of(server.post(
        kCompletions, concat(R"({"prompt": "abc", "max_tokens": 40, "seed": 7, )", field, "}")));
    EXPECT_EQ(text, expected("abc", options).text) << field;
    EXPECT_NE(text, plain) << field;
  }
  const std::string unseeded = R"({"prompt": "abc", "max_tokens": 40, "temperature": 5})";
  EXPECT_NE(text_of(server.post(kCompletions, unseeded)),
            text_of(server.post(kCompletions, unseeded)));
}

TEST(Api, AcceptsTheHabitsOfClients) {
  const TestServer server;
  const HttpReply reply = server.post(kChat, R"({
      "model": "gpt-4o", "stop": null, "max_completion_tokens": 9, "temperature": 0, "n": 1,
      "user": "u", "tools": [], "tool_choice": "auto", "response_format": {"type": "text"},
      "stream": true, "stream_options": {"include_usage": true}, "reasoning_effort": null,
      "chat_template_kwargs": {"ending": ","},
      "messages": [{"role": "developer", "content": "be"},
                   {"role": "assistant", "content": null, "refusal": null, "tool_calls": []},
                   {"role": "user", "content": [{"type": "text", "text": "hi"}]}]})");
  const std::string prompt = "system.be!assistant.!user.hi!,";
  EXPECT_EQ(text_of(reply), expected(prompt, {.max_tokens = 9, .temperature = 0}).text);
  EXPECT_NE(reply.head.find("content-type: text/event-stream"), std::string::npos);

  const std::vector<std::string> events = reply.events();
  const Json last = Json::parse(events.at(events.size() - 2), "the last chunk");
  EXPECT_EQ(last.at("choices"), Json::array());
  EXPECT_EQ(last.at("usage").get<std::size_t>("prompt_tokens"), prompt.size());
  EXPECT_EQ(last.at("usage").get<int>("completion_tokens"), 9);
}

TEST(Api, RefusesByNameWhatItCannotDo) {
  const TestServer server;
  const auto refuses = [&](std::string_view path, std::string_view body, const char* param) {
    const HttpReply reply = server.post(path, body);
    EXPECT_TRUE(is_error(reply, 400)) << body;
    EXPECT_EQ(reply.error().get<std::string>("param", ""), param) << body;
  };
  for (const auto& [name, value] :
       std::vector<std::pair<const char*, const char*>>{{"tools", "5"},
                                                        {"tool_choice", R"("always")"},
                                                        {"response_format", R"("json")"},
                                                        {"reasoning_effort", R"("some")"},
                                                        {"grammar", R"("root")"},
                                                        {"temperature", "-1"},
                                                        {"top_p", R"("1")"},
                                                        {"max_tokens", "1.5"},
                                                        {"seed", "1e30"},
                                                        {"n", "0"},
                                                        {"stream", "1"},
                                                        {"stop", "5"},
                                                        {"top_logprobs", "2"},
                                                        {"logit_bias", R"({"31": 1})"}}) {
    refuses(
        kChat,
        concat(R"({"messages": [{"role": "user", "content": "a"}], ")", name, "\":", value, "}"),
        name);
  }
  refuses(kChat, "{}", "messages");
  refuses(kChat, R"({"messages": []})", "messages");
  refuses(kChat, R"({"messages": [{"role": "loom", "content": "a"}]})", "messages[0].role");
  refuses(kChat, R"({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]})",
          "messages[0].content[0].type");
  refuses(kCompletions, R"({"prompt": "a", "suffix": "b"})", "suffix");
  refuses(kCompletions, R"({"prompt": "a", "best_of": 3})", "best_of");
  refuses(kCompletions, R"({"prompt": "a", "logprobs": 21})", "logprobs");
  refuses(kCompletions, R"({"prompt": [1, 31]})", "prompt[1]");
  refuses(kCompletions, R"({"prompt": ""})", "prompt");
  refuses(kCompletions, R"({"prompt": "a", "n": 129})", "n");
  // This tokenizer lacks capitals.
  refuses(kCompletions, R"({"prompt": ["a", "A"]})", "prompt[1]");
  refuses(kChat, R"({"messages": [{"role": "user", "content": "A"}]})", "messages");
  for (const char* body : {"", "{", "[]", "\xff"}) refuses(kCompletions, body, "");
  EXPECT_TRUE(is_error(server.get("/v1/images"), 404, {"unknown_url"}));
  EXPECT_NE(server.get(kChat).head.find("allow: post"), std::string::npos);
  EXPECT_TRUE(is_error(server.get(kChat), 405, {"POST"}));
  EXPECT_TRUE(is_error(TestServer({.has_template = false}).post(kChat, R"({"messages": []})"), 400,
                       {"template"}));
}

TEST(Api, LogsOneShortLineForARefusal) {
  std::string logged;
  server::Api api(letter_model(device()), letters(),
                  {.log = [&](const std::string& line) { logged = line; }});
  (void)api.answer({.method = "GET", .path = "/\n200 " + std::string(999, 'a')});
  EXPECT_EQ(logged, "404 / 200 " + std::string(290, 'a'));
}

TEST(Api, StaysWithinTheContext) {
  const TestServer server;
  EXPECT_TRUE(is_error(server.post(kCompletions, greedy(some_text(513, 1), 1, true)), 400,
                       {"513", "512", "context_length_exceeded"}));
  for (const auto& [given, room] : {std::pair{510, 2U}, {512, 0U}}) {
    const HttpReply reply = server.post(kCompletions, greedy(some_text(given, 1), 10));
    EXPECT_EQ(text_of(reply).size(), room);
    EXPECT_EQ(choice_of(reply).get<std::string>("finish_reason"), "length");
  }
}

TEST(Api, GivesEachPromptItsChoicesAndCountsCachedTokens) {
  const TestServer server;
  const std::string text = some_text(70, 2);
  const std::string body = concat(R"({"prompt": [")", text, R"(", [5, 6]], "n": 2, "seed": 3})");
  const HttpReply reply = server.post(kCompletions, body);
  for (std::uint64_t i = 0; i < 4; ++i) {
    EXPECT_EQ(choice_of(reply, i).get<std::uint64_t>("index"), i);
    EXPECT_EQ(choice_of(reply, i).get<std::string>("text"),
              expected(i < 2 ? text : "ab", {.max_tokens = 16, .seed = 3 + (i % 2)}).text);
  }
  EXPECT_EQ(reply.json().at("usage").get<int>("total_tokens"), 72 + 64);
  const Json usage = server.post(kCompletions, greedy(text, 1)).json().at("usage");
  EXPECT_EQ(usage.at("prompt_tokens_details").get<int>("cached_tokens"), 64);
}

TEST(Api, EchoesAPromptWithItsScores) {
  const TestServer server;
  const std::string text = some_text(150, 3);
  const Json choice = choice_of(server.post(
      kCompletions,
      concat(R"({"echo": true, "logprobs": 0, "max_tokens": 0, "prompt": ")", text, "\"}")));
  EXPECT_EQ(choice.get<std::string>("text"), text);
  const Json& lists = choice.at("logprobs");
  const std::vector<Json>& logprobs = lists.at("token_logprobs").items();
  const Scores scores = score(letter_model(device()), letters().encode(text));
  ASSERT_EQ(logprobs.size(), 150U);
  EXPECT_TRUE(logprobs[0].is_null());
  for (std::size_t i = 1; i < 150; ++i) {
    EXPECT_NEAR(logprobs[i].as<float>(), scores.logprobs[i - 1], 1e-4);
    EXPECT_EQ(lists.at("text_offset").items()[i].as<std::size_t>(), i);
  }
}

class Stories : public testing::Test {
 protected:
  void SetUp() override {
    WEFT_NEEDS_TEST_DATA();
    const std::string path = data_path("stories260K.gguf").string();
    server.emplace(LanguageModel::load(path, device()), Tokenizer::load(path));
  }

  std::optional<TestServer> server;
};

TEST_F(Stories, EndBeforeAStopStringAcrossTokens) {
  for (const char* streams : {"false", "true"}) {
    const HttpReply reply = server->post(
        kCompletions, concat(R"({"prompt": "Once upon a time", "temperature": 0, "max_tokens": 50,
                                 "stop": "girl named", "stream": )",
                             streams, "}"));
    EXPECT_EQ(text_of(reply), ", there was a little ");
    EXPECT_NE(reply.body.find(R"("finish_reason":"stop")"), std::string::npos);
  }
}

TEST_F(Stories, StayValidJsonWhenTheyEndWithinACharacter) {
  // Token 3 + b is the byte b, and 0xE2 begins a character of three.
  const HttpReply reply = server->post(kCompletions, R"({"prompt": "Once", "max_tokens": 1,
      "logit_bias": {"229": 100}, "logprobs": 1, "stream": true})");
  EXPECT_TRUE(utf8::is_valid(reply.body));
  EXPECT_EQ(text_of(reply), "\uFFFD");
  EXPECT_NE(reply.body.find(R"("tokens":["bytes:\\xe2"])"), std::string::npos);
}

TEST_F(Stories, EndAtTheEndOfTextUnlessThatIsIgnored) {
  const std::string body = R"({"prompt": "Once", "max_tokens": 3, "logit_bias": {"2": 100})";
  EXPECT_EQ(choice_of(server->post(kCompletions, body + "}")).get<std::string>("finish_reason"),
            "stop");
  const Json reply = server->post(kCompletions, body + R"(, "ignore_eos": true})").json();
  EXPECT_EQ(reply.at("usage").get<int>("completion_tokens"), 3);
}

}  // namespace
}  // namespace weft::test
