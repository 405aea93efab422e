// ResNet-18 (He et al., 2015), with the names that timm and torchvision give its parameters.
#pragma once

#include <weft/weft.h>

#include <optional>
#include <string>
#include <vector>

namespace resnet {

using namespace weft;

/// A convolution that keeps an image's size but for its stride, and then a batch norm.
class NormedConv {
 public:
  NormedConv(const nn::Parameters& parameters, const std::string& conv, const std::string& norm,
             int in, int out, int size, int stride)
      : conv_(parameters.scope(conv), in, out, size,
              {.stride = stride, .padding = size / 2, .bias = false}),
        norm_(parameters.scope(norm), out) {}

  Tensor operator()(const Tensor& x, nn::Mode mode) const { return norm_(conv_(x), mode); }

 private:
  nn::Conv2d conv_;
  nn::BatchNorm norm_;
};

/// A block that widens its input also halves the image.
class Block {
 public:
  Block(const nn::Parameters& parameters, int in, int out)
      : first_(parameters, "conv1", "bn1", in, out, 3, out / in),
        second_(parameters, "conv2", "bn2", out, out, 3, 1) {
    if (in != out) shortcut_.emplace(parameters.scope("downsample"), "0", "1", in, out, 1, 2);
  }

  Tensor operator()(const Tensor& x, nn::Mode mode) const {
    const Tensor kept = shortcut_ ? (*shortcut_)(x, mode) : x;
    return relu(second_(relu(first_(x, mode)), mode) + kept);
  }

 private:
  NormedConv first_;
  NormedConv second_;
  std::optional<NormedConv> shortcut_;
};

class ResNet18 {
 public:
  explicit ResNet18(const nn::Parameters& parameters)
      : stem_(parameters, "conv1", "bn1", 3, 64, 7, 2),
        classifier_(parameters.scope("fc"), 512, 1000) {
    int in = 64;
    for (int layer = 1; layer <= 4; ++layer) {
      const nn::Parameters own = parameters.scope("layer" + std::to_string(layer));
      const int out = 32 << layer;
      blocks_.emplace_back(own.scope("0"), in, out);
      blocks_.emplace_back(own.scope("1"), out, out);
      in = out;
    }
  }

  /// Images [N, 3, H, W] as logits [N, 1000].
  Tensor operator()(const Tensor& images, nn::Mode mode) const {
    Tensor x = max_pool2d(relu(stem_(images, mode)), 3, {.stride = 2, .padding = 1});
    for (const Block& block : blocks_) x = block(x, mode);
    return classifier_(flatten(adaptive_avg_pool2d(x, 1), 1));
  }

 private:
  NormedConv stem_;
  std::vector<Block> blocks_;
  nn::Linear classifier_;
};

}  // namespace resnet
