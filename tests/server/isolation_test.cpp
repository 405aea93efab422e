// What one client's requests may not do to another's.

#include <cmath>
#include <limits>

#include "base/fail.h"
#include "oracle/tiny_llama.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "test_server.h"

namespace weft::test {
namespace {

TEST(Isolation, OnlyWholeBlocksAreSharedAndOnlyWithinOneScope) {
  const TestServer server;
  const std::string secret = some_text(100, 1);
  const auto cached = [&](const std::string& prompt, std::string_view fields,
                          std::string_view headers = "") {
    const std::string body = concat(R"({"max_tokens": 1, "prompt": ")", prompt, '"', fields, '}');
    return server.post(kCompletions, body, headers)
        .json()
        .at("usage")
        .at("prompt_tokens_details")
        .get<int>("cached_tokens");
  };
  EXPECT_EQ(cached(secret, ""), 0);
  EXPECT_EQ(cached(secret.substr(0, 40), ""), 0);
  EXPECT_EQ(cached(secret.substr(0, 90), ""), 64);
  EXPECT_EQ(cached(secret, R"(, "user": "a")"), 0);
  EXPECT_EQ(cached(secret, R"(, "user": "a")"), 64);
  EXPECT_EQ(cached(secret, R"(, "prompt_cache_key": "a")"), 0);
  EXPECT_EQ(cached(secret, "", "Authorization: Bearer other\r\n"), 0);
}

TEST(Isolation, AFailedRequestLeavesNothingInTheCache) {
  ModelConfig config = letter_model(device()).config();
  config.tied_head = false;
  const LanguageModel model = tiny_llama(config, device());
  const Variable table = model.parameters().at("model.embed_tokens.weight").variable;
  const Tensor ids = reshape(arange(31, DType::I32, device()), {31, 1});
  table.assign(where(equal(ids, letters().encode("z")[0]), std::numeric_limits<float>::infinity(),
                     table.value()));

  const TestServer server(model, letters());
  const std::string start(130, 'a');
  EXPECT_TRUE(is_error(server.post(kCompletions, greedy(start + "zb", 1)), 500));
  for (const std::size_t length : {130, 70, 3}) {
    EXPECT_EQ(server.post(kCompletions, greedy(start.substr(0, length) + 'b', 1)).status, 200);
  }
}

TEST(Isolation, AShortPromptOvertakesALongOne) {
  BatchGenerator generator(letter_model(device()), letters(), 2, {.chunk = 16});
  generator.start(0, letters().encode(some_text(400, 1)), {.max_tokens = 1});
  generator.start(1, letters().encode("abc"), {.max_tokens = 1});
  for (int turn = 0; turn < 4; ++turn) generator.next();
  EXPECT_TRUE(generator.result(1).finish_reason);
  EXPECT_FALSE(generator.result(0).finish_reason);
}

TEST(Isolation, ManyChoicesFitASmallQueueAndShareTheScoresOfTheirPrompt) {
  const TestServer server({.scheduler = {.parallel = 2, .queue = 0}});
  const std::string body = concat(R"({"n": 128, "echo": true, "logprobs": 20, "max_tokens": 1, )",
                                  R"("prompt": ")", some_text(30, 1), "\"}");
  const Json reply = server.post(kCompletions, body).json();
  ASSERT_EQ(reply.at("choices").items().size(), 128U);
  const auto scores = [&](std::size_t choice) {
    return reply.at("choices").items()[choice].at("logprobs").at("token_logprobs").items();
  };
  EXPECT_EQ(scores(127).size(), 31U);
  EXPECT_EQ(scores(127)[29], scores(0)[29]);
}

TEST(Scoring, AnEndOfTextThatIsDrawnHasItsEntry) {
  ModelConfig config = letter_model(device()).config();
  config.eos_ids = {5};
  const TestServer server(tiny_llama(config, device()), letters());
  const Json reply = server
                         .post(kCompletions, R"({"prompt": "abc", "echo": true, "logprobs": 1,
      "max_tokens": 1, "temperature": 0, "logit_bias": {"5": 100}})")
                         .json();
  const Json& choice = reply.at("choices").items()[0];
  EXPECT_EQ(choice.at("finish_reason"), "stop");
  EXPECT_EQ(choice.at("text"), "abc");
  EXPECT_EQ(choice.at("logprobs").at("token_logprobs").items().size(), 4U);
}

TEST(Starting, FailsIfTheCacheCannotFit) {
  const LanguageModel model = letter_model(Device::open("cpu", {.memory_budget = 4 << 20}));
  EXPECT_TRUE(
      fails([&] { const TestServer server(model, letters(), {.scheduler = {.parallel = 1000}}); },
            ErrorKind::OutOfMemory, {"KV cache of 1000"}));
}

}  // namespace
}  // namespace weft::test
