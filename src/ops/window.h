#pragma once

#include <weft/tensor.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

namespace weft::ops {

/// Windows that slide along one axis. Tap t of window i lies at i · stride + t · dilation - before,
/// and what lies outside the axis is padding.
struct Window {
  std::int64_t size = 1;  ///< In taps.
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;  ///< If it is negative, the first window skips the start of the axis.
  std::int64_t count = 1;   ///< Of the windows.

  /// The positions from a window's first tap to its last.
  [[nodiscard]] std::int64_t span() const { return ((size - 1) * dilation) + 1; }
  /// The same for all windows together.
  [[nodiscard]] std::int64_t reach() const { return ((count - 1) * stride) + span(); }
  /// That, or more: a slice with a step is a view only if the axis has room for whole steps.
  [[nodiscard]] std::int64_t room() const {
    return count > 1 ? std::max(reach(), count * stride) : reach();
  }
  [[nodiscard]] std::string describe() const;
};

/// Sets the `count` of windows that fit an axis of `extent`, with their padding at both ends.
/// Throws if none does.
[[nodiscard]] Window fitted(Window window, std::int64_t extent, std::string_view op);

/// For each tap, what it sees in every window along `axis`. All are views of one padded copy.
[[nodiscard]] Tensors taps_of(const Tensor& x, int axis, const Window& window, double padding = 0);

/// The way back from windows to the `extent` positions that they cover, as a gradient goes.
///
/// With a stride s, the positions make rows of s *phases*. Each phase meets only every s-th tap, of
/// windows that lie side by side. So the way back is one more set of windows, with a stride of 1,
/// that slide over the first ones and give a row each.
struct Phases {
  Phases(const Window& window, std::int64_t extent);

  /// Tap u of these meets, in phase r, what lies (size - 1 - u) · count + r - shift positions into
  /// a first window. With one phase, it simply meets tap size - 1 - u.
  Window rows;
  std::int64_t count;  ///< Of the phases.
  std::int64_t shift = 0;
  std::int64_t extent;
  std::int64_t first = 0;  ///< The phase of the axis's first position.

  /// `x` with its rows on `axis` and its phases on the next, as the positions on one axis.
  [[nodiscard]] Tensor merge(const Tensor& x, int axis) const;
};

}  // namespace weft::ops
