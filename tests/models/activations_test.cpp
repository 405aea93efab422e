#include <weft/language_model.h>

#include <algorithm>
#include <functional>
#include <tuple>

#include "oracle/answers.h"
#include "oracle/tiny_llama.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

// The Qwen has grouped heads, QK norm, and a window in its second layer.
class Family : public testing::TestWithParam<std::string> {
 protected:
  static LanguageModel model_on(const Device& device) {
    return GetParam() == "gpt2" ? tiny_model(device) : tiny_llama(llama_config(GetParam()), device);
  }

  const LanguageModel model = model_on(device());
  const Tensor ids = row(tiny_ids, device());
};

/// The places whose values activations.py stored.
Tensor stored_rows(const Tensor& x) {
  return concatenate({slice(x, -2, 3, 4), slice(x, -2, 7, 8)}, -2);
}

TEST_P(Family, ShowsTransformersHiddenStatesAndAttentionMaps) {
  using Layers = std::vector<std::vector<double>>;
  const auto expected = [](const char* key) {
    return answers("activations").at(GetParam()).get<Layers>(key);
  };
  const auto hidden = expected("hidden");
  const auto attention = expected("attention");
  const Activations inside = model.look_inside(ids);
  ASSERT_EQ(inside.hidden.size(), hidden.size());
  ASSERT_EQ(inside.attention.size(), attention.size());
  for (std::size_t i = 0; i < attention.size(); ++i) {
    EXPECT_TRUE(all_close(stored_rows(inside.hidden[i]), hidden[i])) << i;
    EXPECT_TRUE(all_close(stored_rows(inside.attention[i]), attention[i])) << i;
  }
  EXPECT_TRUE(all_close(stored_rows(inside.normalized), hidden.back()));
  EXPECT_TRUE(all_close(model.logits_from_hidden(inside.hidden.back()), model.logits(ids)));
  EXPECT_TRUE(fails([&] { std::ignore = model.logits_from_hidden(inside.attention[0]); },
                    ErrorKind::InvalidArgument, {"[..., 16]"}));
}

TEST_P(Family, ComputesOnlyWhatIsLookedAt) {
  const auto work = [](const std::function<Tensor(const LanguageModel&, const Tensor&)>& look) {
    SpyDevice spy;
    const LanguageModel spied = model_on(spy.device());
    spy.take_names();
    evaluate({look(spied, row(tiny_ids, spy.device()))});
    return spy.take_names();
  };
  const auto whole = work([](const auto& m, const Tensor& x) { return m.logits(x); });
  EXPECT_EQ(whole, work([](const auto& m, const Tensor& x) {
              return m.logits_from_hidden(m.look_inside(x).hidden.back());
            }));
  const auto half = work([](const auto& m, const Tensor& x) { return m.look_inside(x).hidden[1]; });
  EXPECT_EQ(std::ranges::count(half, "attention"), 1);
}

TEST_P(Family, GivesPackedExamplesTheLossesThatTheyHaveAlone) {
  const Tensor targets = row(tiny_targets, device());
  const auto alone = [&](int begin, int end) {
    return model.loss(slice(ids, 1, begin, end), slice(targets, 1, begin, end));
  };
  const Tensor expected = alone(0, 3) + alone(3, 8) + alone(0, 6) + alone(6, 8);
  const auto twice = [](const Tensor& x) { return concatenate({x, x}, 0); };
  LossOptions packed{
      .sequence_ids = tensor(Ids{0, 0, 0, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 1, 1}, {2, 8}, device()),
      .positions = tensor(Ids{0, 1, 2, 0, 1, 2, 3, 4, 0, 1, 2, 3, 4, 5, 0, 1}, {2, 8}, device())};
  for (const bool recompute : {false, true}) {
    packed.recompute = recompute;
    EXPECT_TRUE(all_close(model.loss(twice(ids), twice(targets), packed), expected, 1e-5));
  }
  EXPECT_FALSE(all_close(model.loss(twice(ids), twice(targets)), expected, 1e-3));
  EXPECT_TRUE(fails([&] { std::ignore = model.loss(ids, targets, packed); },
                    ErrorKind::InvalidArgument, {"sequence ids", "[1, 8]"}));
}

INSTANTIATE_TEST_SUITE_P(, Family, testing::Values("gpt2", "qwen3"),
                         [](const auto& test) { return test.param; });

TEST(ModernPreset, StartsWithBlocksThatAddNothing) {
  ModelConfig config = ModelConfig::preset("modern");
  const auto size = static_cast<double>(ModelConfig::preset("char").parameter_count());
  EXPECT_NEAR(static_cast<double>(config.parameter_count()) / size, 1, 0.02);
  EXPECT_TRUE(ModelConfig::from_json(config.to_json()) == config);

  config.layers = 2;
  config.width = config.hidden = 24;
  const Activations inside =
      LanguageModel::random(config, 1, device()).look_inside(row(tiny_ids, device()));
  EXPECT_TRUE(all_close(inside.hidden.back(), inside.hidden.front(), 0));
}

}  // namespace
}  // namespace weft::test
