#pragma once

// What the definitions of ops share. None of it depends on the ambient `PrecisionScope`, so
// gradients and composites may use all of it, except for `mixed_operand`.

#include <weft/ops.h>

#include <initializer_list>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "graph/node.h"

namespace weft::ops {

using graph::Type;
using Types = std::vector<Type>;

/// `axis` counted from the front. Throws if `x` has none such.
[[nodiscard]] int axis_of(const Tensor& x, int axis);
/// For each axis of `x`, whether it is among `axes`.
[[nodiscard]] std::vector<bool> chosen_axes(const Tensor& x, const Axes& axes);
/// The shape to which both broadcast.
[[nodiscard]] Shape broadcast_shape(const Shape& a, const Shape& b, std::string_view op);
/// `x` [..., C] as [R, C].
[[nodiscard]] Tensor as_rows(const Tensor& x);
/// `shape` with another last extent.
[[nodiscard]] Shape with_last(Shape shape, std::int64_t extent);
/// `shape` with another extent on one axis.
[[nodiscard]] Shape with_extent(Shape shape, int axis, std::int64_t extent);
/// 0, 1, … along one axis of `shape`, and the same along the others.
[[nodiscard]] Tensor indices(const Shape& shape, int axis, DType dtype, const Device& device);

/// ⌊x / divisor⌋ for i32 from 0 to 2²², and at least nearly that beyond.
[[nodiscard]] Tensor quotient(const Tensor& x, std::int64_t divisor);

/// The type in which a `dtype` is computed and summed.
[[nodiscard]] constexpr DType widened(DType dtype) { return is_half(dtype) ? DType::F32 : dtype; }
[[nodiscard]] Tensor widen(const Tensor& x);
/// `cast`, except that f32 becomes a half by `Scalar::Narrow`.
[[nodiscard]] Tensor convert(const Tensor& x, DType dtype);
/// `convert`, except that where `x` was widened from a `dtype`, it is that tensor. A product's
/// cotangent returns to the type of its operands this way.
[[nodiscard]] Tensor narrow_again(const Tensor& x, DType dtype);
/// `x` as an operand of a product, in this thread's precision.
[[nodiscard]] Tensor mixed_operand(const Tensor& x);
/// The tensors as f64 if one of them is, else as they are. Missing ones are left out.
[[nodiscard]] Tensors in_one_family(const Tensors& tensors);

/// Whether all are halves or f32, or all are f64.
[[nodiscard]] bool is_one_family(std::initializer_list<DType> dtypes);
/// Throws unless `fit`, with what the op takes and what it got.
void require_inputs(bool fit, std::string_view op, std::string_view takes, const Types& inputs);
/// Whether a gradient reaches the first output alone. The others serve the backward pass, so only a
/// second derivative reaches them.
[[nodiscard]] bool is_first_order(const Tensors& cotangents);

/// `weft::hash` of u32 tensors.
[[nodiscard]] Tensor hash_of(const Tensor& key, const Tensor& counter);
/// Dropout of `x` by the u32 hashes `bits`.
[[nodiscard]] Tensor drop_by(const Tensor& x, float rate, const Tensor& bits);
void require_dropout_rate(float rate);
/// The sums of a product of `a` and `b` plus an optional bias, as a half if both are that half.
[[nodiscard]] Tensor finish_product(const Tensor& sums, const Tensor& bias, const Tensor& a,
                                    const Tensor& b);
/// The cotangent of such sums, likewise as a half if both operands are that half.
[[nodiscard]] Tensor like_operands(const Tensor& cotangent, const Tensor& a, const Tensor& b);
/// The op `Matmul`: no broadcasting, and a result in f32 or f64.
[[nodiscard]] Tensor product(const Tensor& a, const Tensor& b);

}  // namespace weft::ops
