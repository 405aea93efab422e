// A small convolutional network tells discs, rings, squares and crosses apart in noisy images.

#include <weft/weft.h>

#include <iostream>

using namespace weft;

constexpr int kSide = 16;
constexpr int kShapes = 4;

/// Images [count, 1, side, side], and the shape [count] that each shows somewhere.
Tensors drawings(std::int64_t count, const Tensor& key) {
  const Tensor shape = randint(0, kShapes, {count, 1, 1, 1}, fold_key(key, 0));
  const Tensor center = 5 + (kSide - 11) * uniform({2, count, 1, 1, 1}, fold_key(key, 1));
  const Tensor line = arange(kSide, key.device());
  const Tensor x = abs(line - center[0]);
  const Tensor y = abs(unsqueeze(line, 1) - center[1]);
  const Tensor radius = sqrt(x * x + y * y);
  const Tensor box = maximum(x, y) < 4;
  const Tensor ink = (shape == 0 && radius < 3) || (shape == 1 && abs(radius - 3.5) < 0.8) ||
                     (shape == 2 && box) || (shape == 3 && box && minimum(x, y) < 1);
  return {ink + 0.3 * normal(ink.shape(), fold_key(key, 2)), flatten(shape)};
}

class Network {
 public:
  explicit Network(const nn::Parameters& parameters)
      : first_(parameters.scope("first"), 1, 8, 3, {.padding = 1, .bias = false}),
        first_norm_(parameters.scope("first_norm"), 8),
        second_(parameters.scope("second"), 8, 16, 3, {.padding = 1, .bias = false}),
        second_norm_(parameters.scope("second_norm"), 16),
        output_(parameters.scope("output"), 16, kShapes) {}

  Tensor operator()(const Tensor& images, nn::Mode mode) const {
    const Tensor edges = max_pool2d(relu(first_norm_(first_(images), mode)), 2);
    const Tensor parts = relu(second_norm_(second_(edges), mode));
    return output_(flatten(adaptive_avg_pool2d(parts, 1), 1));
  }

 private:
  nn::Conv2d first_;
  nn::BatchNorm first_norm_;
  nn::Conv2d second_;
  nn::BatchNorm second_norm_;
  nn::Linear output_;
};

int main(int argc, char** argv) {
  const Device device = Device::open(argc > 1 ? argv[1] : "auto");
  const nn::Parameters parameters(nn::random_parameters(1, device));
  const Network model(parameters);

  const auto loss = [&](const Tensors& key) {
    const Tensors batch = drawings(32, key[0]);
    return cross_entropy_loss(model(batch[0], nn::Mode::Training), batch[1]);
  };
  const optim::TrainingStep step(parameters.trainable(), loss, {.optimizer = optim::Adam{}});
  const optim::Schedule schedule{.rate = 0.03, .warmup = 10, .steps = 150};
  for (int i = 1; i <= schedule.steps; ++i) {
    const auto pending = step({{random_key(i, device)}}, schedule.at(i));
    if (i % 50 == 0) std::cout << "step " << i << ": loss " << pending.report().loss << '\n';
  }

  const Tensors unseen = drawings(500, random_key(0, device));
  const auto accuracy =
      mean(argmax(model(unseen[0], nn::Mode::Inference), 1) == unseen[1]).item<float>();
  std::cout << "accuracy on new images: " << accuracy << '\n';
  return accuracy > 0.97 ? 0 : 1;
}
