#include <weft/ops.h>
#include <weft/optim.h>

#include <set>
#include <string>

#include "support/devices.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

constexpr int kLayers = 4;
constexpr std::int64_t kWidth = 256;

/// Layers that each fill a bucket.
struct Network {
  Network(const Device& device, optim::AllReduce all_reduce)
      : parameters(first_values(device)),
        step(parameters, [this](const Tensors& batch) { return loss(batch[0]); },
             {.optimizer = optim::Sgd{}, .all_reduce = std::move(all_reduce)}) {}

  static std::vector<Variable> first_values(const Device& device) {
    std::vector<Variable> variables;
    for (int i = 0; i < kLayers; ++i) {
      variables.emplace_back(random_tensor({kWidth, kWidth}, i, device, -0.1F, 0.1F));
      variables.emplace_back(random_tensor({kWidth}, i, device));
    }
    return variables;
  }

  [[nodiscard]] Tensor loss(Tensor x) const {
    for (std::size_t i = 0; i < parameters.size(); i += 2) {
      x = tanh(linear(x, parameters[i].value(), parameters[i + 1].value()));
    }
    return mean(square(x));
  }

  std::vector<Variable> parameters;
  optim::TrainingStep step;
};

/// A sum with one other process that has the same data.
void add_twin(std::span<float> values) {
  for (float& value : values) value *= 2;
}

using Exchange = DeviceTest;

TEST_P(Exchange, GivesTheUpdateOfTheWholeBatch) {
  const Network alone(test::device(), {});
  const Network shared(device(), add_twin);
  const auto batch = [](int seed, const Device& on) {
    return Tensors{random_tensor({2, kWidth}, seed, on)};
  };
  for (const int micro_batches : {1, 2, 1}) {
    std::vector<Tensors> own;
    std::vector<Tensors> all;
    for (int i = 0; i < micro_batches; ++i) {
      own.push_back(batch(i, device()));
      all.insert(all.end(), 2, batch(i, test::device()));
    }
    const optim::StepReport expected = alone.step(all, 1).report();
    const optim::StepReport report = shared.step(own, 1).report();
    EXPECT_NEAR(report.loss, expected.loss, 1e-5);
    EXPECT_NEAR(report.gradient_norm, expected.gradient_norm, 1e-5);
  }
  for (std::size_t i = 0; i < alone.parameters.size(); ++i) {
    EXPECT_TRUE(all_close(shared.parameters[i].value(), alone.parameters[i].value(), 1e-5));
  }
}

/// The CPU and one GPU, if the build has any.
std::set<std::string> cpu_and_a_gpu() { return {"cpu", all_devices().back()}; }

INSTANTIATE_TEST_SUITE_P(, Exchange, testing::ValuesIn(cpu_and_a_gpu()), device_name);

TEST(Buckets, LeaveOneByOneWhileTheBackwardPassRuns) {
  const SpyDevice spy;
  std::vector<std::size_t> sizes;
  const Network network(spy.device(),
                        [&](std::span<float> bucket) { sizes.push_back(bucket.size()); });
  const Tensors batch{random_tensor({2, kWidth}, 0, spy.device())};
  std::ignore = network.step({batch}, 1).report();
  constexpr std::size_t kMatrix = kWidth * kWidth;
  EXPECT_EQ(sizes,
            (std::vector<std::size_t>{kMatrix, kMatrix, kMatrix, kLayers * kWidth, kMatrix, 1}));

  // Each bucket ends a submission of its own, and the update is one more. None creates an object.
  const DeviceStats before = spy.device().stats();
  std::ignore = network.step({batch}, 1).report();
  EXPECT_GT(spy.device().stats().submissions - before.submissions, kLayers + 1);
  EXPECT_EQ(spy.device().stats().objects, before.objects);
}

}  // namespace
}  // namespace weft::test
