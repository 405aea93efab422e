#pragma once

#include <weft/tensor.h>

#include <string_view>

// An op that works along one axis sees a tensor as lines: [outer, length, inner].

namespace weft::ops {

[[nodiscard]] Tensor as_lines(const Tensor& x, int axis);
/// `lines` under the shape of `like`, but with their own length along `axis`.
[[nodiscard]] Tensor from_lines(const Tensor& lines, const Tensor& like, int axis);

/// Integers of any type as i32, such that what lies outside [-extent, extent) still does.
[[nodiscard]] Tensor as_ids(const Tensor& integers, std::int64_t extent, std::string_view op);

}  // namespace weft::ops
