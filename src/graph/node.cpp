#include "graph/node.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <unordered_set>

#include "base/fail.h"

namespace weft::graph {

Tensors Op::gradient(const Tensors& /*inputs*/, const Tensors& /*outputs*/,
                     const Tensors& /*cotangents*/) const {
  return {};
}

Node::Node(std::shared_ptr<Context> context, std::vector<Type> types)
    : context(std::move(context)),
      types(std::move(types)),
      sequence(next_sequence()),
      data(this->types.size()) {}

// The outermost destructor on a thread drops the inputs of all that die with it, one at a time, so
// that a long chain cannot overflow the stack.
Node::~Node() {
  thread_local Tensors* orphans = nullptr;
  if (orphans != nullptr) {
    for (Tensor& input : inputs) orphans->push_back(std::move(input));
    return;
  }
  orphans = &inputs;
  while (!inputs.empty()) {
    const Tensor last = std::move(inputs.back());
    inputs.pop_back();
  }
  orphans = nullptr;
}

Node& node_of(const Tensor& tensor) {
  require(tensor.defined(), "A tensor is missing; give the Tensor a value before use.");
  return *Access::node(tensor);
}

ValueId id_of(const Tensor& tensor) { return {&node_of(tensor), Access::output(tensor)}; }

const Type& type_of(const Tensor& tensor) { return node_of(tensor).types[Access::output(tensor)]; }

std::vector<Type> types_of(const Tensors& tensors) {
  std::vector<Type> types;
  types.reserve(tensors.size());
  for (const Tensor& tensor : tensors) types.push_back(type_of(tensor));
  return types;
}

Data* data_of(const Tensor& tensor) { return node_of(tensor).data[Access::output(tensor)].get(); }

std::uint64_t bytes_of(const Type& type) { return element_count(type.shape) * size_of(type.dtype); }

std::string to_string(const Type& type) { return concat(type.dtype, type.shape); }

std::string exact_text(double number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

std::uint64_t next_sequence() {
  static std::atomic<std::uint64_t> counter = 0;
  return ++counter;
}

void check_type(const Type& type, const Context& context) {
  // This leaves room to add up sizes in bytes.
  constexpr std::int64_t kMostElements = std::int64_t{1} << 48;
  require(element_count(type.shape) <= kMostElements, "The shape ", type.shape, " is too large.");
  if (!context.supports(type.dtype)) {
    fail(ErrorKind::Unsupported, "The device ", context.info().id, " cannot compute with ",
         type.dtype, "; use ", is_floating(type.dtype) ? "f32" : "i32", ", or the cpu device.");
  }
}

Tensors apply(std::shared_ptr<const Op> op, Tensors inputs) {
  const Device device = inputs.at(0).device();
  return apply(std::move(op), std::move(inputs), device);
}

Tensors apply(std::shared_ptr<const Op> op, Tensors inputs, const Device& device) {
  const auto& context = Access::context(device);
  for (const Tensor& input : inputs) {
    if (node_of(input).context == context) continue;
    const std::string& id = context->info().id;
    const std::string& other = node_of(input).context->info().id;
    require(id != other, "The op ", op->describe(), " got tensors of ", id,
            " as it was opened twice with different options; open it with the same options, or "
            "move one tensor with to_device.");
    fail(ErrorKind::InvalidArgument, "The op ", op->describe(), " got tensors of two devices, ", id,
         " and ", other, "; move one with to_device.");
  }
  const auto node = std::make_shared<Node>(context, op->infer(types_of(inputs)));
  for (const Type& type : node->types) check_type(type, *context);
  node->op = std::move(op);
  node->inputs = std::move(inputs);
  return outputs_of(node);
}

Tensor leaf(const Type& type, const Device& device, std::unique_ptr<Data> data) {
  auto node = std::make_shared<Node>(Access::context(device), std::vector{type});
  node->data[0] = std::move(data);
  return Access::tensor(std::move(node), 0);
}

Tensors outputs_of(const std::shared_ptr<Node>& node) {
  Tensors outputs(node->types.size());
  for (int i = 0; i < std::ssize(outputs); ++i) outputs[i] = Access::tensor(node, i);
  return outputs;
}

Subgraph subgraph(const Tensors& results, const std::function<bool(const Tensor&)>& is_input) {
  Subgraph found;
  std::unordered_set<const Node*> seen_nodes;
  std::unordered_set<ValueId, ValueHash> seen_inputs;
  const auto visit = [&](const Tensor& tensor) {
    if (!node_of(tensor).op || (is_input && is_input(tensor))) {
      if (seen_inputs.insert(id_of(tensor)).second) found.inputs.push_back(tensor);
    } else if (seen_nodes.insert(&node_of(tensor)).second) {
      found.nodes.push_back(Access::node(tensor));
    }
  };
  for (const Tensor& result : results) visit(result);
  for (std::size_t next = 0; next < found.nodes.size();) {
    const Node& node = *found.nodes[next++];
    for (const Tensor& input : node.inputs) visit(input);
  }
  std::sort(found.nodes.begin(), found.nodes.end(),
            [](const auto& a, const auto& b) { return a->sequence < b->sequence; });
  return found;
}

}  // namespace weft::graph
