#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "compiler/view.h"
#include "graph/op.h"
#include "ops/norm.h"
#include "ops/scalar.h"

namespace weft::compiler {

/// One step of a formula.
struct Term {
  enum class Kind : std::uint8_t {
    Load,      ///< Element i of `view`.
    Constant,  ///< `constant`.
    Index,   ///< The address of element i of `view`, which has no slot: an `arange` and its views.
    Result,  ///< Element i of the first output of the task's op.
    Apply,   ///< `function` of the earlier terms `arguments`.
  };

  Kind kind = Kind::Constant;
  DType dtype = DType::F32;
  View view{};
  double constant = 0;
  ops::Scalar function = ops::Scalar::Cast;
  std::array<int, 3> arguments{};
};

/// Writes a term as element i of a view of the term's type.
struct Store {
  int term = 0;
  View view;
};

/// A fused chain of elementwise ops, computed for each i below `count`. Every view in it has
/// `count` elements, each under a shape of its own, and element i is the i-th in row-major order.
/// A store may overwrite a load only if their views are equal; all loads of i come first.
struct Formula {
  std::int64_t count = 0;
  std::vector<Term> terms;
  std::vector<Store> stores;
};

/// A norm that a product applies to the rows of its left operand.
struct NormPrologue {
  ops::NormSpec spec;
  View gain;
  View bias;  ///< May not exist.
};

/// One op with all that is fused into it: the unit that a backend turns into kernels.
///
/// Inputs and outputs have the op's shapes and any strides, and a kernel takes them as they are.
/// An input that the op declares as f32 may be a half, to be widened as it is loaded. No task is
/// empty of elements, and no output overlaps an input except by the op's `overwrite`.
struct Task {
  /// Null if the task is only its epilogue.
  std::shared_ptr<const graph::Op> op;
  /// Where there is a `prologue`, the first has no slot and gives only the shape and the type.
  std::vector<View> inputs;
  /// One per output of the op. An output that nobody needs has its shape and type but no slot.
  /// Where there is an epilogue the first has no slot either: the epilogue's stores write it.
  std::vector<View> outputs;

  /// Its last term is the value of each element of the first input, and it has no stores.
  /// `ops::Reduce` always has one. A product, `ops::Matmul` or `ops::PackedMatmul`, may have this
  /// or `norm` if the target takes it, but never both.
  std::optional<Formula> prologue;
  std::optional<NormPrologue> norm;
  /// Runs over the elements of the op's first output. A task has one exactly if it has no op, or if
  /// the target takes one for its op and the first output is needed; it may be a bare store.
  std::optional<Formula> epilogue;
};

/// What the compiler asks of a backend.
class Target {
 public:
  virtual ~Target() = default;

  /// If not, the op is replaced by its composite.
  [[nodiscard]] virtual bool has_kernel(const graph::Op& op,
                                        const std::vector<graph::Type>& inputs) const = 0;
  [[nodiscard]] virtual bool takes_epilogue(const graph::Op& op) const = 0;
  /// Whether the product of these operands can normalise the rows of the left one itself. For
  /// `ops::PackedMatmul`, `b` is the u32 rows.
  [[nodiscard]] virtual bool takes_norm(const graph::Type& a, const graph::Type& b) const = 0;
  /// Whether that product can compute its left operand from an elementwise formula.
  [[nodiscard]] virtual bool takes_prologue(const graph::Type& a, const graph::Type& b) const = 0;
  /// The most bindings that one task may need.
  [[nodiscard]] virtual int max_bindings() const = 0;
  /// The size of one binding. A slot costs a task one for each stretch of this size that its
  /// views span, but a dense view costs a task without an op at most two.
  [[nodiscard]] virtual std::uint64_t binding_bytes() const = 0;
};

/// The sizes of a program's slots, in bytes. Lowering adds the scratch space that kernels need.
class Slots {
 public:
  Slot add(std::uint64_t bytes) {
    bytes_.push_back(bytes);
    return count() - 1;
  }
  View add(DType dtype, const Shape& shape) {
    return View::dense(add(element_count(shape) * size_of(dtype)), dtype, shape);
  }

  [[nodiscard]] int count() const { return static_cast<int>(bytes_.size()); }
  [[nodiscard]] std::uint64_t bytes(Slot slot) const { return bytes_[slot]; }

 private:
  std::vector<std::uint64_t> bytes_;
};

}  // namespace weft::compiler
