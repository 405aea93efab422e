// An autoencoder squeezes curves of 32 samples into two numbers. That can work, since each curve is
// a bump that has only a place and a width.

#include <weft/weft.h>

#include <iostream>

using namespace weft;

constexpr int kSamples = 32;

/// [count, kSamples], from 0 to 1.
Tensor bumps(std::int64_t count, const Tensor& key) {
  const Tensor place = 0.2 + 0.6 * uniform({count, 1}, fold_key(key, 0));
  const Tensor width = 0.08 + 0.12 * uniform({count, 1}, fold_key(key, 1));
  return exp(-square((linspace(0, 1, kSamples, DType::F32, key.device()) - place) / width));
}

class Network {
 public:
  Network(const nn::Parameters& parameters, std::int64_t in, std::int64_t out)
      : hidden_(parameters.scope("hidden"), in, 64), output_(parameters.scope("output"), 64, out) {}

  Tensor operator()(const Tensor& x) const { return output_(gelu(hidden_(x))); }

 private:
  nn::Linear hidden_;
  nn::Linear output_;
};

int main(int argc, char** argv) {
  const Device device = Device::open(argc > 1 ? argv[1] : "auto");
  const nn::Parameters parameters(nn::random_parameters(1, device));
  const Network encode(parameters.scope("encoder"), kSamples, 2);
  const Network decode(parameters.scope("decoder"), 2, kSamples);
  const auto error = [&](const Tensor& x) { return mse_loss(sigmoid(decode(encode(x))), x); };

  // A batch is only a key: the curves are drawn on the device, within the compiled step.
  const optim::TrainingStep step(parameters.trainable(),
                                 [&](const Tensors& batch) { return error(bumps(64, batch[0])); });
  const optim::Schedule schedule{.rate = 0.01, .warmup = 20, .steps = 3000};
  for (int i = 1; i <= schedule.steps; ++i) {
    const auto pending = step({{random_key(i, device)}}, schedule.at(i));
    if (i % 500 == 0) std::cout << "step " << i << ": loss " << pending.report().loss << '\n';
  }

  const Tensor unseen = bumps(1000, random_key(0, device));
  const auto lost = (error(unseen) / mean(variance(unseen, {0}))).item<float>();
  std::cout << "share of the variance that is lost: " << lost << '\n';
  return lost < 0.05 ? 0 : 1;
}
