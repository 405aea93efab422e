#include <weft/nn.h>

#include "support/devices.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

nn::Parameters fresh(const Device& device, std::uint64_t seed = 1) {
  return nn::Parameters(nn::random_parameters(seed, device));
}

TEST(Parameters, ListAVariableOnceThoughAProjectionIsEmpty) {
  const nn::Parameters root = fresh(device());
  const nn::Projections layer(root, 2, {{"a", 0}, {"b", 3}}, {.joined = true});
  const std::vector<Variable> variables = root.variables();
  ASSERT_EQ(variables.size(), 2);
  EXPECT_NE(variables[0], variables[1]);
}

TEST(Parameters, AreNamedByTheirScopes) {
  const nn::Parameters root = fresh(device());
  const nn::LayerNorm norm(root.scope("block").scope("norm"), 4);
  const nn::Linear head(root.scope("head"), 4, 2, {.bias = false});
  std::vector<std::string> names;
  for (const nn::Parameter& parameter : root.list()) names.push_back(parameter.spec.name);
  EXPECT_EQ(names,
            (std::vector<std::string>{"block.norm.weight", "block.norm.bias", "head.weight"}));
}

TEST(Parameters, RefuseARepeatedNameAWrongShapeAndALateComer) {
  nn::Parameters root = fresh(device());
  const nn::Linear first(root.scope("a"), 2, 2);
  EXPECT_TRUE(fails([&] { std::ignore = nn::Linear(root.scope("a"), 2, 2); },
                    ErrorKind::InvalidArgument, {"a.weight"}));
  root.close();
  EXPECT_TRUE(fails([&] { std::ignore = nn::Linear(root.scope("b"), 2, 2); },
                    ErrorKind::InvalidArgument, {"b.weight", "closed"}));

  const nn::Parameters wrong(
      [](const nn::ParameterSpec&) { return zeros({3}, DType::F32, device()); });
  EXPECT_TRUE(fails([&] { std::ignore = nn::LayerNorm(wrong, 4); }, ErrorKind::InvalidArgument,
                    {"weight", "[4]"}));
}

TEST(Parameters, DependOnTheSeedAndTheNameOnly) {
  const auto draw = [](std::uint64_t seed, const char* name) {
    return nn::random_parameters(seed, device())({.name = name, .shape = {8}, .deviation = 1})
        .dense()
        .to_vector<float>();
  };
  EXPECT_EQ(draw(1, "ab"), draw(1, "ab"));
  EXPECT_NE(draw(1, "ab"), draw(2, "ab"));
  EXPECT_NE(draw(1, "ab"), draw(1, "ba"));
}

TEST(Dropout, NeedsAKeyOnlyToDrop) {
  const Tensor x = random_tensor({5}, 1, device());
  EXPECT_TRUE(all_close(nn::Dropout().site(3)(x), x, 0));
  EXPECT_TRUE(fails([] { std::ignore = nn::Dropout{.rate = 0.5F}.site(0); },
                    ErrorKind::InvalidArgument, {"key"}));
}

TEST(Dropout, SitesHaveIndependentMasks) {
  const nn::Dropout dropout{0.5F, random_key(7, device())};
  const Tensor ones = full({10000}, 1, DType::F32, device());
  EXPECT_TRUE(all_close(dropout.site(1)(ones), dropout.site(1)(ones), 0));
  // Independent masks both keep a quarter, each scaled by 2. The mean's deviation is 0.017.
  EXPECT_NEAR(mean(dropout.site(1)(ones) * dropout.site(2)(ones)).item<float>(), 1, 0.07);
}

using Layers = DeviceTest;

TEST_P(Layers, LinearIsTheSameInBothLayouts) {
  for (const auto layout : {nn::WeightLayout::InOut, nn::WeightLayout::OutIn}) {
    const nn::Parameters parameters([](const nn::ParameterSpec& spec) {
      if (spec.name == "bias") return tensor({10, 20, 30}, {3}, device());
      return spec.transposed ? tensor({1, 4, 2, 5, 3, 6}, {3, 2}, device())
                             : tensor({1, 2, 3, 4, 5, 6}, {2, 3}, device());
    });
    const nn::Linear linear(parameters, 2, 3, {.layout = layout});
    EXPECT_TRUE(all_close(linear(tensor({1, -2}, {1, 2}, device())), {3, 12, 21}, 0));
  }
}

TEST_P(Layers, CachedAttentionKeepsSequencesApartAcrossBlocks) {
  constexpr int kFirst = 63;  // A block has 64 positions.
  constexpr int kTokens = kFirst + 3;
  const nn::Parameters root = fresh(device());
  const nn::SelfAttention attend(nn::Linear(root.scope("qkv"), 16, 48, {.deviation = 0.4F}),
                                 nn::Linear(root.scope("out"), 16, 16, {.deviation = 0.4F}), 2);
  const Tensor x = random_tensor({2, kTokens, 16}, 3, device());

  const Variable cache(zeros({4, 64, 2, 2, 8}, DType::F32, device()));
  const Tensor blocks = tensor(std::vector{3, 0, 1, 2}, {2, 2}, device());
  const auto cached = [&](int begin, int end) {
    const Tensor spans =
        tensor(std::vector{begin, end - begin, begin, end - begin}, {2, 2}, device());
    return attend(slice(x, 1, begin, end), cache, {spans, blocks});
  };
  const Tensor whole = attend(x);
  EXPECT_TRUE(all_close(cached(0, kFirst), slice(whole, 1, 0, kFirst)));
  EXPECT_TRUE(all_close(cached(kFirst, kTokens), slice(whole, 1, kFirst, kTokens)));
}

INSTANTIATE_TEST_SUITE_P(, Layers, testing::ValuesIn(full_size_devices()), device_name);

}  // namespace
}  // namespace weft::test
