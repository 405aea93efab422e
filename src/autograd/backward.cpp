#include "autograd/backward.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ops/common.h"

namespace weft::autograd {
namespace {

using graph::Access;
using graph::Node;

/// One reverse pass. Nodes are visited newest first, so each has all its cotangents by its turn,
/// and the gradients are made in the order in which they should run.
class Pass {
 public:
  Pass(const Tensors& results, const Tensors& cotangents, const Tensors& targets,
       const graph::Scope& scope) {
    for (const Tensor& target : targets) active_.insert(&graph::node_of(target));
    const graph::Subgraph forward = graph::subgraph(results, [&](const Tensor& x) {
      return scope.is_after(graph::node_of(x)) || active_.contains(&graph::node_of(x));
    });
    for (const auto& node : forward.nodes) {
      if (passes_gradient(*node)) active_.insert(node.get());
    }
    for (std::size_t i = 0; i < results.size(); ++i) add(results[i], cotangents[i]);
    std::for_each(forward.nodes.rbegin(), forward.nodes.rend(),
                  [&](const auto& node) { visit(node); });
  }

  /// No tensor if nothing reached the target.
  [[nodiscard]] Tensor gradient_of(const Tensor& target) const {
    const auto found = cotangents_.find(graph::id_of(target));
    return found != cotangents_.end() ? found->second : Tensor();
  }

 private:
  [[nodiscard]] bool is_active(const Tensor& x) const {
    return is_floating(x.dtype()) && active_.contains(&graph::node_of(x));
  }

  [[nodiscard]] bool passes_gradient(const Node& node) const {
    return node.op->as<ops::StopGradient>() == nullptr &&
           std::any_of(node.inputs.begin(), node.inputs.end(),
                       [&](const Tensor& input) { return is_active(input); });
  }

  void add(const Tensor& x, const Tensor& gradient) {
    if (!gradient.defined() || !is_active(x)) return;
    const Tensor share = ops::convert(gradient, x.dtype());
    Tensor& total = cotangents_[graph::id_of(x)];
    total = total.defined() ? total + share : share;
  }

  void visit(const std::shared_ptr<Node>& node) {
    Tensors cotangents(node->types.size());
    bool is_reached = false;
    for (int i = 0; i < std::ssize(cotangents); ++i) {
      if (auto entry = cotangents_.extract({node.get(), i})) {
        cotangents[i] = std::move(entry.mapped());
        is_reached = true;
      }
    }
    if (!is_reached) return;
    if (const auto* region = node->op->as<Recomputed>()) repeat(node->inputs[0], region->start);

    const std::shared_ptr<Node> source = stand_in(node);
    Tensors gradients = node->op->gradient(source->inputs, outputs_of(source), cotangents);
    if (gradients.empty()) gradients = composite_gradient(*node, source->inputs, cotangents);
    for (std::size_t i = 0; i < gradients.size(); ++i) add(node->inputs[i], gradients[i]);
  }

  /// The gradients of an op that has no rule for these cotangents, by a pass over its composite.
  [[nodiscard]] Tensors composite_gradient(const Node& node, Tensors inputs,
                                           const Tensors& cotangents) const {
    // What is computed from nothing is a constant.
    if (std::ranges::any_of(inputs, [](const Tensor& x) { return x.count() == 0; })) return {};

    const graph::Scope scope(graph::Scope::Kind::Gradient);
    Tensors targets;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = ops::identity(inputs[i]);
      if (is_active(node.inputs[i])) targets.push_back(inputs[i]);
    }
    const Tensors outputs = node.op->composite(inputs);
    if (outputs.empty()) {
      fail(ErrorKind::Unsupported, "The op ", node.op->describe(),
           " has no gradient; pass its result through stop_gradient.");
    }
    const Pass pass(outputs, cotangents, targets, scope);
    Tensors gradients;
    for (const Tensor& input : inputs) gradients.push_back(pass.gradient_of(input));
    return gradients;
  }

  /// The node whose values the backward pass reads in place of this one's.
  [[nodiscard]] std::shared_ptr<Node> stand_in(const std::shared_ptr<Node>& node) const {
    const auto found = repeats_.find(node.get());
    return found != repeats_.end() ? found->second : node;
  }

  [[nodiscard]] Tensor stand_in(const Tensor& x) const {
    return Access::tensor(stand_in(Access::node(x)), Access::output(x));
  }

  /// Builds the region behind `result` again, from its inputs behind barriers.
  void repeat(const Tensor& result, std::uint64_t start) {
    const graph::Subgraph region = graph::subgraph(
        {result}, [&](const Tensor& x) { return graph::node_of(x).sequence < start; });
    graph::ValueMap<Tensor> entries;
    for (const Tensor& input : region.inputs) {
      entries[graph::id_of(input)] = graph::make<ops::Barrier>({stand_in(input)});
    }
    for (const auto& node : region.nodes) {
      Tensors inputs = node->inputs;
      for (Tensor& input : inputs) {
        const auto entry = entries.find(graph::id_of(input));
        input = entry != entries.end() ? entry->second : stand_in(input);
      }
      repeats_[node.get()] = Access::node(graph::apply(node->op, inputs, result.device())[0]);
    }
  }

  std::unordered_set<const Node*> active_;  ///< The targets, and what depends on them.
  graph::ValueMap<Tensor> cotangents_;
  std::unordered_map<const Node*, std::shared_ptr<Node>> repeats_;
};

}  // namespace

Tensors backward(const Tensors& results, const Tensors& cotangents, const Tensors& targets,
                 const graph::Scope& scope) {
  require(!results.empty(), "A function without results has no derivative; return a tensor.");
  for (const Tensor& result : results) {
    require(result.device() == results[0].device(),
            "A function with results on two devices has no derivative; take each on its own.");
  }
  const auto lock = graph::node_of(results[0]).context->lock();
  const Pass pass(results, cotangents, targets, scope);
  Tensors gradients;
  for (const Tensor& target : targets) {
    const Tensor gradient = pass.gradient_of(target);
    gradients.push_back(gradient.defined() ? gradient : zeros_like(target));
  }
  return gradients;
}

void require_one_each(const Tensors& values, const Tensors& owners, std::string_view who,
                      std::string_view value, std::string_view owner) {
  require(values.size() == owners.size(), who, " needs one ", value, " per ", owner, ", but got ",
          values.size(), " for ", owners.size(), ".");
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!values[i].defined()) continue;
    require(values[i].shape() == owners[i].shape(), who, " got a ", value, " of shape ",
            values[i].shape(), " for ", owner, " ", i, "; it must have that one's shape, ",
            owners[i].shape(), ".");
    require(values[i].device() == owners[i].device(), who, " got a ", value, " for ", owner, " ", i,
            " on another device; move it with to_device.");
  }
}

}  // namespace weft::autograd
