#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/expression.h"
#include "compiler/formula.h"
#include "compiler/passes.h"
#include "compiler/task_list.h"
#include "graph/node.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/source.h"
#include "ops/view.h"

namespace weft::compiler {
namespace {

using graph::Node;

/// A longer expression is cut, by storing one of its arguments.
constexpr std::size_t kMostExpressionTerms = 96;

/// What is known of one tensor of the graph.
struct Value {
  Shape shape;
  Expression expression{};
  int readers = 0;            ///< Nodes and outputs that have yet to read it.
  int ops_before_reader = 0;  ///< How many ops with a kernel precede its last reader.
  /// Where it must end up: in an output, or in its part of a concatenation.
  std::optional<View> home{};
};

View slotless(const graph::Type& type) { return View::dense(-1, type.dtype, type.shape); }

View permuted(const View& view, const std::vector<int>& axes) {
  View result = view;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    result.shape[i] = view.shape[axes[i]];
    result.strides[i] = view.strides[axes[i]];
  }
  return result;
}

View stretched(View view, const Shape& shape) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (view.shape[axis] != shape[axis]) view.strides[axis] = 0;
  }
  view.shape = shape;
  return view;
}

/// The views of `whole` that hold each of a concatenation's inputs.
std::vector<View> parts_of(const View& whole, const Node& node, int axis) {
  std::vector<View> parts;
  std::int64_t begin = 0;
  for (const Tensor& input : node.inputs) {
    parts.push_back(whole.sliced(axis, begin, begin + input.size(axis)));
    begin += input.size(axis);
  }
  return parts;
}

/// Walks the graph in order. Views and elementwise ops only build expressions; a value is stored
/// when several nodes read it, when a kernel needs it in memory, or when it has a home.
class Fuser {
 public:
  Fuser(const Function& function, const Target& target)
      : function_(function), target_(target), tasks_(target) {}

  Schedule run() && {
    const Tensors outputs = function_.outputs();
    const auto nodes = graph::subgraph(outputs).nodes;
    for (const Tensor& input : function_.inputs) {
      assign(value_of(input), Expression::load(slots_.add(input.dtype(), input.shape())));
    }
    const std::vector<View> homes = house_outputs(outputs);
    count_readers(nodes);
    std::for_each(nodes.rbegin(), nodes.rend(), [&](const auto& node) { house_inputs(*node); });

    for (const auto& node : nodes) visit(node);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].count() > 0) copy_to(value_of(outputs[i]), homes[i]);
    }
    return {static_cast<int>(function_.inputs.size()), static_cast<int>(function_.results.size()),
            std::move(slots_), std::move(tasks_).finish()};
  }

 private:
  Value& value_of(const Tensor& x) {
    return values_.try_emplace(graph::id_of(x), Value{x.shape()}).first->second;
  }

  std::vector<Value*> distinct_inputs(const Node& node) {
    std::vector<Value*> inputs;
    for (const Tensor& input : node.inputs) inputs.push_back(&value_of(input));
    std::sort(inputs.begin(), inputs.end(), std::less<>());
    inputs.erase(std::unique(inputs.begin(), inputs.end()), inputs.end());
    return inputs;
  }

  // Before the walk: who reads each value, and where it belongs.

  void count_readers(const std::vector<std::shared_ptr<Node>>& nodes) {
    int ops = 0;
    for (const auto& node : nodes) {
      for (Value* input : distinct_inputs(*node)) {
        ++input->readers;
        input->ops_before_reader = ops;
      }
      if (!is_structural(*node->op)) ++ops;
    }
  }

  View new_home(const graph::Type& type) {
    View home = slots_.add(type.dtype, type.shape);
    tasks_.hold(home.slot, 1);
    return home;
  }

  std::vector<View> house_outputs(const Tensors& outputs) {
    std::vector<View> homes;
    for (const Tensor& output : outputs) {
      homes.push_back(new_home(graph::type_of(output)));
      Value& value = value_of(output);
      ++value.readers;
      value.home = homes.back();  // An update comes later than a result, and so is preferred.
    }
    return homes;
  }

  /// Hands the home of a reshape or a concatenation on to its inputs.
  void house_inputs(const Node& node) {
    const auto offer = [&](const Tensor& input, const std::optional<View>& home) {
      if (!value_of(input).home) value_of(input).home = home;
    };
    if (const auto* concatenate = node.op->as<ops::Concatenate>()) {
      std::optional<View>& home = values_.at({&node, 0}).home;
      if (!home) home = new_home(node.types[0]);
      const std::vector<View> parts = parts_of(*home, node, concatenate->axis);
      for (std::size_t i = 0; i < parts.size(); ++i) offer(node.inputs[i], parts[i]);
    } else if (node.op->as<ops::Reshape>() != nullptr) {
      const std::optional<View>& home = values_.at({&node, 0}).home;
      if (home) offer(node.inputs[0], home->reshaped(node.inputs[0].shape()));
    }
  }

  // The walk.

  void visit(const std::shared_ptr<Node>& node) {
    std::vector<Value*> outputs;
    for (const Tensor& output : graph::outputs_of(node)) outputs.push_back(&value_of(output));
    if (is_structural(*node->op)) {
      for (int i = 0; i < std::ssize(outputs); ++i) {
        if (outputs[i]->readers > 0) assign(*outputs[i], express(*node, i));
      }
    } else {
      add_op(*node, outputs);
    }
    for (Value* input : distinct_inputs(*node)) {
      if (--input->readers == 0) assign(*input, {});
    }
    for (Value* output : outputs) {
      if (output->readers > 0 && is_worth_storing(*output)) store(*output);
    }
  }

  [[nodiscard]] bool is_worth_storing(const Value& value) const {
    if (value.expression.is_free()) return false;
    if (value.readers > 1 || value.home) return true;
    // A running sum that waited for later kernels would keep all of its terms in memory.
    const auto& terms = value.expression.terms;
    const auto temporaries = std::count_if(terms.begin(), terms.end(), [&](const Term& term) {
      return term.view.slot >= first_temporary(function_) && term.view.is_dense();
    });
    // A product that is narrowed waits in half the memory if it is stored.
    const bool narrows = temporaries == 1 && terms.size() == 2 && terms[0].dtype == DType::F32 &&
                         terms[1].function == ops::Scalar::Narrow;
    return (temporaries > 1 || narrows) && value.ops_before_reader > ops_;
  }

  Expression express(const Node& node, int output) {
    const graph::Op& op = *node.op;
    const graph::Type& type = node.types[output];
    if (const auto* elementwise = op.as<ops::Elementwise>()) return combine(*elementwise, node);
    if (const auto* constant = op.as<ops::Constant>()) {
      return {{{.kind = Term::Kind::Constant, .dtype = type.dtype, .constant = constant->value}}};
    }
    if (op.as<ops::Arange>() != nullptr) {
      return {{{.kind = Term::Kind::Index, .dtype = type.dtype, .view = slotless(type)}}};
    }
    if (const auto* concatenate = op.as<ops::Concatenate>()) {
      const View home = *values_.at({&node, 0}).home;
      const std::vector<View> parts = parts_of(home, node, concatenate->axis);
      for (std::size_t i = 0; i < parts.size(); ++i) copy_to(value_of(node.inputs[i]), parts[i]);
      return Expression::load(home);
    }
    return express_view(op, value_of(node.inputs[0]), output);
  }

  Expression express_view(const graph::Op& op, Value& input, int output) {
    if (const auto* permute = op.as<ops::Permute>()) {
      return reordered(input, [&](const View& view) { return permuted(view, permute->axes); });
    }
    if (const auto* broadcast = op.as<ops::Broadcast>()) {
      return reordered(input, [&](const View& view) { return stretched(view, broadcast->shape); });
    }
    if (const auto* split = op.as<ops::Split>()) {
      const auto size = split->sizes.begin() + output;
      const std::int64_t begin = std::accumulate(split->sizes.begin(), size, std::int64_t{0});
      return reordered(
          input, [&](const View& view) { return view.sliced(split->axis, begin, begin + *size); });
    }
    // Formulas go in row-major order, so a reshape changes nothing.
    Expression same = input.expression;
    if (op.as<ops::Barrier>() != nullptr) same.earliest = tasks_.step();
    return same;
  }

  /// A view that changes the order of the elements. Work is stored before it, where it can join its
  /// producer and is done only once.
  Expression reordered(Value& input, const std::function<View(const View&)>& change) {
    if (input.expression.is_free()) {
      if (auto viewed = input.expression.viewed(input.shape, change)) return *viewed;
    }
    store(input);
    return *input.expression.viewed(input.shape, change);
  }

  Expression combine(const ops::Elementwise& op, const Node& node) {
    while (true) {
      std::vector<const Expression*> arguments;
      Value* longest = &value_of(node.inputs[0]);
      for (const Tensor& input : node.inputs) {
        Value& value = value_of(input);
        arguments.push_back(&value.expression);
        if (value.expression.terms.size() > longest->expression.terms.size()) longest = &value;
      }
      Expression combined = Expression::apply(op.function, op.dtype, arguments);
      const Task alone{.epilogue = Formula{.terms = combined.terms}};
      const bool fits = combined.terms.size() <= kMostExpressionTerms &&
                        binding_count(alone, target_) < target_.max_bindings();
      if (fits || longest->expression.terms.size() == 1) return combined;
      store(*longest);
    }
  }

  void add_op(const Node& node, const std::vector<Value*>& outputs) {
    Task task{.op = node.op};
    const auto overwrite = node.op->overwrite();
    for (int i = 0; i < std::ssize(outputs); ++i) {
      const bool overwrites = overwrite && overwrite->output == i;
      task.outputs.push_back(output_view(*outputs[i], node.types[i], overwrites));
      if (outputs[i]->readers > 0) assign(*outputs[i], Expression::load(task.outputs[i]));
    }
    if (node.op->as<ops::Reduce>() != nullptr) {
      add_prologue(task, node.inputs[0]);
    } else {
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        const bool may_be_half = !overwrite || overwrite->input != i;
        task.inputs.push_back(input_view(value_of(node.inputs[i]), may_be_half));
      }
    }
    if (task.outputs[0].exists() && target_.takes_epilogue(*node.op)) {
      const View result = std::exchange(task.outputs[0], slotless(node.types[0])).coalesced();
      task.epilogue = Formula{
          result.count(), {{.kind = Term::Kind::Result, .dtype = result.dtype}}, {{0, result}}};
    }
    tasks_.add_op(std::move(task));
    ++ops_;
  }

  /// An output that overwrites an input always exists, and fills a slot of its own.
  View output_view(const Value& value, const graph::Type& type, bool overwrites) {
    if (value.readers == 0 && !overwrites) return slotless(type);
    const bool goes_home =
        value.home && (!overwrites || slots_.bytes(value.home->slot) == bytes_of(type));
    return goes_home ? *value.home : slots_.add(type.dtype, type.shape);
  }

  void add_prologue(Task& task, const Tensor& input) {
    Value& value = value_of(input);
    task.inputs = {slotless(graph::type_of(input))};
    task.prologue = Formula{input.count(), value.expression.terms, {}};
    if (value.expression.is_load() || binding_count(task, target_) <= target_.max_bindings())
      return;
    store(value);
    task.prologue->terms = value.expression.terms;
  }

  /// `value` in memory under its own shape. Kernels widen a half as they load it, so that is all
  /// that need be stored.
  View input_view(Value& value, bool may_be_half) {
    const std::optional<Expression> half =
        may_be_half ? value.expression.before_widening() : std::nullopt;
    const Expression& source = half ? *half : value.expression;
    if (source.is_load()) {
      if (const auto view = source.terms.back().view.reshaped(value.shape)) return *view;
    }
    if (!half) return store(value);
    assign(value, {});
    View view = slots_.add(half->dtype(), value.shape);
    tasks_.add_store(*half, view, false);
    const Expression load = Expression::load(view);
    assign(value, Expression::apply(ops::Scalar::Cast, DType::F32, {&load}));
    return view;
  }

  // Storing.

  void assign(Value& value, Expression expression) {
    tasks_.hold(expression, 1);
    tasks_.hold(value.expression, -1);
    value.expression = std::move(expression);
  }

  void write(const Expression& expression, const View& view) {
    const bool is_there = expression.is_load() && expression.terms.back().view == view.coalesced();
    if (is_there || tasks_.is_written(view)) return;
    const bool is_update =
        view.slot >= update_slot(function_, 0) && view.slot < first_temporary(function_);
    tasks_.add_store(expression, view, is_update);
  }

  /// Puts `value` in memory, and makes it a load from there.
  View store(Value& value) {
    const Expression expression = value.expression;
    View view = value.home ? *value.home : slots_.add(expression.dtype(), value.shape);
    assign(value, Expression{{load_term(view)}, expression.earliest});
    write(expression, view);
    return view;
  }

  void copy_to(const Value& value, const View& view) { write(value.expression, view); }

  const Function& function_;
  const Target& target_;
  Slots slots_;
  TaskList tasks_;
  graph::ValueMap<Value> values_;
  int ops_ = 0;  ///< With a kernel, so far.
};

}  // namespace

Schedule fuse(const Function& function, const Target& target) {
  return Fuser(function, target).run();
}

}  // namespace weft::compiler
