#pragma once

// The layers of convolutional networks. Their parameters have PyTorch's names and shapes.

#include <weft/convolution.h>
#include <weft/nn.h>

#include <cstdint>
#include <optional>

namespace weft::nn {

/// The settings of a convolution's layer. The first five are as in `ConvOptions`.
struct ConvLayerOptions {
  Extents stride = 1;
  Extents padding = 0;
  Extents dilation = 1;
  std::int64_t groups = 1;
  Extents output_padding = 0;
  bool bias = true;  ///< Whether it has one.
  /// The standard deviation of a fresh weight; by default the one that keeps the input's variance.
  std::optional<float> deviation{};
};

/// What the four layers below share. Each declares "weight", and "bias" [out] if asked for.
class WEFT_API Conv {
 public:
  /// x [N, in, ...] as [N, out, ...].
  [[nodiscard]] Tensor operator()(const Tensor& x) const;

 protected:
  enum class Direction : std::uint8_t { Forward, Transposed };
  Conv(const Parameters& parameters, std::int64_t in, std::int64_t out, const Shape& window,
       const ConvLayerOptions& options, Direction direction);

 private:
  Variable weight_;
  Variable bias_;
  ConvOptions options_;
  Direction direction_;
};

/// `conv1d` with a window of `size`.
struct Conv1d : Conv {
  Conv1d(const Parameters& parameters, std::int64_t in, std::int64_t out, std::int64_t size,
         const ConvLayerOptions& options = {})
      : Conv(parameters, in, out, {size}, options, Direction::Forward) {}
};

/// `conv2d`, likewise.
struct Conv2d : Conv {
  Conv2d(const Parameters& parameters, std::int64_t in, std::int64_t out, Extents size,
         const ConvLayerOptions& options = {})
      : Conv(parameters, in, out, {size.height, size.width}, options, Direction::Forward) {}
};

/// `conv_transpose1d`, likewise.
struct ConvTranspose1d : Conv {
  ConvTranspose1d(const Parameters& parameters, std::int64_t in, std::int64_t out,
                  std::int64_t size, const ConvLayerOptions& options = {})
      : Conv(parameters, in, out, {size}, options, Direction::Transposed) {}
};

/// `conv_transpose2d`, likewise.
struct ConvTranspose2d : Conv {
  ConvTranspose2d(const Parameters& parameters, std::int64_t in, std::int64_t out, Extents size,
                  const ConvLayerOptions& options = {})
      : Conv(parameters, in, out, {size.height, size.width}, options, Direction::Transposed) {}
};

/// What a layer is called for. It is an argument, so no model can be left in the wrong mode.
enum class Mode : std::uint8_t { Training, Inference };

/// The settings of `BatchNorm`.
struct BatchNormLayerOptions {
  float epsilon = 1e-5F;
  float momentum = 0.1F;  ///< The share of each batch in the running statistics.
};

/// `batch_norm` of [N, C], [N, C, L] or [N, C, H, W], with running statistics.
class WEFT_API BatchNorm {
 public:
  /// Declares "weight" and "bias" [channels], and the buffers "running_mean" and "running_var".
  BatchNorm(const Parameters& parameters, std::int64_t channels,
            const BatchNormLayerOptions& options = {});
  /// In training it takes the batch's statistics, and moves the running ones towards them if they
  /// are finite. In inference it takes the running ones.
  [[nodiscard]] Tensor operator()(const Tensor& x, Mode mode) const;

 private:
  Variable gain_;
  Variable bias_;
  Variable mean_;
  Variable variance_;
  BatchNormLayerOptions options_;
};

/// `group_norm` with a gain and a bias that are trained.
class WEFT_API GroupNorm {
 public:
  /// Declares "weight" and "bias" [channels], which are fresh as ones and zeros.
  GroupNorm(const Parameters& parameters, std::int64_t groups, std::int64_t channels,
            float epsilon = 1e-5F);
  /// Normalises x [N, channels, ...].
  [[nodiscard]] Tensor operator()(const Tensor& x) const;

 private:
  Variable gain_;
  Variable bias_;
  std::int64_t groups_;
  float epsilon_;
};

// Layers without parameters, for signals and for images. Each keeps the settings of its op.

/// `max_pool1d` or `max_pool2d`.
struct WEFT_API MaxPool {
  Extents size = 2;
  PoolOptions options{};
  [[nodiscard]] Tensor operator()(const Tensor& x) const;
};

/// `avg_pool1d` or `avg_pool2d`.
struct WEFT_API AvgPool {
  Extents size = 2;
  PoolOptions options{};
  [[nodiscard]] Tensor operator()(const Tensor& x) const;
};

/// `adaptive_max_pool1d` or `adaptive_max_pool2d`.
struct WEFT_API AdaptiveMaxPool {
  Extents extents = 1;
  [[nodiscard]] Tensor operator()(const Tensor& x) const;
};

/// `adaptive_avg_pool1d` or `adaptive_avg_pool2d`.
struct WEFT_API AdaptiveAvgPool {
  Extents extents = 1;
  [[nodiscard]] Tensor operator()(const Tensor& x) const;
};

/// `upsample`.
struct Upsample {
  Extents factors = 2;
  InterpolateOptions options{};
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return upsample(x, factors, options); }
};

}  // namespace weft::nn
