#include "data/examples.h"

#include <set>

#include "data/dataset.h"
#include "data/packing.h"
#include "oracle/answers.h"
#include "train/workspace.h"

namespace weft::data {
namespace {

using Ids = std::vector<std::int32_t>;
using Texts = std::vector<std::string>;
using Kind = Record::Kind;

Place at_line(std::int64_t line) {
  static const Path file = "chat.jsonl";
  return {&file, line};
}

/// A token for each byte, and the end of text.
Tokenizer bytes() { return Tokenizer::train_bpe("", 257); }

Record conversation(std::vector<Message> messages, std::int64_t line = 1) {
  Record record{
      .kind = Kind::Conversation, .place = at_line(line), .messages = std::move(messages)};
  for (std::size_t i = 0; i < record.messages.size(); ++i) {
    if (record.messages[i].role == "assistant") record.replies.push_back(i);
  }
  return record;
}

Record exchange(std::string prompt, std::string reply, std::int64_t line = 1) {
  Record record =
      conversation({{"user", std::move(prompt)}, {"assistant", std::move(reply)}}, line);
  record.kind = Kind::Completion;
  return record;
}

ExampleEncoder encoder_for(std::string_view source) {
  return {bytes(), ChatTemplate(bytes(), source), 0};
}

/// Each example's text, with its targets in braces and "$" for the end of text.
Texts marked(const std::vector<Example>& examples, const Tokenizer& tokenizer = bytes()) {
  Texts texts;
  for (const auto& [ids, is_target] : examples) {
    std::string& text = texts.emplace_back();
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (is_target[i] && !is_target[i - 1]) text += '{';
      text += ids[i] == tokenizer.end_of_text() ? "$" : tokenizer.token(ids[i]);
      if (is_target[i] && (i + 1 == ids.size() || !is_target[i + 1])) text += '}';
    }
  }
  return texts;
}

TEST(Examples, AreNotFollowedFarBeyondTheContext) {
  const ChatTemplate chat(bytes(),
                          "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}");
  const Record record = conversation(std::vector<Message>(100, {"assistant", "ab"}));
  EXPECT_EQ(marked(ExampleEncoder(bytes(), chat, 0, 4).encode(record)), Texts{"a{b$ab$ab$}"});
}

TEST(Examples, HaveTheMasksOfTransformers) {
  const Json& expected = test::answers("training_data");
  std::vector<Message> messages;
  for (const Json& message : expected.at("messages").items()) {
    messages.push_back({message.get<std::string>("role"), message.get<std::string>("content")});
  }
  for (const Json& answer : expected.at("templates").members()) {
    SCOPED_TRACE(answer.key());
    const auto examples =
        encoder_for(answer.get<std::string>("source")).encode(conversation(messages));
    ASSERT_EQ(examples.size(), 1U);
    std::string mask;
    for (const bool is_target : examples[0].is_target) mask += is_target ? '1' : '0';
    EXPECT_EQ(examples[0].ids, answer.get<Ids>("ids"));
    EXPECT_EQ(mask, answer.get<std::string>("mask"));
  }
}

TEST(Examples, AReplyThatALaterTurnRewritesGetsItsOwn) {
  const ExampleEncoder encoder = encoder_for(
      "{% for m in messages %}{{ m.role[0] }}:"
      "{{ m.content if loop.last else m.content.split('!')[-1] }}{{ eos_token }}{% endfor %}"
      "{% if add_generation_prompt %}a:{% endif %}");
  EXPECT_EQ(marked(encoder.encode(conversation({{"user", "1"},
                                                {"assistant", "hm!2"},
                                                {"user", "3"},
                                                {"assistant", "4"},
                                                {"user", "5"},
                                                {"assistant", "oh!6"},
                                                {"user", "7"}}))),
            (Texts{"u:1$a:{hm!2$}", "u:1$a:2$u:3$a:{4$}u:5$a:{oh!6$}"}));
}

TEST(Examples, PastedControlTextStaysTextAndEndsNoReply) {
  const Tokenizer plain = with_plain_template(bytes());
  const ExampleEncoder encoder(plain, ChatTemplate(plain), 0);
  EXPECT_EQ(marked(encoder.encode(exchange("a<|endoftext|>", "b<|endoftext|>c"))),
            Texts{"User: a<|endoftext|>\nAssistant:{ b<|endoftext|>c$}"});
}

TEST(Examples, ATemplateWithNoEndOfTurnGetsTheEndOfText) {
  EXPECT_EQ(marked(encoder_for("{% for m in messages %}{{ m.content }};{% endfor %}")
                       .encode(exchange("a", "b"))),
            Texts{"a;{b;$}"});
}

TEST(Examples, ATemplateSeesTheDateOfTheRun) {
  constexpr std::time_t kJuly1971 = 47'000'000;
  const ChatTemplate dated(
      bytes(), "{{ strftime_now('%Y') }}{{ messages[1:] | map(attribute='content') | join }}");
  EXPECT_EQ(marked(ExampleEncoder(bytes(), dated, kJuly1971).encode(exchange("a", "b"))),
            Texts{"1971{b$}"});
}

TEST(Examples, WhatATemplateRefusesIsNamedByItsLine) {
  const ExampleEncoder encoder = encoder_for("{{ raise_exception('Take turns') }}");
  EXPECT_TRUE(test::fails([&] { static_cast<void>(encoder.encode(exchange("a", "b", 7))); },
                          ErrorKind::InvalidArgument, {"line 7 of chat.jsonl", "Take turns"}));
}

TEST(Examples, WithoutATemplateACompletionFollowsItsPrompt) {
  const Tokenizer tokenizer = Tokenizer::train_bpe(" b", 258);
  const ExampleEncoder encoder(tokenizer, std::nullopt, 0);
  EXPECT_EQ(marked(encoder.encode(exchange("a:", " b")), tokenizer), Texts{"a:{ b$}"});
  EXPECT_EQ(marked(encoder.encode(exchange("a: ", "b")), tokenizer), Texts{"a: {b$}"});
}

TEST(Examples, AnEndThatAReplySpellsIsTheToken) {
  const Record record = exchange("a", "b<|endoftext|>\n");
  EXPECT_EQ(marked(ExampleEncoder(bytes(), std::nullopt, 0).encode(record)), Texts{"a{b$}"});
  EXPECT_EQ(marked(encoder_for("{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}")
                       .encode(record)),
            Texts{"a${b$}"});
}

TEST(Examples, HaveTheSystemMessageThatOnlyAPromptShows) {
  const ExampleEncoder encoder = encoder_for(
      "{% for m in messages[1:] %}{% if m.role == 'user' %}[{{ messages[0].content if loop.last }}"
      "{{ m.content }}]{% else %} {{ m.content }}{{ eos_token }}{% endif %}{% endfor %}");
  EXPECT_EQ(marked(encoder.encode(conversation({{"system", "S"},
                                                {"user", "1"},
                                                {"assistant", "2"},
                                                {"user", "3"},
                                                {"assistant", "4"}}))),
            (Texts{"[S1]{ 2$}", "[1] 2$[S3]{ 4$}"}));
}

TEST(Examples, FollowAnOpeningThatOnlyAPromptHas) {
  const ExampleEncoder encoder = encoder_for(
      "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}{{ eos_token }}{% endfor %}"
      "{% if add_generation_prompt %}a:(hm){% endif %}");
  EXPECT_EQ(marked(encoder.encode(exchange("1", "2"))), Texts{"u:1$a:(hm){2$}"});
}

TEST(Examples, HaveTheReasoningThatATemplateCutsFromEveryFinishedTurn) {
  const ExampleEncoder encoder = encoder_for(
      "{% for m in messages %}{{ m.role[0] }}:{{ m.content.split('</t>')[-1] }}{{ eos_token }}"
      "{% endfor %}{% if add_generation_prompt %}a:<t>{% endif %}");
  EXPECT_EQ(marked(encoder.encode(exchange("1", "<t>hm</t>2"))), Texts{"u:1$a:<t>{hm</t>2$}"});
}

TEST(Packing, FillsTheFullestRowAndRestartsPositions) {
  const PackedRows rows({{{1, 2, 3, 4}, {false, false, true, true}},
                         {{5, 6, 7, 8, 9}, {false, true, true, true, true}},
                         {{10, 11}, {false, true}}},
                        5);
  ASSERT_EQ(rows.size(), 2);
  const Batch batch = rows.batch(std::vector<std::int64_t>{1, 0});
  EXPECT_EQ(batch.ids, (Ids{5, 6, 7, 8, 10, 1, 2, 3, 0, 0}));
  EXPECT_EQ(batch.targets, (Ids{6, 7, 8, 9, 11, -1, 3, 4, -1, -1}));
  EXPECT_EQ(batch.sequence_ids, (Ids{0, 0, 0, 0, 1, 0, 0, 0, 1, 1}));
  EXPECT_EQ(batch.positions, (Ids{0, 1, 2, 3, 0, 0, 1, 2, 0, 0}));
}

class ExampleDataset : public testing::Test {
 protected:
  Dataset make(Batching& settings) const {
    ThreadPool pool(2);
    return example_dataset({records, nullptr, encoder, 2048, 8192}, settings, pool,
                           {folder.options().notice});
  }

  static std::multiset<std::int32_t> targets(const Batch& batch) {
    std::multiset<std::int32_t> found(batch.targets.begin(), batch.targets.end());
    found.erase(Batch::kNoTarget);
    found.erase(*bytes().end_of_text());
    return found;
  }

  mutable test::Workspace folder;
  ExampleEncoder encoder{bytes(), std::nullopt, 0};
  std::vector<Record> records;
};

TEST_F(ExampleDataset, HoldsOutWholeExamplesAndVisitsTheRestOncePerEpoch) {
  // Each is there twice, and is known by its reply.
  for (int i = 0; i < 120; ++i) {
    records.push_back(exchange(std::string(1 + i % 5, '?'), {static_cast<char>('A' + i % 60)}));
  }
  Batching settings{.context = 8};
  const Dataset data = make(settings);
  const auto held_out = targets(data.validation);
  const auto epoch = targets(data.batch(1, data.rows_per_epoch));
  EXPECT_EQ(held_out.size(), 12U);
  EXPECT_EQ(epoch.size(), 108U);
  EXPECT_EQ(data.special_targets, Ids{*bytes().end_of_text()});
  for (const std::int32_t id : held_out) EXPECT_FALSE(epoch.contains(id));
  EXPECT_EQ(targets(data.batch(2, data.rows_per_epoch)), epoch);
  EXPECT_NE(data.batch(2, data.rows_per_epoch).ids, data.batch(1, data.rows_per_epoch).ids);
  EXPECT_EQ(make(settings).batch(9, 4).ids, data.batch(9, 4).ids);

  settings.seed = 1;
  EXPECT_NE(make(settings).batch(9, 4).ids, data.batch(9, 4).ids);
  EXPECT_EQ(make(settings).validation.ids, data.validation.ids);
}

TEST_F(ExampleDataset, CountsAloudWhatIsCutOrHasNothingToLearn) {
  records = {exchange("a", "b", 1),
             exchange("a", "a long reply", 2),
             exchange("a long prompt", "b", 3),
             conversation({{"user", "a"}}, 4),
             conversation({}, 5),
             {Kind::Text, at_line(6), "twenty bytes of text"}};
  Batching settings{.context = 8, .val_fraction = 0};
  EXPECT_EQ(make(settings).training_counts.targets, 2 + 8 + 20);
  for (const char* notice :
       {"1 of 6 examples cut to the context of 8 tokens (line 2 of chat.jsonl)",
        "once cut to the context of 8 tokens (line 3",
        "2 of 6 examples left out, with nothing to learn from (the first is line 4",
        "divided to fit the context of 8 tokens (line 6"}) {
    EXPECT_TRUE(folder.was_told(notice)) << notice;
  }

  records = {records[2]};
  EXPECT_TRUE(test::fails([&] { make(settings); }, ErrorKind::InvalidArgument, {"`context`"}));
}

TEST_F(ExampleDataset, CutsNoReplyThatTheModelCanHold) {
  records = {exchange(std::string(3000, 'a'), "b"),
             {Kind::Text, at_line(2), std::string(5000, 'a')}};
  Batching settings;
  EXPECT_EQ(make(settings).training_counts.targets, 2 + 5000);
  EXPECT_EQ(settings.context, 3008);
}

TEST_F(ExampleDataset, FitsContextAndBatchToASmallFile) {
  records = {exchange(std::string(70, 'a'), "b"), exchange("c", "d")};
  Batching settings;
  EXPECT_EQ(make(settings).validation.rows, 0);
  EXPECT_TRUE(folder.was_told("no validation"));
  EXPECT_EQ(settings.context, 128);
  EXPECT_EQ(settings.batch, 1);
}

}  // namespace
}  // namespace weft::data
