#pragma once

#include <weft/tensor.h>

#include <optional>
#include <string>
#include <vector>

namespace weft::graph {

struct Type {
  Shape shape;
  DType dtype = DType::F32;

  bool operator==(const Type&) const = default;
};

/// An output that is one of the inputs with some elements changed, and so shares its memory.
struct Overwrite {
  int input = 0;
  int output = 0;
};

/// One operation with its attributes. A subclass holds all there is to know about it, save for the
/// backends' kernels.
class Op {
 public:
  virtual ~Op() = default;

  /// The name and every attribute. Ops with equal descriptions compute the same function.
  [[nodiscard]] virtual std::string describe() const = 0;

  /// The shape rule. It throws if the inputs do not fit.
  [[nodiscard]] virtual std::vector<Type> infer(const std::vector<Type>& inputs) const = 0;

  /// One gradient per input, from one cotangent per output. No tensor stands for zero in both.
  /// An empty list, which is the default, has the composite differentiated instead; without one,
  /// the op has no gradient. The result must be linear in the cotangents, since `jvp` transposes
  /// it.
  [[nodiscard]] virtual Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                         const Tensors& cotangents) const;

  /// The same function in simpler ops: the fallback where a backend has no kernel, and the oracle
  /// where it has one. A primitive op returns nothing.
  [[nodiscard]] virtual Tensors composite(const Tensors& /*inputs*/) const { return {}; }

  [[nodiscard]] virtual std::optional<Overwrite> overwrite() const { return std::nullopt; }

  /// This op if it is a `Kind`, else null.
  template <class Kind>
  [[nodiscard]] const Kind* as() const {
    return dynamic_cast<const Kind*>(this);
  }
};

}  // namespace weft::graph
