#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

#include "compiler/random/reference.h"

namespace weft::test {

/// The reference's values of a node's inputs.
struct Arrays {
  const Array& operator[](std::size_t i) const { return *each[i]; }
  std::vector<const Array*> each;
};

/// One value of a random graph, defined twice: by the library's ops, and for the reference.
struct RandomNode {
  using Op = std::function<Tensor(const Tensors&)>;
  using Definition = std::function<Array(const Arrays&)>;

  std::string text{};
  std::vector<int> inputs{};
  Shape shape{};
  DType dtype = DType::F32;
  double bound = 1;  ///< On the magnitude of its elements, whatever the arguments.
  Op op{};           ///< None for an argument or a Variable.
  Definition definition{};
};

/// A function of arguments and Variables. Nodes are named by their places in `nodes`.
struct RandomGraph {
  /// The same on every platform. The graph's constants lie on `device`.
  static RandomGraph draw(std::uint32_t seed, const Device& device);

  std::vector<RandomNode> nodes;
  std::vector<int> arguments;
  std::vector<int> variables;
  std::vector<int> updates;  ///< What each Variable is assigned.
  std::vector<int> outputs;

  /// Whether it also returns the gradient of a weighted sum of its outputs, for each argument and
  /// Variable.
  bool has_gradients = false;
  /// Whether the first Variable takes a step down its gradient, in place of its update.
  bool descends = false;
  bool is_compiled = false;
  bool packs_variables = false;
  /// Whether the caller keeps the Variables' old values through later calls.
  bool keeps_old_values = false;
};

std::ostream& operator<<(std::ostream& stream, const RandomGraph& graph);

}  // namespace weft::test
