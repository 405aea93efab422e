#include <weft/chat.h>
#include <weft/generate.h>
#include <weft/ops.h>
#include <weft/tokenizer.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/fail.h"
#include "base/utf8.h"
#include "formats/safetensors.h"
#include "text/definition.h"
#include "train/outline.h"
#include "workspace.h"

namespace weft::test {
namespace {

using Names = std::vector<std::string>;

constexpr int kExamples = 12;

std::string prompt_of(int i) { return words(1 + 3 * i % 20, i); }
std::string reply_of(int i) { return concat(i, std::string(i % 4, '!')); }

class FineTuning : public testing::Test {
 protected:
  FineTuning() {
    std::string lines;
    for (int i = 0; i < kExamples; ++i) {
      lines += Json::object({{"prompt", prompt_of(i)}, {"completion", reply_of(i)}}).dump() + '\n';
    }
    settings = {.model = make_base("llama"),
                .data = folder.file("pairs.jsonl", lines),
                .steps = 8,
                .batch = 2,
                .lr = 1e-2,
                .eval_every = 4,
                .sample_every = 0};
  }

  std::string make_base(const std::string& architecture, std::uint64_t seed = 0) const {
    const std::string path = (folder / architecture).string();
    const LanguageModel model = LanguageModel::random({.architecture = architecture,
                                                       .layers = 2,
                                                       .heads = 2,
                                                       .width = 32,
                                                       .hidden = 64,
                                                       .context = 64,
                                                       .vocabulary = 257},
                                                      seed, device(), {.for_training = true});
    // Large weights, so that what a token attends to matters.
    for (const Variable& variable : model.parameters().variables()) {
      if (variable.value().shape().size() == 2) variable.assign(variable.value() * 8.0F);
    }
    model.save(path);
    tokenizer.save(path);
    return path;
  }

  /// The mean loss of the replies, found for each example alone and without the trainer.
  [[nodiscard]] double loss_of(const std::string& source) const {
    const LanguageModel model = LanguageModel::load(source, device());
    double total = 0;
    double count = 0;
    for (int i = 0; i < kExamples; ++i) {
      const auto ids =
          tokenizer.encode(prompt_of(i) + reply_of(i) + "<|endoftext|>", SpecialTokens::Parse);
      const auto logprobs = score(model, ids).logprobs;
      for (std::size_t t = prompt_of(i).size() - 1; t < logprobs.size(); ++t, ++count)
        total -= logprobs[t];
    }
    return total / count;
  }

  [[nodiscard]] Names stored_parameters() const {
    const Safetensors state = Safetensors::open(folder / "run/checkpoint/state.safetensors");
    Names names;
    for (const StoredTensor& tensor : state.tensors()) {
      if (tensor.name.starts_with("model.")) names.push_back(tensor.name);
    }
    return names;
  }

  void expect_exact_resume(const char* weights) {
    options.overwrite = true;
    settings.micro_batch = 1;
    options.out = (folder / "whole").string();
    train_to_end(options);
    options.out = (folder / "run").string();
    train_until(5, options);
    train_to_end(folder.resuming());
    EXPECT_TRUE(folder.metrics("step") == folder.metrics("step", "whole"));
    EXPECT_TRUE(read_file(folder / "run" / weights) == read_file(folder / "whole" / weights));
  }

  Workspace folder;
  Tokenizer tokenizer = Tokenizer::train_bpe("", 257);
  TrainOptions options = folder.options();
  TrainSettings& settings = options.settings;
};

TEST_F(FineTuning, AnAdapterOfATiedBaseTrainsOnlyTheEndsThatTheBaseCannotWrite) {
  settings.lora = 2;
  EXPECT_EQ(train::dry_run(device(), options).record.settings.lora_tokens, std::vector{256});

  settings.lora.reset();
  settings.steps = 40;
  settings.val_fraction = 0;
  train_to_end(options);
  settings.model = std::exchange(options.out, "");
  settings.lora = 2;
  EXPECT_FALSE(train::dry_run(device(), options).record.settings.lora_tokens);
}

TEST_F(FineTuning, AnAdapterAddsTokensOnlyToItsBasesOwnAndResumesExactly) {
  settings.lora = 2;
  settings.tokenizer = (folder / "tokenizer").string();
  std::string letters;
  for (char32_t code = ' '; code < 400; ++code) utf8::append(letters, code);
  Tokenizer::characters(letters).save(*settings.tokenizer);
  EXPECT_TRUE(is_refused(options, {"only 257", "own tokenizer"}));

  text::Definition longer = tokenizer.definition();
  longer.add({{257, "!!", true}});
  Tokenizer(std::move(longer)).save(*settings.tokenizer);
  settings.lora_tokens = std::vector{257};
  settings.lora_whole = Names{"norm"};
  expect_exact_resume("adapter_model.safetensors");
  EXPECT_EQ(LanguageModel::load(options.out, device()).config().vocabulary, 258);
}

TEST_F(FineTuning, PackedExamplesHaveTheLossOfEachAloneWhateverTheMicroBatch) {
  options.overwrite = true;
  settings.val_data = settings.data;
  settings.dropout = 0;
  settings.steps = settings.batch = 1;
  const double rows = 1 / train::dry_run(device(), options).epochs;
  ASSERT_LT(rows, kExamples / 2);
  settings.batch = std::llround(rows);
  for (const char* architecture : {"llama", "gpt2"}) {
    settings.model = make_base(architecture);
    const double expected = loss_of(*settings.model);
    for (const std::int64_t micro_batch : {1, 3}) {
      settings.micro_batch = micro_batch;
      settings.recompute = micro_batch == 3;
      EXPECT_NEAR(*train_to_end(options).loss, expected, 1e-4);
      EXPECT_NEAR(folder.metrics("val_loss")[0].get<double>("val_loss"), expected, 1e-4);
    }
  }
}

TEST_F(FineTuning, AnAdapterIsAllThatIsSavedAndCanBeTrainedFurther) {
  settings.lora = 4;
  settings.val_data = settings.data;
  const double best = train_to_end(options).best->loss;
  EXPECT_LT(best, loss_of(*settings.model) - 0.5);
  EXPECT_NEAR(loss_of(options.out), best, 1e-4);
  EXPECT_FALSE(is_file(folder / "run/model.safetensors"));
  ASSERT_FALSE(stored_parameters().empty());
  for (const std::string& name : stored_parameters())
    EXPECT_TRUE(name.find("lora_") != name.npos || name.ends_with("trainable_tokens_delta"))
        << name;

  settings.model = options.out;
  options.out = (folder / "llama").string();
  options.overwrite = true;
  EXPECT_TRUE(is_refused(options, {"its own input"}));
  options.out = (folder / "further").string();
  settings.lora = 8;
  EXPECT_TRUE(is_refused(options, {"`lora`", "convert"}));
  settings.lora.reset();
  const double better = train_to_end(options).best->loss;
  EXPECT_NEAR(folder.metrics("val_loss", "further")[0].get<double>("val_loss"), best, 1e-4);
  EXPECT_LT(better, best);
  EXPECT_NEAR(loss_of(options.out), better, 1e-4);
}

TEST_F(FineTuning, AnAdapterResumesOnlyOnItsOwnBase) {
  settings.lora = 2;
  train_until(2, options);
  make_base("llama", 1);
  EXPECT_TRUE(is_refused(folder.resuming(), {"`model`", "restore"}));
}

TEST_F(FineTuning, FrozenParametersStayAndAreNotInTheCheckpoint) {
  settings.freeze = Names{"embed_tokens", "layers.0"};
  expect_exact_resume("model.safetensors");
  const Safetensors before = Safetensors::open(folder / "llama/model.safetensors");
  const Safetensors after = Safetensors::open(folder / "run/model.safetensors");
  const Names stored = stored_parameters();
  for (const StoredTensor& tensor : before.tensors()) {
    const bool frozen =
        tensor.name.starts_with("model.embed") || tensor.name.starts_with("model.layers.0.");
    EXPECT_EQ(text_of(tensor.bytes) == text_of(after.at(tensor.name).bytes), frozen) << tensor.name;
    EXPECT_EQ(std::ranges::count(stored, "model." + tensor.name), frozen ? 0 : 1) << tensor.name;
  }
}

TEST_F(FineTuning, EachOptimizerTakesItsOwnStepsAndResumes) {
  using enum TrainOptimizer;
  settings.weight_decay = 0.1;
  std::set<double> losses;
  for (const TrainOptimizer optimizer : {AdamW, Muon, Sgd, Adam}) {
    settings.optimizer = optimizer;
    expect_exact_resume("model.safetensors");
    losses.insert(folder.metrics("loss").back().get<double>("loss"));
  }
  EXPECT_EQ(losses.size(), 4U);
}

TEST_F(FineTuning, AModelWithoutATemplateLearnsOneAndChatsInIt) {
  settings.data = folder.file("chat.json", R"([{"instruction": "Hi", "output": "Ho"}])");
  settings.steps = 40;
  settings.sample_every = 40;
  EXPECT_EQ(train::dry_run(device(), options).marked_example,
            "User: Hi\nAssistant:⟦ Ho<|endoftext|>⟧");
  EXPECT_TRUE(train_to_end(options).sample->text.starts_with("User: Hi\nAssistant: Ho"));
  EXPECT_TRUE(folder.was_told("no chat template"));

  Conversation chat(LanguageModel::load(options.out, device()),
                    ChatTemplate(Tokenizer::load(options.out)));
  chat.send("Hi", {.temperature = 0});
  while (chat.next()) {
  }
  EXPECT_EQ(chat.reply().text, " Ho");
}

TEST_F(FineTuning, NonsenseIsRefusedByNameAndLeavesNoFolder) {
  const auto with = [&](auto member, const auto& value) {
    TrainOptions changed = options;
    changed.settings.*member = value;
    return changed;
  };
  using S = TrainSettings;
  EXPECT_TRUE(is_refused(with(&S::type, "q4_0"), {"`type`", "`lora`"}));
  EXPECT_TRUE(is_refused(with(&S::type, "q3"), {"`type`", "q3"}));
  EXPECT_TRUE(is_refused(with(&S::lora_alpha, 8), {"`lora_alpha`", "`lora` RANK"}));
  EXPECT_TRUE(is_refused(with(&S::freeze, Names{"wte"}), {"wte"}));
  EXPECT_TRUE(is_refused(with(&S::freeze, Names{"*"}), {"nothing to train"}));
  EXPECT_TRUE(is_refused(with(&S::tokenizer, "bpe:300"), {"`model`", "bpe:300"}));
  EXPECT_TRUE(is_refused(with(&S::tokenizer, "bpe:4k"), {"bpe:4k", "257"}));
  settings.lora = 4;
  EXPECT_TRUE(is_refused(with(&S::lora_targets, Names{"c_attn"}), {"c_attn"}));
  EXPECT_TRUE(is_refused(with(&S::model, std::nullopt), {"`lora`", "`model`"}));
  EXPECT_FALSE(is_folder(options.out));
}

TEST_F(FineTuning, FromScratchATokenizerIsMadeFromTextOrFromConversations) {
  for (const Paths& data :
       {folder.file("book.txt", words(2000)),
        folder.file("chat.jsonl", R"({"instruction": "warp warp", "output": "weft weft"})")}) {
    for (const char* name : {"char", "bpe:265"}) {
      options = folder.options();
      options.overwrite = true;
      settings.preset = "modern";
      settings.tokenizer = name;
      settings.context = 48;
      settings.data = data;
      settings.steps = 6;
      expect_exact_resume("model.safetensors");
    }
    EXPECT_EQ(Tokenizer::load(options.out).size(), 265);
  }
}

TEST_F(FineTuning, AnAdapterOverQuantisedWeightsLearnsAndResumesExactly) {
  settings.lora = 4;
  settings.type = "q8_0";
  settings.val_data = settings.data;
  expect_exact_resume("adapter_model.safetensors");
  const std::vector<Json> evaluations = folder.metrics("val_loss");
  const double base = loss_of(*settings.model);
  EXPECT_NEAR(evaluations.front().get<double>("val_loss"), base, 0.05);
  EXPECT_LT(loss_of(options.out), base - 0.3);
}

}  // namespace
}  // namespace weft::test
