#include "generate/lockstep.h"

#include <weft/generate.h>

#include "oracle/families.h"
#include "support/devices.h"

namespace weft::test {
namespace {

using Ids = std::vector<std::int32_t>;

/// The prompts end before, at and after the end of a chunk, and the last batch is not full.
void expect_the_replies_of_each_alone(const LanguageModel& model) {
  std::vector<Ids> prompts;
  std::vector<inference::GreedyRequest> requests;
  for (const int size : {1, 40, 17, 5, 16, 33, 18}) prompts.push_back(family_text(size, size));
  requests.reserve(prompts.size());
  for (const Ids& prompt : prompts) requests.push_back({prompt, 4 + (std::ssize(prompt) % 3)});
  Generator alone(model, {.context = 46, .precision = Precision::F32});
  const Ids ends{
      alone.generate(prompts[1], {.max_tokens = 3, .temperature = 0, .eos_ids = Ids()}).ids.back()};

  const std::vector<Ids> replies = inference::greedy_replies(model, requests,
                                                             {.classes = model.config().vocabulary,
                                                              .end_ids = ends,
                                                              .batch = 4,
                                                              .precision = Precision::F32});
  for (std::size_t i = 0; i < prompts.size(); ++i) {
    EXPECT_EQ(replies[i], alone
                              .generate(prompts[i], {.max_tokens = requests[i].max_tokens,
                                                     .temperature = 0,
                                                     .eos_ids = ends})
                              .ids)
        << i;
  }
  EXPECT_LT(replies[1].size(), 3);
}

TEST(Lockstep, GivesEachFamilyTheRepliesOfItsGenerator) {
  for (const std::string& name : family_names()) {
    SCOPED_TRACE(name);
    expect_the_replies_of_each_alone(LanguageModel::load(family_path(name), device()));
  }
}

TEST(Lockstep, DoesSoOnAGpuWithBothAttentionAndARecurrentState) {
  const std::vector<std::string> gpus = gpu_devices();
  expect_the_replies_of_each_alone(
      LanguageModel::load(family_path("qwen3_5"), device(gpus.empty() ? "cpu" : gpus[0])));
}

}  // namespace
}  // namespace weft::test
