// Predictive coding (Whittington and Bogacz, 2017) trains a network with no backward pass across
// its layers. Each layer predicts the activity of the next, and the energy sums the squared errors.
// The activities first settle to a low energy; then each layer learns from its own error alone.

#include <weft/weft.h>

#include <iostream>

using namespace weft;

constexpr int kWidth = 32;

/// Points [count, 2], and [count, 1] the product of their coordinates, which no line can fit.
Tensors examples(std::int64_t count, const Tensor& key) {
  const Tensor points = 2 * uniform({count, 2}, key) - 1;
  return {points, slice(points, 1, 0, 1) * slice(points, 1, 1, 2)};
}

int main(int argc, char** argv) {
  const Device device = Device::open(argc > 1 ? argv[1] : "auto");
  const nn::Parameters parameters(nn::random_parameters(1, device));
  const std::vector<nn::Linear> layers{{parameters.scope("0"), 2, kWidth},
                                       {parameters.scope("1"), kWidth, kWidth},
                                       {parameters.scope("2"), kWidth, 1}};
  const auto predict = [&](std::size_t layer, const Tensor& activity) {
    return layers[layer](layer == 0 ? activity : tanh(activity));
  };

  /// The activities, from the input to the output, at which no layer has an error.
  const auto forward = [&](const Tensor& input) {
    Tensors activities{input};
    for (std::size_t i = 0; i < layers.size(); ++i) activities.push_back(predict(i, activities[i]));
    return activities;
  };
  const auto energy = [&](const Tensors& activities) {
    Tensor total = zeros({}, DType::F32, device);
    for (std::size_t i = 0; i < layers.size(); ++i) {
      total += sum(square(activities[i + 1] - predict(i, activities[i]))) / 2;
    }
    return total;
  };

  const optim::TrainingStep step(parameters.trainable(), [&](const Tensors& batch) {
    // The input and the answer are held, while the activities between them move downhill.
    Tensors activities = forward(batch[0]);
    activities.back() = batch[1];
    for (int round = 0; round < 5; ++round) {
      const Tensors slopes = grad(energy, activities);
      for (std::size_t i = 1; i < layers.size(); ++i) activities[i] -= 0.1 * slopes[i];
    }
    // Without this, the weights' gradient would flow back through all that settling.
    for (Tensor& activity : activities) activity = stop_gradient(activity);
    return energy(activities) / batch[0].size(0);
  });
  const optim::Schedule schedule{.rate = 0.01, .warmup = 10, .steps = 500};
  for (int i = 1; i <= schedule.steps; ++i) {
    const auto pending = step({examples(64, random_key(i, device))}, schedule.at(i));
    if (i % 100 == 0) std::cout << "step " << i << ": energy " << pending.report().loss << '\n';
  }

  const Tensors unseen = examples(1000, random_key(0, device));
  const Tensor error = mse_loss(forward(unseen[0]).back(), unseen[1]);
  const auto unexplained = (error / variance(unseen[1])).item<float>();
  std::cout << "share of the variance that is not explained: " << unexplained << '\n';
  return unexplained < 0.05 ? 0 : 1;
}
