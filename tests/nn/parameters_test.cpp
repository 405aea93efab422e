#include <weft/nn.h>
#include <weft/optim.h>

#include <cmath>
#include <tuple>

#include "nn/pattern.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

/// It holds matrices in each of the three ways: as defined, transposed and joined.
struct Net {
  explicit Net(const nn::Parameters& list, std::int64_t width = 8)
      : parameters(list),
        first(list.scope("first"), 4, width),
        pair(list.scope("pair"), width, {{"left", 3}, {"right", 3}},
             {.bias = true, .joined = true}),
        last(list.scope("last"), 3, 2, {.layout = nn::WeightLayout::OutIn}) {}

  Tensor operator()() const {
    const Tensors parts = pair(tanh(first(random_tensor({5, 4}, 1, device()))));
    return last(parts[0] * parts[1]);
  }

  /// A few steps towards outputs of 1. Returns how far the loss fell, as a ratio.
  [[nodiscard]] float train() const {
    const optim::TrainingStep step(parameters.trainable(),
                                   [this](const Tensors&) { return mean(square((*this)() - 1)); });
    const float before = step({{}}, 0.05).report().loss;
    for (int i = 0; i < 20; ++i) step({{}}, 0.05);
    return step({{}}, 0.05).report().loss / before;
  }

  [[nodiscard]] std::vector<float> values(std::string_view name) const {
    return parameters.at(name).value().dense().to_vector<float>();
  }

  nn::Parameters parameters;
  nn::Linear first;
  nn::Projections pair;
  nn::Linear last;
};

nn::Parameters fresh(std::uint64_t seed) {
  return nn::Parameters(nn::random_parameters(seed, device()));
}

TEST(Patterns, MatchWholePartsOfAName) {
  for (const char* pattern :
       {"h", "h.1", "bias", "ln_*", "*_2", "h.*.bias", "*", "h.1.ln_2.bias"}) {
    EXPECT_TRUE(nn::matches(pattern, "h.1.ln_2.bias")) << pattern;
  }
  for (const char* pattern : {"h.1", "ln", "ias", "", "h.ln_2", "bias.*", "*_1"}) {
    EXPECT_FALSE(nn::matches(pattern, "h.10.ln_2.bias")) << pattern;
  }
}

TEST(Freezing, KeepsWhatMatchesAsItWas) {
  const Net net(fresh(1));
  net.parameters.freeze("*");
  net.parameters.unfreeze("last");
  net.parameters.unfreeze("first.bias");
  EXPECT_EQ(net.parameters.trainable_count(), 6 + 2 + 8);
  const auto frozen = net.values("first.weight");
  const auto free = net.values("first.bias");
  EXPECT_LT(net.train(), 0.5F);
  EXPECT_EQ(net.values("first.weight"), frozen);
  EXPECT_NE(net.values("first.bias"), free);
}

TEST(Freezing, RefusesAPatternThatMatchesNothingOrHalfAMatrix) {
  const Net net(fresh(1));
  EXPECT_TRUE(fails([&] { net.parameters.freeze("firs"); }, ErrorKind::InvalidArgument,
                    {"\"firs\"", "last.bias"}));
  EXPECT_TRUE(fails([&] { net.parameters.freeze("left"); }, ErrorKind::InvalidArgument,
                    {"pair.left.weight", "pair.right.weight"}));
  EXPECT_EQ(net.parameters.trainable(), net.parameters.variables());
}

TEST(ParameterFile, RestoresATrainedModel) {
  const TempFolder folder;
  const std::string path = (folder / "net.safetensors").string();
  const Net trained(fresh(1));
  EXPECT_LT(trained.train(), 0.5F);
  trained.parameters.save(path);
  const Net other(fresh(2));
  other.parameters.load(path);
  EXPECT_TRUE(all_close(other(), trained(), 0));
}

TEST(ParameterFile, OfAnotherModelIsRefusedAndChangesNothing) {
  const TempFolder folder;
  const std::string path = (folder / "net.safetensors").string();
  const Net larger(fresh(1));
  const nn::RmsNorm norm(larger.parameters.scope("extra"), 2);
  larger.parameters.save(path);

  const Net smaller(fresh(2));
  const auto before = smaller.values("first.weight");
  EXPECT_TRUE(
      fails([&] { smaller.parameters.load(path); }, ErrorKind::InvalidFile, {"extra.weight"}));
  EXPECT_EQ(smaller.values("first.weight"), before);
  EXPECT_TRUE(fails([&] { Net(fresh(2), 9).parameters.load(path); }, ErrorKind::InvalidFile,
                    {"first.weight", "[4, 9]"}));
  smaller.parameters.save(path);
  EXPECT_TRUE(
      fails([&] { larger.parameters.load(path); }, ErrorKind::InvalidFile, {"extra.weight"}));
}

TEST(Linear, KeepsTheVarianceOfItsInput) {
  const Tensor x = normal({64, 200}, random_key(1, device()));
  EXPECT_NEAR(mean(square(nn::Linear(fresh(2), 200, 50)(x))).item<float>(), 1, 0.1);
}

TEST(Lora, AdaptsAModelOfOnesOwnAndLeavesItsBaseAlone) {
  const Net base(fresh(1));
  const std::vector<double> before = base().to_vector<double>();
  Net adapted(base.parameters.adapted({.rank = 2, .targets = {"right", "last"}},
                                      nn::random_parameters(2, device())));
  adapted.parameters.close();
  EXPECT_EQ(adapted.parameters.trainable_count(), 2 * (8 + 3) + 2 * (3 + 2));
  EXPECT_EQ(adapted.parameters.at("first.weight").variable,
            base.parameters.at("first.weight").variable);
  EXPECT_TRUE(all_close(adapted(), before, 0));
  EXPECT_LT(adapted.train(), 0.9F);
  EXPECT_TRUE(all_close(base(), before, 0));
}

}  // namespace
}  // namespace weft::test
