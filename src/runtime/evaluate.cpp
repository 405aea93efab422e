// Plain evaluation: the graph behind some tensors becomes a cached program, which runs once.

#include <algorithm>
#include <unordered_set>

#include "base/fail.h"
#include "graph/scope.h"
#include "runtime/engine.h"
#include "runtime/runner.h"

namespace weft::runtime {
namespace {

using graph::Node;

bool has_data(const Tensor& tensor) { return graph::data_of(tensor) != nullptr; }

Tensors distinct_unevaluated(const Tensors& tensors) {
  Tensors pending;
  std::unordered_set<graph::ValueId, graph::ValueHash> seen;
  for (const Tensor& tensor : tensors) {
    if (!has_data(tensor) && seen.insert(graph::id_of(tensor)).second) pending.push_back(tensor);
  }
  return pending;
}

/// Adds to `results` the values of Variables that are computed on the way and can be asked for
/// again. Otherwise each step of a training loop would compute all the steps before it.
void keep_states(const graph::Subgraph& graph, Tensors& results) {
  std::unordered_set<const Node*> wanted;
  for (const Tensor& result : results) wanted.insert(&graph::node_of(result));
  // A node's references from nodes that are gone after this evaluation.
  std::unordered_map<const Node*, long> spent;
  std::for_each(graph.nodes.rbegin(), graph.nodes.rend(), [&](const auto& node) {
    const bool is_wanted = wanted.contains(node.get());
    const bool survives = !is_wanted && node.use_count() - 1 > spent[node.get()];
    if (survives && !node->is_state) return;
    if (survives) results.push_back(graph::Access::tensor(node, 0));
    for (const Tensor& input : node->inputs) ++spent[&graph::node_of(input)];
  });
}

/// Text that is equal for two graphs exactly if one program serves both.
std::string structure_of(const graph::Subgraph& graph, const Tensors& results) {
  std::string text;
  graph::ValueMap<std::size_t> numbers;
  const auto mention = [&](const Tensors& tensors) {
    for (const Tensor& tensor : tensors) text += concat(' ', numbers.at(graph::id_of(tensor)));
    text += '\n';
  };
  std::size_t count = 0;
  for (const Tensor& input : graph.inputs) {
    numbers.try_emplace(graph::id_of(input), count++);
    text += concat(graph::type_of(input), '\n');
  }
  for (const auto& node : graph.nodes) {
    text += node->op->describe();
    mention(node->inputs);
    for (int i = 0; i < std::ssize(node->types); ++i) numbers.try_emplace({node.get(), i}, count++);
  }
  mention(results);
  return text;
}

/// Gives `tensor` its data. Its node then becomes a leaf, unless a gradient may yet pass through.
void settle(const Tensor& tensor, std::unique_ptr<graph::Data> data) {
  Node& node = graph::node_of(tensor);
  node.data[graph::Access::output(tensor)] = std::move(data);
  const graph::Scope* gradient = graph::Scope::outermost(graph::Scope::Kind::Gradient);
  if (gradient != nullptr && !gradient->is_after(node)) return;
  if (std::find(node.data.begin(), node.data.end(), nullptr) != node.data.end()) return;
  node.op.reset();
  node.inputs.clear();
}

}  // namespace

void Engine::evaluate(const Tensors& tensors) {
  const auto held = lock();
  Tensors results = distinct_unevaluated(tensors);
  if (results.empty()) return;

  const graph::Subgraph graph = graph::subgraph(results, has_data);
  std::vector<Storage*> inputs;
  for (const Tensor& input : graph.inputs) {
    require(has_data(input),
            "This tensor was made while compile traced a function, and has no value outside it; "
            "return it from that function.");
    inputs.push_back(&Storage::of(input));
  }
  keep_states(graph, results);

  const auto program = cached(structure_of(graph, results), {graph.inputs, results, {}});
  auto storages = Runner(*this, program, Runner::Use::Once).run(inputs);
  for (std::size_t i = 0; i < results.size(); ++i) settle(results[i], std::move(storages[i]));
}

}  // namespace weft::runtime
