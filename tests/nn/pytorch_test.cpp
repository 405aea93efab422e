// Layers with the state dicts that oracle/layers.py saved, against PyTorch's answers.

#include <weft/io.h>
#include <weft/nn/attention.h>
#include <weft/nn/convolution.h>
#include <weft/optim.h>

#include <cmath>

#include "support/devices.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

using nn::Mode;
using nn::WeightLayout;

std::string fixture(const std::string& name) { return (Path(WEFT_FIXTURES) / name).string(); }
NamedTensors answers_of(const std::string& name) {
  return load_safetensors(fixture("pytorch/" + name + ".answers"), device());
}
nn::Parameters fresh() { return nn::Parameters(nn::random_parameters(0, device())); }

TEST(StateDict, OfASquareLinearLoadsAsItIs) {
  const NamedTensors answers = answers_of("square");
  for (const WeightLayout layout : {WeightLayout::InOut, WeightLayout::OutIn}) {
    for (const char* name :
         {"pytorch/square.safetensors", "pytorch/square-with-format.safetensors"}) {
      const nn::Parameters parameters = fresh();
      const nn::Linear layer(parameters, 3, 3, {.layout = layout});
      parameters.load(fixture(name));
      EXPECT_TRUE(all_close(layer(answers.at("x")), answers.at("y"), 1e-6)) << name;
    }
  }
}

// That file has the weight [[1, 2], [3, 4]] as [in, out], and the bias [10, 20].
TEST(StateDict, IsToldFromAFileOfVersion1) {
  const nn::Parameters parameters = fresh();
  const nn::Linear layer(parameters, 2, 2);
  parameters.load(fixture("version-1-parameters/square.safetensors"));
  EXPECT_TRUE(all_close(layer(tensor({1, 0}, {2}, device())), {11, 22}, 0));
}

TEST(StateDict, ThatEitherCouldHaveWrittenNeedsItsLayoutNamed) {
  const std::string path = fixture("version-1-parameters/without-bias.safetensors");
  const nn::Parameters parameters = fresh();
  const nn::Linear layer(parameters, 2, 2, {.bias = false});
  EXPECT_TRUE(
      fails([&] { parameters.load(path); }, ErrorKind::InvalidFile, {"WeightLayout::OutIn"}));
  parameters.load(path, WeightLayout::InOut);
  EXPECT_TRUE(all_close(layer(tensor({1, 0}, {2}, device())), {1, 2}, 0));
}

TEST(StateDict, IsSavedInEitherLayoutAndSaysWhich) {
  const TempFolder folder;
  const std::string path = (folder / "layer.safetensors").string();
  const nn::Parameters parameters = fresh();
  const nn::Linear layer(parameters, 3, 3, {.bias = false});
  const Tensor weight = parameters.at("weight").variable;
  for (const WeightLayout layout : {WeightLayout::InOut, WeightLayout::OutIn}) {
    parameters.save(path, layout);
    EXPECT_TRUE(all_close(load_safetensors(path, device()).at("weight"),
                          layout == WeightLayout::InOut ? weight : transpose(weight), 0));
    parameters.load(path);
    EXPECT_TRUE(all_close(parameters.at("weight").variable, weight, 0));
  }
}

TEST(ConvolutionalLayers, TrainAndInferAsPyTorchs) {
  const nn::Parameters p = fresh();
  const nn::Conv2d conv(p.scope("conv"), 2, 4, {3, 2}, {.padding = 1});
  const nn::BatchNorm norm(p.scope("norm"), 4, {.momentum = 0.3F});
  const nn::ConvTranspose2d up(p.scope("up"), 4, 6, 2, {.stride = 2, .groups = 2, .bias = false});
  const nn::GroupNorm groups(p.scope("groups"), 3, 6);
  const nn::Conv1d line(p.scope("line"), 6, 3, 2);
  const nn::ConvTranspose1d back(p.scope("back"), 3, 2, 3);
  const nn::Linear linear(p.scope("linear"), 3, 5);
  const auto model = [&](const Tensor& x, Mode mode) {
    const Tensor image =
        nn::Upsample{2}(nn::AvgPool{2}(groups(up(nn::MaxPool{2}(norm(conv(x), mode))))));
    return linear(
        nn::AdaptiveAvgPool{3}(back(line(flatten(nn::AdaptiveMaxPool{{1, 3}}(image), 2)))));
  };
  p.load(fixture("pytorch/convolutional.safetensors"));

  const NamedTensors answers = answers_of("convolutional");
  EXPECT_TRUE(all_close(model(answers.at("x"), Mode::Training), answers.at("training"), 1e-5));
  EXPECT_TRUE(all_close(model(answers.at("x"), Mode::Inference), answers.at("inference"), 1e-5));
}

TEST(BatchNorm, KeepsItsStatisticsFromTrainingAndFromANan) {
  const nn::Parameters parameters = fresh();
  const nn::BatchNorm norm(parameters, 1, {.momentum = 0.5F});
  parameters.unfreeze("*");
  EXPECT_EQ(parameters.trainable_count(), 2);
  const optim::TrainingStep step(parameters.trainable(),
                                 [&](const Tensors& x) { return sum(norm(x[0], Mode::Training)); });
  for (const float last : {NAN, 6.0F}) step({{tensor({2, last}, {2, 1}, device())}}, 0.1);
  EXPECT_TRUE(all_close(parameters.at("running_mean").variable, std::vector{2.0}));
  EXPECT_TRUE(all_close(parameters.at("running_var").variable, std::vector{4.5}));
}

TEST(AttentionLayer, IsLlamasWithinASequenceAndAcrossTwo) {
  const nn::Parameters parameters = fresh();
  const nn::Attention layer(parameters, 16,
                            {.heads = 4, .kv_heads = 2, .head_size = 8, .rope_base = 10000});
  parameters.load(fixture("pytorch/attention.safetensors"));
  const NamedTensors answers = answers_of("attention");
  const Tensor& x = answers.at("x");
  EXPECT_TRUE(all_close(layer(x), answers.at("within"), 1e-5));
  EXPECT_TRUE(all_close(layer(x, {.memory = answers.at("memory"), .mask = answers.at("mask")}),
                        answers.at("across"), 1e-5));

  const Variable cache(zeros({2, 8, 2, 2, 8}, device()));
  const auto decode = [&](int begin, int end) {
    return layer(slice(x, 1, begin, end), cache,
                 {tensor(std::vector{begin, end - begin, begin, end - begin}, {2, 2}, device()),
                  tensor(std::vector{0, 1}, {2, 1}, device())});
  };
  const Tensor prompt = decode(0, 4);
  EXPECT_TRUE(all_close(concatenate({prompt, decode(4, 5)}, 1), answers.at("within"), 1e-5));
}

}  // namespace
}  // namespace weft::test
