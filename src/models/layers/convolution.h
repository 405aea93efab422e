#pragma once

#include "models/layers/layer.h"

namespace weft::models {

/// `ops::short_convolution` with taps that are trained. Its state is a sequence's last few inputs.
class ShortConvolution {
 public:
  /// Declares "weight" [channels, 1, taps].
  ShortConvolution(const Site& site, std::int64_t channels, std::int64_t taps);
  Tensor operator()(const Tensor& x, const Flow& flow) const;

 private:
  Variable taps_;
  std::size_t state_ = 0;
};

/// out(C · convolution(B · x)), where one projection gives the gates B and C, and x.
struct GatedConvolutionSpec {
  std::int64_t taps = 0;
};

/// Its scope is "conv".
[[nodiscard]] Layer make_layer(const Site& block, const GatedConvolutionSpec& spec);

}  // namespace weft::models
