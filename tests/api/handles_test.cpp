#include <weft/weft.h>

#include <utility>

#include "base/fail.h"
#include "support/devices.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

/// What is left of `object` after a move.
template <class T>
T& moved_from(T& object) {
  [[maybe_unused]] const T taken = std::move(object);
  return object;  // NOLINT(bugprone-use-after-move)
}

LanguageModel small_model() {
  return LanguageModel::random({.layers = 1, .heads = 1, .width = 8, .context = 8, .vocabulary = 3},
                               1, device());
}

TEST(Version, IsTheProjects) {
  EXPECT_STREQ(WEFT_VERSION, PROJECT_VERSION);
  EXPECT_EQ(concat(WEFT_VERSION_MAJOR, '.', WEFT_VERSION_MINOR, '.', WEFT_VERSION_PATCH),
            PROJECT_VERSION);
}

TEST(MovedFrom, SharedHandlesStayUsable) {
  Device cpu = device();
  EXPECT_EQ(moved_from(cpu), device());

  Tokenizer tokenizer = Tokenizer::characters("abc");
  EXPECT_EQ(moved_from(tokenizer).size(), 3);
  ChatTemplate chat(tokenizer, "abc");
  EXPECT_EQ(moved_from(chat).tokenizer().size(), 3);

  LanguageModel model = small_model();
  EXPECT_EQ(moved_from(model).config().width, 8);
  nn::Parameters parameters = model.parameters();
  EXPECT_EQ(moved_from(parameters).trainable_count(), model.config().parameter_count());

  optim::Optimizer optimizer(parameters.trainable());
  EXPECT_FALSE(moved_from(optimizer).variables().empty());
}

TEST(MovedFrom, OtherObjectsRefuseUse) {
  Generator generator(small_model());
  EXPECT_REFUSED(moved_from(generator).next(), "moved from");
  EXPECT_REFUSED(generator.cancel(), "moved from");

  const nn::Parameters parameters(nn::random_parameters(1, device()));
  nn::Linear layer(parameters, 2, 2);
  const Tensor x = ones({1, 2}, DType::F32, device());
  optim::TrainingStep step(parameters.trainable(), [&](const Tensors&) { return sum(layer(x)); });
  optim::PendingStep pending = moved_from(step)({{}}, 0.1);
  EXPECT_REFUSED(moved_from(pending).report(), "moved from");
  EXPECT_REFUSED(moved_from(layer)(x), "missing");
}

TEST(DefaultObjects, RefuseUse) {
  EXPECT_REFUSED(Tensor().shape(), "missing");
  EXPECT_REFUSED(Variable().value(), "missing");
  EXPECT_REFUSED(Compiled()(), "no function");
  EXPECT_REFUSED(QuantizedMatrix().rows(), "missing");
  EXPECT_REFUSED(nn::Parameter().value(), "missing");
  EXPECT_REFUSED(ModelConfig().validate(), "must be from 1");
  EXPECT_EQ(ModelConfig().head_width(), 0);
}

}  // namespace
}  // namespace weft::test
