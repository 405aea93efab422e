#include <weft/chat.h>

#include "oracle/tiny_gpt2.h"
#include "support/devices.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

using Messages = std::vector<Message>;

/// A message costs one token more than it has letters, and the generation prompt costs none.
class Chat : public testing::Test {
 protected:
  static ModelConfig config() {
    ModelConfig config = tiny_config();
    config.context = 40;
    config.eos_ids = {};
    return config;
  }

  static std::string ask(Conversation& conversation, const std::string& message,
                         Turn* turn = nullptr) {
    const Turn sent = conversation.send(message, {.max_tokens = 4, .temperature = 0});
    if (turn) *turn = sent;
    std::string text;
    while (const auto part = conversation.next()) text += *part;
    return text;
  }

  /// The greedy reply of a generator with an empty cache.
  [[nodiscard]] std::string fresh_reply(Messages messages) const {
    messages.pop_back();
    return Generator(model, tokenizer)
        .generate(chat_template.encode(messages), {.max_tokens = 4, .temperature = 0})
        .text;
  }

  Tokenizer tokenizer = Tokenizer::characters("abcdefghijklmnopqrstuvwxyz.,:; ");
  ChatTemplate chat_template{
      tokenizer,
      "{% for m in messages %}{{ m.content }}{{ {'system': ';', 'user': ':', "
      "'assistant': '.'}[m.role] }}{% endfor %}"};
  LanguageModel model = tiny_model(device(), {}, config());
};

TEST_F(Chat, ReusesTheCacheAndRepliesAsIfItHadNot) {
  Conversation conversation(model, chat_template, {.system = "sys"});
  Turn turn;
  const std::string first = ask(conversation, "one", &turn);
  EXPECT_EQ(turn.prompt_tokens, 8);
  EXPECT_EQ(turn.reused_tokens, 0);

  const std::string second = ask(conversation, "two", &turn);
  EXPECT_EQ(turn.prompt_tokens, 17);
  EXPECT_GE(turn.reused_tokens, 11);  // The last token of a reply need never be read.
  EXPECT_EQ(turn.dropped_turns, 0);
  EXPECT_EQ(conversation.messages(), (Messages{{"system", "sys"},
                                               {"user", "one"},
                                               {"assistant", first},
                                               {"user", "two"},
                                               {"assistant", second}}));
  EXPECT_EQ(second, fresh_reply(conversation.messages()));
  EXPECT_EQ(conversation.reply().text, second);
}

TEST_F(Chat, DropsTheOldestTurnsButNeverTheSystemMessage) {
  Conversation conversation(model, chat_template, {.system = "sys"});
  Turn turn;
  for (const char* message : {"one", "two", "six", "ten"}) {
    ask(conversation, message, &turn);
    EXPECT_EQ(turn.dropped_turns, 0);
  }
  // 44 tokens would not fit. Two turns fewer leave room for this reply and a quarter of the
  // context.
  const std::string reply = ask(conversation, "end", &turn);
  EXPECT_EQ(turn.dropped_turns, 2);
  EXPECT_EQ(turn.prompt_tokens, 26);
  EXPECT_EQ(conversation.messages()[0], (Message{"system", "sys"}));
  EXPECT_EQ(conversation.messages()[1], (Message{"user", "six"}));
  EXPECT_EQ(reply.size(), 4);
  EXPECT_EQ(reply, fresh_reply(conversation.messages()));
}

// A quarter of the context is free after each refill, so refilling costs at most three tokens for
// each new one.
TEST_F(Chat, ReadsTokensInProportionToItsTurns) {
  ModelConfig longer = config();
  longer.context = 400;
  Conversation conversation(tiny_model(device(), {}, longer), chat_template);
  constexpr int kTurns = 200;
  constexpr int kTokensPerTurn = 7;
  std::int64_t read = 0;
  for (int i = 0; i < kTurns; ++i) {
    Turn turn;
    ask(conversation, {static_cast<char>('a' + (i * i % 23))}, &turn);
    read += turn.prompt_tokens - turn.reused_tokens;
  }
  EXPECT_LT(read, 4 * kTokensPerTurn * kTurns);
}

TEST_F(Chat, TruncatesTheSamplingUnlessTheModelDoes) {
  ModelConfig own = config();
  EXPECT_EQ(GenerateOptions::for_chat(own).top_k, 50);
  own.sampling.min_p = 0.1F;
  EXPECT_EQ(GenerateOptions::for_chat(own).top_k, 0);
}

TEST_F(Chat, LosesNothingToAMessageThatCannotFit) {
  Conversation conversation(model, chat_template);
  ask(conversation, "one");
  const Messages before = conversation.messages();
  EXPECT_TRUE(fails([&] { conversation.send(std::string(39, 'a')); }, ErrorKind::InvalidArgument,
                    {"40 tokens", "shorten"}));
  EXPECT_EQ(conversation.messages(), before);
  EXPECT_EQ(ask(conversation, std::string(38, 'a')).size(), 1);
}

TEST_F(Chat, KeepsACancelledReplyAndGoesOn) {
  Conversation conversation(model, chat_template);
  conversation.send("one");
  const std::string begun = conversation.next().value();
  conversation.cancel();
  EXPECT_FALSE(conversation.next());
  EXPECT_EQ(conversation.reply().finish_reason, FinishReason::Cancelled);
  EXPECT_EQ(conversation.messages().back(), (Message{"assistant", begun}));
  const std::string reply = ask(conversation, "two");
  EXPECT_EQ(reply, fresh_reply(conversation.messages()));
}

}  // namespace
}  // namespace weft::test
