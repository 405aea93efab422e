#pragma once

#include <weft/axes.h>
#include <weft/elementwise.h>
#include <weft/tensor.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace weft {

// Making tensors.

/// `value` throughout. It takes no memory, but is part of the kernels that read it.
[[nodiscard]] WEFT_API Tensor full(const Shape& shape, double value, DType dtype,
                                   const Device& device);
/// `full` of 0.
[[nodiscard]] WEFT_API Tensor zeros(const Shape& shape, DType dtype, const Device& device);
/// `full` of 1.
[[nodiscard]] WEFT_API Tensor ones(const Shape& shape, DType dtype, const Device& device);
/// One number, without axes. Unlike `full` it is data, so a new value compiles no new kernel.
[[nodiscard]] WEFT_API Tensor scalar(double value, DType dtype, const Device& device);
/// 0, 1, …, count - 1.
[[nodiscard]] WEFT_API Tensor arange(std::int64_t count, DType dtype, const Device& device);
/// start, start + step, and so on, short of `stop`.
[[nodiscard]] WEFT_API Tensor arange(double start, double stop, double step, DType dtype,
                                     const Device& device);
/// `count` evenly spaced floats, of which both ends are exact.
[[nodiscard]] WEFT_API Tensor linspace(double first, double last, std::int64_t count, DType dtype,
                                       const Device& device);
/// Ones on the diagonal, and zeros elsewhere.
[[nodiscard]] WEFT_API Tensor eye(std::int64_t size, DType dtype, const Device& device);
/// The same for a matrix that need not be square.
[[nodiscard]] WEFT_API Tensor eye(std::int64_t rows, std::int64_t columns, DType dtype,
                                  const Device& device);
/// These leave the type out. It is f32, but i32 for `arange`.
[[nodiscard]] WEFT_API Tensor full(const Shape& shape, double value, const Device& device);
[[nodiscard]] WEFT_API Tensor zeros(const Shape& shape, const Device& device);
[[nodiscard]] WEFT_API Tensor ones(const Shape& shape, const Device& device);
[[nodiscard]] WEFT_API Tensor arange(std::int64_t count, const Device& device);
[[nodiscard]] WEFT_API Tensor linspace(double first, double last, std::int64_t count,
                                       const Device& device);
[[nodiscard]] WEFT_API Tensor eye(std::int64_t size, const Device& device);
/// These take the shape, the type and the device from `x`.
[[nodiscard]] WEFT_API Tensor full_like(const Tensor& x, double value);
[[nodiscard]] WEFT_API Tensor zeros_like(const Tensor& x);
[[nodiscard]] WEFT_API Tensor ones_like(const Tensor& x);
/// Converts the elements. A float is rounded to the nearest, or to infinity beyond the range; it
/// becomes an integer by truncation. Integers wrap around, and a bool is whether `x` is not 0.
[[nodiscard]] WEFT_API Tensor cast(const Tensor& x, DType dtype);
/// A copy of the value on another device. No gradient flows through it.
[[nodiscard]] WEFT_API Tensor to_device(const Tensor& x, const Device& device);

// Random numbers. They are a pure function of a key, a u32 scalar, and of the element's index, so
// the same key draws the same bits on every device.

/// The key of a seed.
[[nodiscard]] WEFT_API Tensor random_key(std::uint64_t seed, const Device& device);
/// An independent key for each value of `counter`, an integer tensor that may have any shape.
[[nodiscard]] WEFT_API Tensor fold_key(const Tensor& key, const Tensor& counter);
/// The same for one number, which is part of the kernel.
[[nodiscard]] WEFT_API Tensor fold_key(const Tensor& key, std::uint32_t counter);
/// f32 values, uniform in the open interval (0, 1).
[[nodiscard]] WEFT_API Tensor uniform(const Shape& shape, const Tensor& key);
/// f32 values from the standard normal distribution.
[[nodiscard]] WEFT_API Tensor normal(const Shape& shape, const Tensor& key);
/// i32 values, uniform from `low` up to but without `high`.
[[nodiscard]] WEFT_API Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape,
                                      const Tensor& key);
/// An i32 class [...] for each row of `logits` [..., V], drawn with the probabilities of its
/// softmax. A class whose logit is -∞ is never drawn.
[[nodiscard]] WEFT_API Tensor categorical(const Tensor& logits, const Tensor& key);
/// Zeroes each element with probability `rate`, and scales the rest by 1 / (1 - rate).
[[nodiscard]] WEFT_API Tensor dropout(const Tensor& x, float rate, const Tensor& key);

// Views. They move no data unless a kernel needs it moved.

/// The same elements, in row-major order. One extent may be -1, and is then inferred.
[[nodiscard]] WEFT_API Tensor reshape(const Tensor& x, const Shape& shape);
/// Axis i of the result is `axes[i]` of `x`.
[[nodiscard]] WEFT_API Tensor permute(const Tensor& x, const std::vector<int>& axes);
/// Swaps two axes, by default the last two.
[[nodiscard]] WEFT_API Tensor transpose(const Tensor& x, int first = -2, int second = -1);
/// Repeats `x` along its axes of extent 1, and along new leading axes, as NumPy does.
[[nodiscard]] WEFT_API Tensor broadcast_to(const Tensor& x, const Shape& shape);
/// Drops `axis`, which must have extent 1.
[[nodiscard]] WEFT_API Tensor squeeze(const Tensor& x, int axis);
/// Drops all axes of extent 1.
[[nodiscard]] WEFT_API Tensor squeeze(const Tensor& x);
/// Inserts an axis of extent 1, which is `axis` of the result.
[[nodiscard]] WEFT_API Tensor unsqueeze(const Tensor& x, int axis);
/// Joins the axes from `first` to `last`, both included.
[[nodiscard]] WEFT_API Tensor flatten(const Tensor& x, int first = 0, int last = -1);
/// Python's x[begin:end:step] along one axis: a negative index counts from the end, and `{}` leaves
/// a bound out. Bounds beyond the axis are clipped, and bounds against the step take nothing.
[[nodiscard]] WEFT_API Tensor slice(const Tensor& x, int axis, std::optional<std::int64_t> begin,
                                    std::optional<std::int64_t> end, std::int64_t step = 1);
/// `x` after Python's x[begin:end:step] = update along one axis. The update broadcasts to the
/// slice, and takes the type of `x`.
[[nodiscard]] WEFT_API Tensor slice_update(const Tensor& x, const Operand& update, int axis,
                                           std::optional<std::int64_t> begin,
                                           std::optional<std::int64_t> end, std::int64_t step = 1);
/// The part at one index of an axis, which it then lacks.
[[nodiscard]] WEFT_API Tensor select(const Tensor& x, int axis, std::int64_t index);
/// Consecutive parts of the given sizes, which add up to the axis.
[[nodiscard]] WEFT_API Tensors split(const Tensor& x, int axis,
                                     const std::vector<std::int64_t>& sizes);
/// Joins tensors of one type along `axis`. Their other extents must agree.
[[nodiscard]] WEFT_API Tensor concatenate(const Tensors& parts, int axis = 0);
/// Joins tensors of one shape and type along a new axis.
[[nodiscard]] WEFT_API Tensor stack(const Tensors& parts, int axis = 0);
/// Lengthens one axis at both ends.
[[nodiscard]] WEFT_API Tensor pad(const Tensor& x, int axis, std::int64_t before,
                                  std::int64_t after, double value = 0);
/// Each element `count` times in a row along `axis`: 1, 2 gives 1, 1, 2, 2. This is NumPy's
/// `repeat` and PyTorch's `repeat_interleave`.
[[nodiscard]] WEFT_API Tensor repeat(const Tensor& x, std::int64_t count, int axis);
/// The whole of `x`, `counts` times along its last axes: 1, 2 gives 1, 2, 1, 2. Further counts add
/// axes in front. This is NumPy's `tile` and PyTorch's `repeat`.
[[nodiscard]] WEFT_API Tensor tile(const Tensor& x, const std::vector<std::int64_t>& counts);
/// The same value, through which no gradient flows.
[[nodiscard]] WEFT_API Tensor stop_gradient(const Tensor& x);

// Indexing. Indices are integers of any type, and a negative one counts from the end. Their values
// stay on the device, so none is refused: one beyond the axis reads zero, and writes nothing.

/// The same elements, with these axes reversed.
[[nodiscard]] WEFT_API Tensor flip(const Tensor& x, const Axes& axes);
/// The parts of `x` at `indices`, whose axes take the place of `axis`.
[[nodiscard]] WEFT_API Tensor take(const Tensor& x, int axis, const Tensor& indices);
/// For axis 1, y[i, j] = x[i, indices[i, j]]. Both have one rank, and their other axes broadcast.
[[nodiscard]] WEFT_API Tensor gather(const Tensor& x, int axis, const Tensor& indices);
/// `x` after, for axis 1, x[i, indices[i, j]] += updates[i, j]. Indices and updates broadcast to
/// the other axes of `x`. Repeated indices are summed in a fixed order.
[[nodiscard]] WEFT_API Tensor scatter_add(const Tensor& x, int axis, const Tensor& indices,
                                          const Tensor& updates);
/// ids [...] as [..., classes]. An id that is no class, as a negative one is, gives zeros.
[[nodiscard]] WEFT_API Tensor one_hot(const Tensor& ids, std::int64_t classes,
                                      DType dtype = DType::F32);
/// Zeroes the matrices [..., M, N] above a diagonal: 0 is the main one, and 1 the next above it.
/// `tril(ones({T, T}, DType::Bool, device))` is a causal mask.
[[nodiscard]] WEFT_API Tensor tril(const Tensor& x, std::int64_t diagonal = 0);
/// The same below a diagonal.
[[nodiscard]] WEFT_API Tensor triu(const Tensor& x, std::int64_t diagonal = 0);

// Reductions over `axes`, or over all axes if none is given. With `keep`, those axes stay, with
// extent 1. Sums of f16 and bf16 are f32.

/// The sum. That of bools is i32.
[[nodiscard]] WEFT_API Tensor sum(const Tensor& x, const Axes& axes = {}, bool keep = false);
/// The mean. That of integers is f32.
[[nodiscard]] WEFT_API Tensor mean(const Tensor& x, const Axes& axes = {}, bool keep = false);
/// The product, in the type that `sum` gives.
[[nodiscard]] WEFT_API Tensor prod(const Tensor& x, const Axes& axes = {}, bool keep = false);
/// Bools: whether any element is true, or is a number other than 0.
[[nodiscard]] WEFT_API Tensor any(const Tensor& x, const Axes& axes = {}, bool keep = false);
/// Whether all are.
[[nodiscard]] WEFT_API Tensor all(const Tensor& x, const Axes& axes = {}, bool keep = false);
/// The largest. Equal ones share the gradient, and an axis without elements is refused.
[[nodiscard]] WEFT_API Tensor max(const Tensor& x, const Axes& axes = {}, bool keep = false);
/// The smallest, likewise.
[[nodiscard]] WEFT_API Tensor min(const Tensor& x, const Axes& axes = {}, bool keep = false);
/// The squared deviations from the mean, summed and divided by their number less `correction`.
/// NumPy's default is 0, and PyTorch's is 1.
[[nodiscard]] WEFT_API Tensor variance(const Tensor& x, const Axes& axes = {}, bool keep = false,
                                       int correction = 0);
/// The root of `variance`.
[[nodiscard]] WEFT_API Tensor standard_deviation(const Tensor& x, const Axes& axes = {},
                                                 bool keep = false, int correction = 0);
/// ln Σ exp(x), without overflow.
[[nodiscard]] WEFT_API Tensor logsumexp(const Tensor& x, const Axes& axes = {}, bool keep = false);
/// The i32 index of the first largest element along `axis`, which the result lacks.
[[nodiscard]] WEFT_API Tensor argmax(const Tensor& x, int axis);
/// The same for the smallest.
[[nodiscard]] WEFT_API Tensor argmin(const Tensor& x, int axis);
/// exp(x) / Σ exp(x) along `axis`, without overflow.
[[nodiscard]] WEFT_API Tensor softmax(const Tensor& x, int axis = -1);
/// ln softmax(x), which stays accurate where the softmax would round to 0.
[[nodiscard]] WEFT_API Tensor log_softmax(const Tensor& x, int axis = -1);

// Along one axis.

/// y[t] = x[0] + … + x[t], in the type that `sum` gives.
[[nodiscard]] WEFT_API Tensor cumulative_sum(const Tensor& x, int axis);
/// h[t] = a[t] · h[t - 1] + b[t], where the floats `a` and `b` broadcast. `initial` is h[-1], which
/// lacks the axis; without it, that is zero.
[[nodiscard]] WEFT_API Tensor linear_scan(const Tensor& a, const Tensor& b, int axis,
                                          const Tensor& initial = {});

/// What `sort` and `top_k` give: two tensors of one shape.
struct Sorted {
  Tensor values;   ///< In order along the axis.
  Tensor indices;  ///< i32: where each value stood along the axis.
};

/// From the smallest to the largest. Equal values keep their order, and NaN is the largest.
[[nodiscard]] WEFT_API Sorted sort(const Tensor& x, int axis = -1);
/// The `k` largest, from the largest down, by the same rules.
[[nodiscard]] WEFT_API Sorted top_k(const Tensor& x, std::int64_t k, int axis = -1);

// Products. Sums are f32, or f64 for f64 operands. The result is f16 or bf16 if both operands are,
// and in mixed precision it is that precision's half.

/// [..., M, K] times [..., K, N]. The leading axes broadcast. A vector counts as a row on the left
/// and as a column on the right, and the result lacks that axis.
[[nodiscard]] WEFT_API Tensor matmul(const Tensor& a, const Tensor& b);
/// x [..., in] times weight [in, out], plus an optional bias [out].
[[nodiscard]] WEFT_API Tensor linear(const Tensor& x, const Tensor& weight,
                                     const Tensor& bias = {});
/// The same for a weight [out, in], as PyTorch's `linear` takes it and as a quantised matrix is.
[[nodiscard]] WEFT_API Tensor project(const Tensor& x, const Tensor& weight,
                                      const Tensor& bias = {});
/// A sum of products of floats in Einstein's notation, such as "bij,bjk->bik". It takes "...", a
/// letter twice in one operand, and a formula without "->", as NumPy does. The operands are
/// multiplied from left to right. There may be up to 32, each with up to 32 axes.
[[nodiscard]] WEFT_API Tensor einsum(std::string_view formula, const Tensors& operands);

// The layers of a transformer.

/// The rows of `table` [V, C] at the integer `ids` [...], as [..., C]. An id outside the table
/// gives zeros. The gradient sums repeated ids in a fixed order.
[[nodiscard]] WEFT_API Tensor take_rows(const Tensor& table, const Tensor& ids);

/// Normalises the last axis to zero mean and unit variance, then applies a gain [C] and an optional
/// bias [C]. The result is f32, or f64 for f64.
[[nodiscard]] WEFT_API Tensor layer_norm(const Tensor& x, const Tensor& gain,
                                         const Tensor& bias = {}, float epsilon = 1e-5F);
/// Divides the last axis by its root mean square, then applies a gain [C].
[[nodiscard]] WEFT_API Tensor rms_norm(const Tensor& x, const Tensor& gain, float epsilon = 1e-5F);

/// The settings of `attention`.
struct AttentionOptions {
  /// On by default, unlike PyTorch's. Whether query t sees only the keys up to t + S - T, which is
  /// itself when S = T.
  bool causal = true;
  /// If positive, a causal query sees only this many keys, its own included.
  std::int64_t window = 0;
  /// The factor on the scores; 0 takes 1 / sqrt(D).
  float scale = 0;
  /// i32 [B, T], for packed sequences with S = T: a query sees only keys with its own id.
  Tensor sequence_ids{};
  /// The rate at which attention weights are dropped.
  float dropout = 0;
  /// Decides which are dropped. A rate above 0 needs it.
  Tensor dropout_key{};
  /// Broadcasts to [B, H, T, S]. Bools say which keys a query sees. Floats are added to the scaled
  /// scores and have a gradient; one of -1e30 or less hides its key. The mask applies together with
  /// `causal`, and a query that sees no key gives zeros.
  Tensor mask{};
};

/// softmax(scale · q kᵀ) v for q [B, T, H, D] and k, v [B, S, G, D], as [B, T, H, D]. Each of the
/// G heads of k and v serves H / G consecutive heads of q. No T × S matrix is stored.
[[nodiscard]] WEFT_API Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                        const AttentionOptions& options = {});

/// Where a batch of new tokens lies in a paged KV cache.
struct CacheLayout {
  /// i32 [B, 2]: the position of each row's first token, and how many of its T tokens are real.
  /// The rest are padding: they are not stored, and their result is zero.
  Tensor spans{};
  /// i32 [B, N]: position p of row b lives in block `blocks[b, p / block size]` of the cache.
  Tensor blocks{};
};

/// Stores k and v [B, T, G, D] in `cache` [blocks, block size, 2, G, D], and attends causally from
/// q [B, T, H, D] to the stored positions. `window` and `scale` are as in `AttentionOptions`. It
/// has no gradient.
[[nodiscard]] WEFT_API Tensor cached_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                               const Variable& cache, const CacheLayout& layout,
                                               std::int64_t window = 0, float scale = 0);

/// -ln softmax(logits)[target] for logits [..., V] and integer targets [...], as [...]. A
/// negative target gives zero. <weft/losses.h> has the losses with options.
[[nodiscard]] WEFT_API Tensor cross_entropy(const Tensor& logits, const Tensor& targets);
/// The sum of `cross_entropy(x · weightᵀ, targets)` for x [..., C] and weight [V, C]. It works
/// through the rows in chunks, so it never holds all logits of a large batch.
[[nodiscard]] WEFT_API Tensor classifier_loss(const Tensor& x, const Tensor& weight,
                                              const Tensor& targets);

/// Draws one i32 token from each row of `logits` [B, V] with the u32 `keys` [B]. A row of the f32
/// `settings` [B, 4] is the temperature (0 takes the largest logit), top-k (0 keeps all), top-p
/// (1 keeps all) and min-p (0 keeps all); they apply in that order, and ties are all kept.
[[nodiscard]] WEFT_API Tensor sample(const Tensor& logits, const Tensor& settings,
                                     const Tensor& keys);

}  // namespace weft
