// Classifies images with the weights of timm/resnet18.a1_in1k, as its model.safetensors has them.
//
//     example_resnet DEVICE model.safetensors IMAGES.npy [LOGITS.npy]
//
// The images are [N, 3, H, W], in RGB from 0 to 1. It prints each one's likeliest ImageNet classes.

#include <iostream>

#include "resnet18.h"

using namespace weft;

int main(int argc, char** argv) try {
  if (argc < 4) {
    std::cerr << "Usage: example_resnet DEVICE model.safetensors IMAGES.npy [LOGITS.npy]\n";
    return 2;
  }
  const Device device = Device::open(argv[1]);
  const nn::Parameters parameters(nn::random_parameters(0, device));
  const resnet::ResNet18 model(parameters);
  parameters.load(argv[2]);

  const Tensor images = cast(load_npy(argv[3], device), DType::F32);
  const Tensor mean = tensor({0.485F, 0.456F, 0.406F}, {3, 1, 1}, device);
  const Tensor deviation = tensor({0.229F, 0.224F, 0.225F}, {3, 1, 1}, device);
  const Tensor logits = model((images - mean) / deviation, nn::Mode::Inference);
  evaluate({logits});
  if (argc > 4) save_npy(argv[4], logits);

  const Sorted best = top_k(softmax(logits), 3);
  for (int i = 0; i < images.size(0); ++i) {
    std::cout << "image " << i << ": classes " << best.indices[i] << " with " << best.values[i]
              << '\n';
  }
  return 0;
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
