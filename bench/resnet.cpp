// resnet_bench DEVICE train|infer BATCH f32|mixed WEIGHTS [--profile]
//
// Times ResNet-18 on images of 224², and prints the time and the first result for bench/resnet.py
// to check. WEIGHTS is PyTorch's state dict, with the tensors "images" and "labels" in
// WEIGHTS.batch.

#include <iostream>
#include <string>

#include "../examples/resnet18.h"
#include "formats/json.h"
#include "measure.h"
#include "profile.h"

namespace weft {
namespace {

void run(const std::vector<std::string>& arguments) {
  const Device device = Device::open(arguments.at(0));
  const Precision precision = arguments.at(3) == "mixed" ? Precision::Mixed : Precision::F32;
  const nn::Parameters parameters(nn::random_parameters(0, device));
  const resnet::ResNet18 model(parameters);
  parameters.load(arguments.at(4));
  const NamedTensors saved = load_safetensors(arguments[4] + ".batch", device);
  const std::int64_t size = std::stoll(arguments.at(2));
  const Tensors batch{slice(saved.at("images"), 0, 0, size), slice(saved.at("labels"), 0, 0, size)};
  evaluate(batch);

  std::vector<float> first;
  std::function<void()> work;
  if (arguments.at(1) == "train") {
    const auto loss = [&](const Tensors& x) {
      return cross_entropy_loss(model(x[0], nn::Mode::Training), x[1]);
    };
    const optim::TrainingStep step(parameters.trainable(), loss,
                                   {.optimizer = optim::Sgd{.momentum = 0.9},
                                    .precision = precision,
                                    .loss_scale = {.initial = 1024}});
    constexpr double kRate = 0.01;
    for (int i = 0; i < 3; ++i) first.push_back(step({batch}, kRate).report().loss);
    work = [=] { step({batch}, kRate); };
  } else {
    const Compiled forward = compile([&](const Tensors& x) {
      const PrecisionScope scope(precision);
      return Tensors{model(x[0], nn::Mode::Inference)};
    });
    first = forward({batch[0]})[0].to_vector<float>();
    // A user of one image waits for its logits.
    work = [=] { std::ignore = forward({batch[0]})[0].to_vector<float>(); };
  }

  const cli::Cost cost = cli::measure(device, work, {});
  std::cout << Json::object({{"seconds", cost.seconds},
                             {"dispatches", cost.dispatches},
                             {"first", Json::array(first)}})
                   .dump()
            << '\n';
  if (arguments.back() != "--profile") return;
  device.start_profile();
  work();
  std::cerr << cli::profile_table(device.stop_profile());
}

}  // namespace
}  // namespace weft

int main(int count, char** arguments) {
  try {
    weft::run({arguments + 1, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
