#include "oracle/families.h"

#include <weft/generate.h>
#include <weft/optim.h>

#include <numeric>
#include <regex>

#include "generate/decoder.h"
#include "models/architecture.h"
#include "models/convert.h"
#include "oracle/answers.h"
#include "support/devices.h"
#include "support/files.h"

namespace weft::test {
namespace {

using Ids = std::vector<std::int32_t>;
using Numbers = std::vector<double>;

class EveryFamily : public testing::TestWithParam<std::string> {
 protected:
  static LanguageModel load(std::string_view suffix = "", const Device& on = device(),
                            bool for_training = false) {
    return LanguageModel::load(family_path(GetParam(), suffix), on,
                               {.dtype = DType::F32, .for_training = for_training});
  }

  static Numbers answer(std::string_view key) { return family_answer(GetParam(), key); }

  static void expect_scores(const LanguageModel& model) {
    EXPECT_TRUE(all_close(family_scores(model, kShortText), answer("short")));
    EXPECT_TRUE(all_close(family_scores(model, kLongText), answer("long")));
  }

  /// The text goes through the cache in chunks, and its last token alone, as a decoded one does.
  static void expect_cached_logits(const LanguageModel& model) {
    const inference::Decoder decoder(model, 31, {.context = 512, .chunk = 37});
    const Ids text = family_text(kLongText);
    std::ignore = decoder.prefill(std::span(text).first(kLongText - 1)).to_vector<float>();
    const Tensor stream = decoder.prefill(std::span(text).last(1), 0, kLongText - 1);
    EXPECT_TRUE(all_close(model.architecture().logits(stream, 31), answer("last_logits")));
  }

  static void expect_losses(const LanguageModel& model, bool recompute, const Numbers& losses) {
    const optim::TrainingStep step(
        model.parameters().trainable(),
        [&](const Tensors& batch) {
          return model.loss(batch[0], batch[1], {.recompute = recompute}) / 24;
        },
        {.optimizer = optim::AdamW{.beta2 = 0.99, .epsilon = 1e-4, .weight_decay = 0},
         .clip = 0,
         .precision = Precision::F32});
    for (int i = 0; i < std::ssize(losses); ++i) {
      const auto row = [&](int r) {
        return tensor(family_text(13, (2 * (i % 2)) + r), {1, 13}, model.device());
      };
      const Tensor batch = concatenate({row(0), row(1)}, 0);
      const Tensors parts{slice(batch, 1, 0, 12), slice(batch, 1, 1, 13)};
      ASSERT_NEAR(step({parts}, 0.001).report().loss, losses[i], 1e-3) << "step " << i;
    }
  }
};

TEST_P(EveryFamily, HasTransformersScoresFromAFolderAndFromGguf) {
  for (const char* suffix : {"", ".gguf"}) {
    for (const bool for_training : {false, true}) {
      SCOPED_TRACE(testing::Message() << suffix << " for training: " << for_training);
      const LanguageModel model = load(suffix, device(), for_training);
      expect_scores(model);
      expect_cached_logits(model);
    }
  }
  EXPECT_EQ(load().config().parameter_count(),
            answers("families").at(GetParam()).get<int>("parameters"));
}

TEST_P(EveryFamily, HasThemOnGpus) {
  if (gpu_devices().empty()) return;
  const LanguageModel model = load("", device(gpu_devices().front()));
  EXPECT_TRUE(all_close(family_scores(model, kShortText), answer("short")));
  expect_cached_logits(model);
}

TEST_P(EveryFamily, ConvertsBothWays) {
  const TempFolder folder;
  const models::ConvertOptions exactly{.weights = {.dtype = DType::F32}};
  models::convert(family_path(GetParam()), folder / "ours.gguf", exactly);
  models::convert(family_path(GetParam(), ".gguf"), folder / "ours", exactly);
  load().save((folder / "saved").string());
  for (const char* name : {"ours.gguf", "ours", "saved"}) {
    SCOPED_TRACE(name);
    expect_scores(LanguageModel::load((folder / name).string(), device()));
  }
}

TEST_P(EveryFamily, DecodesAloneAndInABatch) {
  const GenerateOptions greedy{.max_tokens = 8, .temperature = 0};
  const InferenceOptions options{.chunk = 16};
  const std::vector<Ids> prompts{family_text(3, 1), family_text(kShortText), family_text(70, 2),
                                 family_text(1, 3)};
  const std::vector<Generation> together =
      BatchGenerator(load(), 3, options).generate(prompts, greedy);
  EXPECT_EQ(together[1].ids, answers("families").at(GetParam()).get<Ids>("greedy"));
  Generator alone(load(), options);
  for (std::size_t i = 0; i < prompts.size(); ++i) {
    EXPECT_EQ(alone.generate(prompts[i], greedy).ids, together[i].ids) << i;
  }
}

TEST_P(EveryFamily, KeepsPackedExamplesApart) {
  // The second of three examples in a row is the stored text, and only it has targets.
  constexpr int kBefore = 7;
  constexpr int kLength = kBefore + kShortText + 5;
  const Ids text = family_text(kShortText + 1);
  Ids ids = family_text(kLength, 1);
  Ids targets(kLength, -1);
  Ids examples(kLength);
  Ids positions(kLength);
  std::copy_n(text.begin(), kShortText, ids.begin() + kBefore);
  std::copy_n(text.begin() + 1, kShortText, targets.begin() + kBefore);
  for (int i = 0; i < kLength; ++i) {
    examples[i] = (i >= kBefore ? 1 : 0) + (i >= kBefore + kShortText ? 1 : 0);
    positions[i] = i > 0 && examples[i] == examples[i - 1] ? positions[i - 1] + 1 : 0;
  }
  const auto row = [&](const Ids& values) { return tensor(values, {1, kLength}, device()); };
  const Numbers scores = answer("short");
  EXPECT_TRUE(all_close(load().loss(row(ids), row(targets),
                                    {.sequence_ids = row(examples), .positions = row(positions)}),
                        {-std::accumulate(scores.begin(), scores.end(), 0.0)}, 1e-5));
}

TEST_P(EveryFamily, TrainsAsPyTorchDoes) {
  expect_losses(load("", device(), true), false, answer("losses"));
}

TEST_P(EveryFamily, TrainsAnAdapterAsPeftDoes) {
  for (const char* suffix : {"", ".gguf"}) {
    const LanguageModel model = load(suffix).with_adapter(family_path(GetParam(), "-lora"));
    EXPECT_TRUE(all_close(family_scores(model, kShortText), answer("adapted")));
    expect_losses(model, *suffix != '\0', answer("lora_losses"));
  }
}

TEST_P(EveryFamily, SavesAndMergesAnAdapter) {
  const TempFolder folder;
  const std::string saved = (folder / "saved").string();
  load().with_adapter(family_path(GetParam(), "-lora")).save(saved);
  models::convert(family_path(GetParam()), folder / "merged",
                  {.weights = {.dtype = DType::F32, .adapter = saved}});
  const LanguageModel merged = LanguageModel::load((folder / "merged").string(), device());
  EXPECT_TRUE(all_close(family_scores(merged, kShortText), answer("adapted")));
}

/// As in families.py.
float outlier_factor(const std::string& name) {
  const auto has = [&](const char* pattern) {
    return std::regex_search(name, std::regex(pattern));
  };
  if (has(R"((gate|up)_proj|input_linear|\.w[13]\.)")) return 0x1p9F;
  if (has(R"(down_proj|output_linear|\.w2\.)")) return 0x1p-18F;
  if (has(R"(\.v_proj)")) return 0x1p17F;
  return has(R"(o_proj|self_attn\.out_proj)") ? 0x1p-17F : 1;
}

// Weft may be as far from the scores in f32 as transformers is in bf16.
TEST_P(EveryFamily, StaysRightWithOutliersInBf16) {
  const LanguageModel plain = LanguageModel::load(family_path(GetParam()), device());
  const LanguageModel model(
      plain.config(),
      [&](const nn::ParameterSpec& spec) {
        const Tensor value = plain.parameters().at(spec.name).value().dense();
        return nn::Weight(cast(cast(value, DType::F32) * outlier_factor(spec.name), value.dtype()));
      },
      device());
  const auto error_of = [exact = answer("outliers")](const auto& scores) {
    double sum = 0;
    for (int i = 0; i < kShortText; ++i) sum += std::abs(scores.at(i) - exact[i]);
    return sum;
  };
  for (const Precision precision : {Precision::F32, Precision::Mixed}) {
    const Scores scores = score(model, family_text(kShortText + 1), {.precision = precision});
    EXPECT_LE(error_of(scores.logprobs), error_of(answer("outliers_in_bf16")));
  }
}

INSTANTIATE_TEST_SUITE_P(, EveryFamily, testing::ValuesIn(family_names()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace weft::test
