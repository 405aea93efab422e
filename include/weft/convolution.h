#pragma once

// Ops on signals [N, C, L] and images [N, C, H, W], which have a batch, channels and positions.
// Their layouts, defaults and results are PyTorch's.

#include <weft/tensor.h>

#include <cstdint>
#include <optional>

namespace weft {

/// A number for both axes of an image, as in `3`, or one for each, as in `{3, 1}`. A signal takes
/// the first form.
struct Extents {
  Extents(std::int64_t both) : height(both), width(both) {}  // NOLINT(google-explicit-constructor)
  Extents(std::int64_t height, std::int64_t width) : height(height), width(width) {}

  std::int64_t height;
  std::int64_t width;
};

/// The settings of a convolution.
struct ConvOptions {
  Extents stride = 1;    ///< The distance between two windows.
  Extents padding = 0;   ///< Zeros at both ends of an axis.
  Extents dilation = 1;  ///< The distance between two taps of a window.
  /// The channels make this many groups, and each group of the result sees one of the input.
  std::int64_t groups = 1;
  /// For a transposed convolution: more positions at the end, fewer than the stride or the
  /// dilation.
  Extents output_padding = 0;
};

// Convolutions of floats. Like a product, they sum in f32, and give a half in mixed precision. A
// bias is [out], and may be no tensor.

/// x [N, in, L] by a weight [out, in / groups, size].
[[nodiscard]] WEFT_API Tensor conv1d(const Tensor& x, const Tensor& weight,
                                     const ConvOptions& options = {});
[[nodiscard]] WEFT_API Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                     const ConvOptions& options = {});
/// x [N, in, H, W] by a weight [out, in / groups, height, width].
[[nodiscard]] WEFT_API Tensor conv2d(const Tensor& x, const Tensor& weight,
                                     const ConvOptions& options = {});
[[nodiscard]] WEFT_API Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                     const ConvOptions& options = {});
/// The gradient of `conv1d` for its input, which a stride makes longer. The weight is
/// [in, out / groups, size].
[[nodiscard]] WEFT_API Tensor conv_transpose1d(const Tensor& x, const Tensor& weight,
                                               const ConvOptions& options = {});
[[nodiscard]] WEFT_API Tensor conv_transpose1d(const Tensor& x, const Tensor& weight,
                                               const Tensor& bias, const ConvOptions& options = {});
/// The same for `conv2d`. The weight is [in, out / groups, height, width].
[[nodiscard]] WEFT_API Tensor conv_transpose2d(const Tensor& x, const Tensor& weight,
                                               const ConvOptions& options = {});
[[nodiscard]] WEFT_API Tensor conv_transpose2d(const Tensor& x, const Tensor& weight,
                                               const Tensor& bias, const ConvOptions& options = {});

/// The settings of pooling.
struct PoolOptions {
  std::optional<Extents> stride{};  ///< By default the window's size.
  Extents padding = 0;              ///< At both ends, and at most half the window's size.
  Extents dilation = 1;             ///< For a maximum only.
  bool ceil_mode = false;           ///< Keeps a last window that lies partly beyond the padding.
  bool counts_padding = true;       ///< For a mean only: whether padding counts as zeros in it.
};

// Pooling of floats, each channel by itself. The result has the type of `x`.

/// The largest element of each window of `size`. The first such element gets the gradient.
[[nodiscard]] WEFT_API Tensor max_pool1d(const Tensor& x, std::int64_t size,
                                         const PoolOptions& options = {});
[[nodiscard]] WEFT_API Tensor max_pool2d(const Tensor& x, Extents size,
                                         const PoolOptions& options = {});
/// The mean of each window.
[[nodiscard]] WEFT_API Tensor avg_pool1d(const Tensor& x, std::int64_t size,
                                         const PoolOptions& options = {});
[[nodiscard]] WEFT_API Tensor avg_pool2d(const Tensor& x, Extents size,
                                         const PoolOptions& options = {});
/// The same over windows that cover the input evenly, and give a result with `extents`.
[[nodiscard]] WEFT_API Tensor adaptive_max_pool1d(const Tensor& x, std::int64_t extent);
[[nodiscard]] WEFT_API Tensor adaptive_max_pool2d(const Tensor& x, Extents extents);
[[nodiscard]] WEFT_API Tensor adaptive_avg_pool1d(const Tensor& x, std::int64_t extent);
[[nodiscard]] WEFT_API Tensor adaptive_avg_pool2d(const Tensor& x, Extents extents);

/// How a value between two positions is found.
enum class Interpolation : std::uint8_t {
  Nearest,  ///< That of the position before it.
  Linear,   ///< Along each axis, which PyTorch calls bilinear for an image.
};

/// The settings of `interpolate` and `upsample`.
struct InterpolateOptions {
  Interpolation mode = Interpolation::Nearest;
  /// For `Linear`: whether the first and the last position keep their values exactly.
  bool align_corners = false;
};

/// A signal or an image of floats, resized to `extents`.
[[nodiscard]] WEFT_API Tensor interpolate(const Tensor& x, Extents extents,
                                          const InterpolateOptions& options = {});
/// The same, enlarged by whole `factors`.
[[nodiscard]] WEFT_API Tensor upsample(const Tensor& x, Extents factors,
                                       const InterpolateOptions& options = {});

// Norms of floats [N, C, ...], with a gain [C] and a bias [C] that may each be no tensor. They are
// computed in f32, and the result has the type of `x`.

/// The settings of `batch_norm`.
struct BatchNormOptions {
  Tensor mean{};      ///< [C]. It is given together with the variance, or not at all.
  Tensor variance{};  ///< [C].
  float epsilon = 1e-5F;
};

/// Normalises each channel by the given mean and variance, or else by those of the whole batch.
[[nodiscard]] WEFT_API Tensor batch_norm(const Tensor& x, const Tensor& gain, const Tensor& bias,
                                         const BatchNormOptions& options = {});
/// Normalises each of `groups` runs of channels, for each example by itself.
[[nodiscard]] WEFT_API Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& gain,
                                         const Tensor& bias, float epsilon = 1e-5F);

}  // namespace weft
