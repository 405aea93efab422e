#include "compiler/random/builder.h"

#include <weft/ops.h>
#include <weft/transforms.h>

#include <algorithm>
#include <cmath>
#include <ostream>

#include "base/fail.h"

namespace weft::test {
namespace {

constexpr int kMostSteps = 24;
constexpr int kMostRank = 4;

bool broadcasts(const Shape& from, const Shape& to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(),
                    [](std::int64_t a, std::int64_t b) { return a == b || a == 1; });
}

/// The same op, which the backward pass runs again.
RandomNode::Op recomputed(const RandomNode::Op& op) {
  return [op](const Tensors& inputs) {
    const auto of_first = [&](const Tensor& first) {
      Tensors all = inputs;
      all[0] = first;
      return op(all);
    };
    return recompute(of_first, inputs[0]);
  };
}

std::string names(const std::vector<int>& nodes) {
  std::string text;
  for (const int node : nodes) text += concat(" %", node);
  return text;
}

}  // namespace

RandomGraph RandomGraph::draw(std::uint32_t seed, const Device& device) {
  return GraphBuilder(seed, device).build();
}

RandomGraph GraphBuilder::build() && {
  Shape first(below(kMostRank + 1));
  do {
    for (std::int64_t& each : first) each = extent();
  } while (element_count(first) > kMostElements);
  pool_.push_back(source("variable", first, graph_.variables));
  pool_.push_back(source("argument", first, graph_.arguments));

  for (int steps = 2 + below(kMostSteps - 1); steps > 0; --steps) {
    const int family = below(6);
    const std::span<const Step> choices = family < 2   ? view_steps()
                                          : family < 4 ? elementwise_steps()
                                          : family < 5 ? summing_steps()
                                                       : image_steps();
    const int x = family < 2 ? pick() : tamed(pick());
    pool_.push_back(choices[below(std::ssize(choices))](*this, x));
  }
  graph_.outputs = {pool_.back()};
  for (int more = below(4); more > 0; --more) graph_.outputs.push_back(pick());
  // An update may bring in a new Variable.
  while (graph_.updates.size() < graph_.variables.size()) {
    graph_.updates.push_back(operand(shape(graph_.variables[graph_.updates.size()])));
  }

  graph_.has_gradients = !one_in(3);
  graph_.descends = graph_.has_gradients && one_in(2);
  graph_.is_compiled = !one_in(5);
  graph_.packs_variables = one_in(3);
  graph_.keeps_old_values = one_in(4);
  return std::move(graph_);
}

std::int64_t GraphBuilder::extent() {
  if (one_in(40)) return 0;
  if (one_in(8)) return one_of({16, 17, 32, 33, 64, 67, 130, 259});
  return one_of({1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9});
}

int GraphBuilder::pick() {
  const std::int64_t size = std::ssize(pool_);
  return pool_[size - 1 - below(one_in(3) ? size : std::min<std::int64_t>(size, 2))];
}

// A sum of n terms is bounded by n but is mostly near √n. Dividing it by n would shrink it until
// faults passed for rounding.
int GraphBuilder::tamed(int x) {
  if (dtype(x) != DType::F32) x = widened(*this, x);
  if (bound(x) <= kOperandBound) return x;
  if (bound(x) <= 2 * kOperandBound) return one_in(2) ? scaled(*this, x, 0.5) : squashed(*this, x);
  return squashed(*this, scaled(*this, x, std::exp2(-std::ceil(std::log2(bound(x)) / 2))));
}

int GraphBuilder::operand(const Shape& wanted) {
  const std::int64_t count = element_count(wanted);
  for (int tries = 0; tries < 3; ++tries) {
    const int x = pick();
    const std::int64_t own = element_count(shape(x));
    if (shape(x) == wanted) return tamed(x);
    if (own == count) return reshaped(*this, tamed(x), wanted);
    if (broadcasts(shape(x), wanted) && one_in(2)) return stretched(*this, tamed(x), wanted);
    if (own > count && one_in(2)) {
      const int flat = reshaped(*this, tamed(x), {own});
      return reshaped(*this, sliced(*this, flat, 0, below(own - count + 1), count), wanted);
    }
  }
  pool_.push_back(leaf(wanted));
  return tamed(pool_.back());
}

int GraphBuilder::partner(Shape wanted) {
  if (one_in(2)) return operand(wanted);
  wanted.erase(wanted.begin(), wanted.begin() + below(std::ssize(wanted) + 1));
  for (std::int64_t& each : wanted) {
    if (one_in(3)) each = 1;
  }
  return operand(wanted);
}

int GraphBuilder::leaf(const Shape& wanted) {
  const std::int64_t count = element_count(wanted);
  switch (below(10)) {
    case 0: return multiples(wanted, 1.0 / 64, -64, 64, one_of({DType::F32, DType::BF16}));
    case 1: return multiples(wanted, 1.0 / 64, -64, 64, DType::F16);
    case 2: {
      const double value = one_of({0.0, 1.0, -0.75});
      const auto op = [=, on = device_](const Tensors&) {
        return full(wanted, value, DType::F32, on);
      };
      return add({.text = concat("full ", value), .shape = wanted, .op = op},
                 [=](const Arrays&, const Index&) { return Real{value}; });
    }
    case 3: {
      const double unit = 1.0 / static_cast<double>(count + 1);
      const auto op = [=, on = device_](const Tensors&) {
        return reshape(arange(count, DType::F32, on), wanted) * unit;
      };
      return add({.text = "ramp", .shape = wanted, .op = op}, [=](const Arrays&, const Index& i) {
        return Real{static_cast<double>(offset_of(i, wanted)) * unit};
      });
    }
    case 4:
    case 5:
    case 6: return source("variable", wanted, graph_.variables);
    default: return source("argument", wanted, graph_.arguments);
  }
}

int GraphBuilder::source(const char* text, const Shape& wanted, std::vector<int>& list) {
  const double limit = &list == &graph_.variables ? kOperandBound : 1;
  return list.emplace_back(add({.text = text, .shape = wanted, .bound = limit}));
}

int GraphBuilder::constant(const Shape& wanted, const std::vector<double>& values, DType type) {
  const Tensor floats = tensor(std::vector<float>(values.begin(), values.end()), wanted, device_);
  const Tensor stored = cast(floats, type);
  evaluate({stored});
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::abs(value));
  return add(
      {"constant", {}, wanted, type, largest, [=](const Tensors&) { return Tensor(stored); }},
      [=](const Arrays&, const Index& i) { return Real{values[offset_of(i, wanted)]}; });
}

int GraphBuilder::multiples(const Shape& wanted, double unit, int low, int high, DType type) {
  std::vector<double> values(element_count(wanted));
  for (double& value : values) value = unit * (low + below(high - low + 1));
  return constant(wanted, values, type);
}

int GraphBuilder::add(RandomNode node) {
  if (!node.inputs.empty() && node.dtype == DType::F32 && one_in(16)) {
    node.text = "recomputed " + node.text;
    node.op = recomputed(node.op);
  }
  graph_.nodes.push_back(std::move(node));
  return static_cast<int>(graph_.nodes.size()) - 1;
}

int GraphBuilder::add(RandomNode node, const Element& element) {
  node.definition = [wanted = node.shape, element](const Arrays& x) {
    return Array::tabulate(wanted, [&](const Index& i) { return element(x, i); });
  };
  return add(std::move(node));
}

std::ostream& operator<<(std::ostream& stream, const RandomGraph& graph) {
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const RandomNode& node = graph.nodes[i];
    stream << concat("  %", i, ": ", node.dtype, node.shape, " = ", node.text, names(node.inputs),
                     '\n');
  }
  return stream << "  assign" << names(graph.updates) << " to" << names(graph.variables)
                << "\n  return" << names(graph.outputs)
                << (graph.has_gradients ? ", with gradients" : "")
                << (graph.descends ? ", descending" : "") << (graph.is_compiled ? ", compiled" : "")
                << (graph.packs_variables ? ", packed" : "")
                << (graph.keeps_old_values ? ", keeping old values" : "") << '\n';
}

}  // namespace weft::test
