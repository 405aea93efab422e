#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/context.h"
#include "graph/op.h"

namespace weft::graph {

/// One application of an op. A node without an op is a leaf: it has data, or else it is a
/// placeholder for an input of a function that is being traced.
struct Node {
  Node(std::shared_ptr<Context> context, std::vector<Type> types);
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  const std::shared_ptr<Context> context;
  const std::vector<Type> types;  ///< One per output.
  /// Grows with each node made, so it orders every node after its inputs.
  const std::uint64_t sequence;

  std::shared_ptr<const Op> op;
  Tensors inputs;
  std::vector<std::unique_ptr<Data>> data;  ///< One per output; null until it is evaluated.
  /// Whether it is or was a Variable's value, which an evaluation keeps in passing.
  bool is_state = false;
  /// The Variable that gave it as its value, if any did.
  std::weak_ptr<State> read_from;
};

/// Opens the public handles.
struct Access {
  static const std::shared_ptr<Node>& node(const Tensor& tensor) { return tensor.node_; }
  static int output(const Tensor& tensor) { return tensor.output_; }
  static Tensor tensor(std::shared_ptr<Node> node, int output) { return {std::move(node), output}; }

  static const std::shared_ptr<Context>& context(const Device& device) { return device.context_; }
  static Device device(std::shared_ptr<Context> context) { return Device(std::move(context)); }

  static const std::shared_ptr<State>& state(const Variable& variable) { return variable.state_; }
  static Variable variable(std::shared_ptr<State> state) {
    Variable variable;
    variable.state_ = std::move(state);
    return variable;
  }
};

/// The identity of a tensor: one output of one node.
struct ValueId {
  const Node* node = nullptr;
  int output = 0;

  bool operator==(const ValueId&) const = default;
};

struct ValueHash {
  std::size_t operator()(const ValueId& id) const {
    return std::hash<const Node*>{}(id.node) + static_cast<std::size_t>(id.output) * 0x9E3779B9U;
  }
};

template <class T>
using ValueMap = std::unordered_map<ValueId, T, ValueHash>;

/// These throw for a missing tensor.
[[nodiscard]] Node& node_of(const Tensor& tensor);
[[nodiscard]] ValueId id_of(const Tensor& tensor);
[[nodiscard]] const Type& type_of(const Tensor& tensor);
[[nodiscard]] std::vector<Type> types_of(const Tensors& tensors);
/// Null until the tensor is evaluated.
[[nodiscard]] Data* data_of(const Tensor& tensor);

/// The op that makes `tensor`, if that is a `Kind` and has not been dropped after evaluation.
template <class Kind>
[[nodiscard]] const Kind* made_by(const Tensor& tensor) {
  const auto& op = node_of(tensor).op;
  return op ? op->as<Kind>() : nullptr;
}

[[nodiscard]] std::uint64_t bytes_of(const Type& type);
/// "f32[2, 3]".
[[nodiscard]] std::string to_string(const Type& type);
/// The shortest text that gives `number` back, for descriptions of ops.
[[nodiscard]] std::string exact_text(double number);

/// A number above the sequence of every node so far, and below that of every later one.
[[nodiscard]] std::uint64_t next_sequence();

/// Throws unless a tensor of this type can exist on the device.
void check_type(const Type& type, const Context& context);

/// The outputs of `op` on `inputs`, which share a device.
[[nodiscard]] Tensors apply(std::shared_ptr<const Op> op, Tensors inputs);
/// The same for an op that may have no inputs.
[[nodiscard]] Tensors apply(std::shared_ptr<const Op> op, Tensors inputs, const Device& device);

/// The first output of a `Kind` with these attributes.
template <class Kind, class... Attributes>
[[nodiscard]] Tensor make(Tensors inputs, Attributes&&... attributes) {
  return graph::apply(std::make_shared<const Kind>(std::forward<Attributes>(attributes)...),
                      std::move(inputs))[0];
}

/// A tensor that has `data`, or a placeholder if that is null.
[[nodiscard]] Tensor leaf(const Type& type, const Device& device, std::unique_ptr<Data> data = {});

[[nodiscard]] Tensors outputs_of(const std::shared_ptr<Node>& node);

/// The part of a graph that computes some tensors.
struct Subgraph {
  std::vector<std::shared_ptr<Node>> nodes;  ///< In the order of their creation.
  Tensors inputs;                            ///< Where it ends, each tensor once.
};

/// Walks back from `results` until it meets leaves, or tensors for which `is_input` holds.
[[nodiscard]] Subgraph subgraph(const Tensors& results,
                                const std::function<bool(const Tensor&)>& is_input = {});

}  // namespace weft::graph
