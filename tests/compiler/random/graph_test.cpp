// Random graphs give the same values, gradients and state on every device, fused and planned, as
// an interpreter does that takes one number at a time in f64.
//
// WEFT_TEST_SEEDS=FIRST-LAST runs those seeds in place of the usual few.

#include "compiler/random/graph.h"

#include <gtest/gtest.h>
#include <weft/ops.h>
#include <weft/transforms.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "base/fail.h"
#include "support/devices.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

constexpr int kCalls = 3;

// A step's operands lie within ±2, away from any kink, so it adds a few roundings of 2⁻²⁴ and
// passes earlier ones on about unchanged. A path has up to a hundred steps, forth and back, and a
// sum gathers up to 5,000 paths: 2⁻²⁴ · √(100 · 5,000) is 4e-5. A wrong element is off by about
// 0.1.
constexpr double kTolerance = 2e-4;

using Values = std::vector<double>;

Values random_doubles(const Shape& shape, std::uint32_t seed) {
  const std::vector<float> values = random_values(element_count(shape), seed);
  return {values.begin(), values.end()};
}

/// The arguments, then the Variables.
std::vector<int> sources_of(const RandomGraph& graph) {
  std::vector<int> sources = graph.arguments;
  sources.insert(sources.end(), graph.variables.begin(), graph.variables.end());
  return sources;
}

bool is_weighted(const RandomNode& output) { return output.dtype == DType::F32; }

/// Returns the outputs and then any gradients, and assigns the Variables.
Tensors call(const RandomGraph& graph, const std::vector<Variable>& variables, Tensors sources,
             const Tensors& weights) {
  const auto outputs_and_updates = [&](const Tensors& given) {
    Tensors values(graph.nodes.size());
    auto next = given.begin();
    for (const int node : sources_of(graph)) values[node] = *next++;
    const auto values_of = [&](const std::vector<int>& nodes, Tensors list = {}) {
      for (const int node : nodes) list.push_back(values[node]);
      return list;
    };
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (graph.nodes[i].op) values[i] = graph.nodes[i].op(values_of(graph.nodes[i].inputs));
    }
    return values_of(graph.updates, values_of(graph.outputs));
  };
  for (const Variable& variable : variables) sources.push_back(variable.value());
  auto [results, gradients] = graph.has_gradients
                                  ? vjp(outputs_and_updates, sources, weights)
                                  : std::pair(outputs_and_updates(sources), Tensors{});
  if (graph.descends) {
    const std::size_t first = graph.arguments.size();
    results[graph.outputs.size()] = weft::tanh(sources[first] - gradients[first] / 64);
  }
  for (std::size_t i = 0; i < variables.size(); ++i) {
    variables[i].assign(results[graph.outputs.size() + i]);
  }
  results.resize(graph.outputs.size());
  results.insert(results.end(), gradients.begin(), gradients.end());
  return results;
}

struct Expected {
  std::vector<Values> results;
  std::vector<Values> variables;
};

/// What `call` should give. Output i is weighted by the random values of seed i.
Expected interpret(const RandomGraph& graph, const std::vector<Values>& sources) {
  Tape tape;
  std::vector<Array> values(graph.nodes.size());
  auto next = sources.begin();
  for (const int node : sources_of(graph)) {
    values[node].shape = graph.nodes[node].shape;
    for (const double x : *next++) {
      values[node].elements.push_back(graph.has_gradients ? tape.input(x) : Real{x});
    }
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    Arrays inputs;
    for (const int input : graph.nodes[i].inputs) inputs.each.push_back(&values[input]);
    if (graph.nodes[i].definition) values[i] = graph.nodes[i].definition(inputs);
  }

  Expected expected;
  for (const int node : graph.updates) expected.variables.push_back(values[node].values());
  Real loss;
  for (const int node : graph.outputs) {
    const Values weights = random_doubles(values[node].shape, expected.results.size());
    expected.results.push_back(values[node].values());
    if (!is_weighted(graph.nodes[node])) continue;
    loss = loss + sum_of(std::ssize(weights), [&](std::int64_t i) {
             return values[node].elements[i] * Real{weights[i]};
           });
  }
  if (!graph.has_gradients) return expected;
  const Values derivatives = tape.derivatives(loss);
  for (const int node : sources_of(graph)) {
    Values& gradient = expected.results.emplace_back();
    for (const Real& x : values[node].elements) gradient.push_back(derivatives[x.entry]);
  }
  if (graph.descends) {
    expected.variables[0].clear();
    for (const Real& x : values[graph.variables[0]].elements) {
      expected.variables[0].push_back(std::tanh(x.value - derivatives[x.entry] / 64));
    }
  }
  return expected;
}

/// The largest element stands for the number of terms in each sum. Their roundings grow as its
/// root, even in an element that cancels to nothing.
testing::AssertionResult agrees(const Tensor& actual, const Values& expected) {
  double largest = 1;
  for (const double x : expected) largest = std::max(largest, std::abs(x));
  return all_close(actual, expected, kTolerance * std::sqrt(largest));
}

void check(const RandomGraph& graph, const Device& device) {
  std::uint32_t seed = 0;
  Tensors weights(graph.outputs.size() + graph.updates.size());
  for (const int node : graph.outputs) {
    const RandomNode& output = graph.nodes[node];
    if (is_weighted(output)) weights[seed] = random_tensor(output.shape, seed, device);
    ++seed;
  }
  std::vector<Variable> variables;
  variables.reserve(graph.variables.size());
  for (const int node : graph.variables) {
    variables.emplace_back(random_tensor(graph.nodes[node].shape, seed++, device));
  }
  if (graph.packs_variables) static_cast<void>(Variable::pack(variables));
  TensorFunction function = [&](const Tensors& x) { return call(graph, variables, x, weights); };
  if (graph.is_compiled) function = compile(function);

  // These are read after the last call, which they must survive.
  std::vector<std::tuple<std::string, Tensor, Values>> kept;
  for (int time = 0; time < kCalls; ++time) {
    Tensors arguments;
    std::vector<Values> sources;
    for (const int node : graph.arguments) {
      sources.push_back(random_doubles(graph.nodes[node].shape, seed));
      arguments.push_back(random_tensor(graph.nodes[node].shape, seed++, device));
    }
    // The reference starts from the device's own state, so errors do not grow from call to call.
    for (const Variable& variable : variables) {
      sources.push_back(variable.value().to_vector<double>());
      if (!graph.keeps_old_values) continue;
      kept.emplace_back(concat("a Variable before call ", time), variable.value(), sources.back());
    }
    const Expected expected = interpret(graph, sources);
    const Tensors results = function(arguments);
    evaluate(results);
    for (std::size_t i = 0; i < results.size(); ++i) {
      kept.emplace_back(concat("result ", i, " of call ", time), results[i], expected.results[i]);
    }
    for (std::size_t i = 0; i < variables.size(); ++i) {
      ASSERT_TRUE(agrees(variables[i].value(), expected.variables[i]))
          << "Variable " << i << " after call " << time;
    }
  }
  for (const auto& [name, actual, expected] : kept) ASSERT_TRUE(agrees(actual, expected)) << name;
}

/// A GPU refuses an op of which not even one row fits its limits. A map is cut by the compiler, and
/// must always fit.
bool is_too_large(const Error& error) {
  const auto says = [&](const char* words) { return std::strstr(error.what(), words) != nullptr; };
  return error.kind() == ErrorKind::Unsupported && says("smaller") && !says("operands of map");
}

void check_seeds(const Device& device, std::uint32_t first, std::uint32_t count,
                 bool has_tiny_limits = false) {
  std::uint32_t last = first + count - 1;
  if (const char* range = std::getenv("WEFT_TEST_SEEDS")) {
    char dash = 0;
    ASSERT_TRUE(std::istringstream(range) >> first >> dash >> last && dash == '-' && first <= last)
        << "WEFT_TEST_SEEDS must be a range, such as 0-999";
  }
  for (std::uint32_t seed = first; seed <= last; ++seed) {
    const RandomGraph graph = RandomGraph::draw(seed, device);
    SCOPED_TRACE(testing::Message() << "seed " << seed << '\n' << graph);
    try {
      check(graph, device);
    } catch (const Error& error) {
      EXPECT_TRUE(has_tiny_limits && is_too_large(error)) << error.what();
    }
  }
}

TEST(RandomGraphs, AgreeWithTheReference) {
  const SpyDevice spy;
  check_seeds(spy.device(), 0, 200);
}

TEST(RandomGraphs, AgreeWithTheReferenceWithFewBindings) {
  const SpyDevice spy({.max_bindings = 4});
  check_seeds(spy.device(), 200, 100);
}

using RandomGraphsOnDevices = DeviceTest;

// A software GPU compiles one graph's shaders in half a second, so each device gets a few of its
// own.
TEST_P(RandomGraphsOnDevices, AgreeWithTheReference) {
  const std::vector<std::string> names = all_devices();
  const auto place = std::ranges::find(names, GetParam()) - names.begin();
  check_seeds(device(), 300 + 100 * place, GetParam() == "cpu" ? 100 : 12,
              GetParam() == "tiny_limits");
}

INSTANTIATE_TEST_SUITE_P(, RandomGraphsOnDevices, testing::ValuesIn(all_devices()), device_name);

}  // namespace
}  // namespace weft::test
