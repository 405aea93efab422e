// A multilayer perceptron tells the three arms of a spiral apart.

#include <weft/weft.h>

#include <iostream>
#include <numbers>

using namespace weft;

constexpr int kArms = 3;

/// Points [count, 2], and the arm [count] that each lies on.
Tensors spiral(std::int64_t count, const Tensor& key) {
  const Tensor arm = cast(uniform({count}, fold_key(key, 0)) * kArms, DType::I32);
  const Tensor radius = 0.2 + 1.8 * uniform({count}, fold_key(key, 1));
  const Tensor noise = 0.2 * normal({count}, fold_key(key, 2));
  const Tensor angle = cast(arm, DType::F32) * (2 * std::numbers::pi / kArms) + 3 * radius + noise;
  return {stack({radius * cos(angle), radius * sin(angle)}, 1), arm};
}

class Perceptron {
 public:
  Perceptron(const nn::Parameters& parameters, std::int64_t width)
      : first_(parameters.scope("first"), 2, width),
        second_(parameters.scope("second"), width, width),
        output_(parameters.scope("output"), width, kArms) {}

  Tensor operator()(const Tensor& x) const { return output_(relu(second_(relu(first_(x))))); }

 private:
  nn::Linear first_;
  nn::Linear second_;
  nn::Linear output_;
};

int main(int argc, char** argv) {
  const Device device = Device::open(argc > 1 ? argv[1] : "auto");
  const nn::Parameters parameters(nn::random_parameters(1, device));
  const Perceptron model(parameters, 32);

  const auto loss = [&](const Tensors& batch) {
    return cross_entropy_loss(model(batch[0]), batch[1]);
  };
  const optim::TrainingStep step(parameters.trainable(), loss, {.optimizer = optim::Adam{}});
  const optim::Schedule schedule{.rate = 0.02, .warmup = 10, .steps = 300};
  for (int i = 1; i <= schedule.steps; ++i) {
    const auto pending = step({spiral(128, random_key(i, device))}, schedule.at(i));
    if (i % 50 == 0) std::cout << "step " << i << ": loss " << pending.report().loss << '\n';
  }

  const Tensors unseen = spiral(1000, random_key(0, device));
  const auto accuracy = mean(argmax(model(unseen[0]), 1) == unseen[1]).item<float>();
  std::cout << "accuracy on new points: " << accuracy << '\n';
  return accuracy > 0.97 ? 0 : 1;
}
