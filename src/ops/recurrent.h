#pragma once

// What the ops share that carry a fixed state from one call to the next.

#include <weft/tensor.h>

#include <cstddef>
#include <vector>

#include "graph/op.h"

namespace weft::ops {

/// The states of many sequences, and where a batch of new tokens stands in them. A row that starts
/// at position 0 starts from zeros, and one without real tokens leaves its state alone.
struct Recurrence {
  Variable states;  ///< f32 [slots, ...]
  Tensor spans;     ///< As in `CacheLayout`.
  Tensor slots;     ///< i32 [B]: the state that each row continues.

  /// An op takes the three as its last inputs, and overwrites the first.
  static constexpr std::size_t kInputs = 3;
  /// The first output of such an op, whose second output becomes the new `states`.
  [[nodiscard]] Tensor apply(std::shared_ptr<const graph::Op> op, Tensors inputs) const;
};

/// Whether the last inputs are those of a `Recurrence` whose states each have this shape.
[[nodiscard]] bool fits_recurrence(const std::vector<graph::Type>& inputs, const Shape& state);

/// The last inputs of an op, for its composite.
class RecurrentInputs {
 public:
  explicit RecurrentInputs(const Tensors& inputs);

  /// How many of each row's tokens are real, as [B, 1].
  [[nodiscard]] Tensor lengths() const;
  /// The state [B, ...] from which each row starts.
  [[nodiscard]] Tensor initial() const;
  /// All states, once the rows have reached `last` [B, ...].
  [[nodiscard]] Tensor updated(const Tensor& last) const;

 private:
  Tensor states_, spans_, slots_;
};

}  // namespace weft::ops
