// What someone who knows PyTorch would write. It must do what they mean, throw, or not compile.

#include <weft/weft.h>

#include <cmath>
#include <type_traits>

#include "support/devices.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

template <class T>
concept Branches = requires(T x) { x ? 1 : 0; };
template <class Weight>
concept TakenByLinear = requires(Tensor x, Weight w) { linear(x, w); };
template <class Weight>
concept TakenByProject = requires(Tensor x, Weight w) { project(x, w); };
template <class Axis>
concept TakenAsAxis = requires(Tensor x, Axis axis) { max(x, axis); };
template <class T>
concept AssignsToAnIndex = requires(T x) { x[0] = x; };

static_assert(!Branches<Tensor> && !Branches<decltype(equal(Tensor(), 1))>);
static_assert(!Branches<decltype(!is_finite(Tensor()))> && !Branches<decltype(any(Tensor()))>);
static_assert(Branches<decltype(allclose(Tensor(), Tensor()))>);
static_assert(std::is_same_v<decltype(!Variable()), bool>);
static_assert(TakenByLinear<Tensor> && !TakenByLinear<QuantizedMatrix>);
static_assert(TakenByProject<Tensor> && TakenByProject<QuantizedMatrix>);
static_assert(TakenAsAxis<int> && TakenAsAxis<std::int64_t> && !TakenAsAxis<bool> &&
              !TakenAsAxis<double>);
static_assert(!AssignsToAnIndex<Tensor>);

Tensor matrix() { return tensor({1, 2, 3, 4}, {2, 2}, device()); }

TEST(Traps, AQuantisedSquareWeightMeansWhatItsFloatsDo) {
  const Tensor w = random_tensor({32, 32}, 1, device());
  const Tensor x = random_tensor({3, 32}, 2, device());
  EXPECT_TRUE(all_close(project(x, quantize(w, BlockType::Q8_0)), project(x, w), 0.05));
}

TEST(Traps, AGradientRefusesAVariableThatWasOnlyReadEarlier) {
  const Variable w(matrix());
  const Variable b(matrix());
  for (const bool is_packed : {false, true}) {
    const Tensor early = w.value();
    const std::vector<Variable> both =
        is_packed ? std::vector{Variable::pack({w, b})} : std::vector{w, b};
    const Tensor derived = early * 2;
    EXPECT_REFUSED(grad([&] { return sum(early + b); }, both), "read before", "stop_gradient");
    EXPECT_REFUSED(grad([&] { return sum(derived + b); }, both), "read before");
    EXPECT_TRUE(
        all_close(grad([&] { return sum(stop_gradient(early) * b); }, {w, b})[1], matrix(), 0));
    // Beside a fresh value, an earlier one is a target.
    EXPECT_TRUE(all_close(grad([&] { return sum(derived * w); }, {w})[0], matrix() * 2, 0));
  }
}

TEST(Traps, AGradientRefusesALossThatWasComputedEarlier) {
  const Variable w(matrix());
  const Tensor loss = sum(square(w));
  EXPECT_EQ(loss.item<float>(), 30);
  EXPECT_REFUSED(grad([&] { return Tensor(loss); }, {w}), "reads none of the Variables");

  const Tensor early = w;
  const optim::TrainingStep step({w}, [&](const Tensors&) { return sum(square(early)); });
  EXPECT_REFUSED(step({{}}, 0.1), "read before");
}

TEST(Traps, AnIdBeyondAnEmbeddingIsRefusedOrGivesNan) {
  const nn::Embedding embedding(nn::Parameters([](const nn::ParameterSpec&) { return matrix(); }),
                                2, 2);
  const Tensor ids = tensor(std::vector{1, -1, 2}, {3}, device());
  EXPECT_REFUSED(embedding(ids), "id 2", "2 rows");
  const Compiled look_up = compile([&](const Tensors& x) { return Tensors{embedding(x[0])}; });
  EXPECT_TRUE(all_close(look_up({ids})[0], {3, 4, 0, 0, NAN, NAN}, 0));
}

TEST(Traps, SoDoesOneBeyondATensor) {
  const Tensor ids = tensor(std::vector{-1, -3, 2}, {3}, device());
  EXPECT_REFUSED(matrix()[ids], "id -3", "2 rows");
  EXPECT_TRUE(all_close(matrix()[minimum(ids, 5)], {3, 4, NAN, NAN, NAN, NAN}, 0));
}

TEST(Traps, SoDoesOneBeyondAVocabulary) {
  const auto model = LanguageModel::random(
      {.layers = 1, .heads = 1, .width = 8, .context = 4, .vocabulary = 5}, 1, device());
  const Tensor ids = tensor(std::vector{1, 5}, {1, 2}, device());
  EXPECT_REFUSED(model.logits(ids), "id 5", "vocabulary");
  const Compiled loss =
      compile([&](const Tensors& x) { return Tensors{model.loss(x[0], zeros_like(x[0]))}; });
  EXPECT_TRUE(std::isnan(loss({ids})[0].item<float>()));
  EXPECT_TRUE(std::isfinite(loss({ids - 1})[0].item<float>()));
}

TEST(Traps, AnEmptyListOfAxesMustSayWhatItMeans) {
  const std::vector<int> none;
  EXPECT_REFUSED(sum(matrix(), none), "Axes::exactly");
  EXPECT_TRUE(all_close(sum(matrix(), Axes::exactly(none)), matrix(), 0));
  EXPECT_TRUE(all_close(sum(matrix(), {}, true), full({1, 1}, 10, device()), 0));
  EXPECT_TRUE(all_close(sum(matrix(), std::vector{0}), {4, 6}, 0));
}

TEST(Traps, ASliceIsClippedAsInPython) {
  const Tensor x = arange(5, device());
  EXPECT_TRUE(all_close(slice(x, 0, 3, 99), {3, 4}, 0));
  EXPECT_TRUE(all_close(slice(x, 0, 99, -99, -2), {4, 2, 0}, 0));
  EXPECT_EQ(slice(x, 0, 1, 3, -1).count(), 0);
  EXPECT_EQ(slice(x, 0, -99, {}, -1).count(), 0);
}

TEST(Traps, TwoOpensOfOneDeviceMeet) {
  for (const DeviceInfo& info : Device::list()) {
    const Tensor a = ones({2}, Device::open(info.driver));
    const Tensor b = ones({2}, Device::open(Device::open(info.driver).info().id));
    EXPECT_TRUE(all_close(a + b, {2, 2}, 0)) << info.id;
  }
  EXPECT_REFUSED(ones({2}, Device::open("cpu")) + ones({2}, Device::open("cpu", {.threads = 1})),
                 "different options");
}

TEST(Hands, WriteTheShortForms) {
  const Variable w(eye(2, device()));
  EXPECT_TRUE(all_close(sum(matmul(matrix(), w), 1), {3, 7}, 0));
  EXPECT_TRUE(all_close((matrix() - 2 * w + zeros({2, 2}, device()))[0], {-1, 2}, 0));
  EXPECT_TRUE(all_close(!is_finite(1 / (matrix() - 1)), {1, 0, 0, 0}, 0));
}

}  // namespace
}  // namespace weft::test
