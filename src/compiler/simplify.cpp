#include <algorithm>
#include <string>
#include <unordered_map>

#include "compiler/formula.h"
#include "compiler/passes.h"
#include "ops/channels.h"
#include "ops/classifier.h"
#include "ops/common.h"
#include "ops/elementwise.h"
#include "ops/source.h"
#include "ops/view.h"

namespace weft::compiler {
namespace {

using graph::made_by;
using graph::Type;
using ops::Scalar;
using OpPointer = std::shared_ptr<const graph::Op>;

bool is_empty(const Tensor& x) { return x.count() == 0; }

bool is_constant(const Tensor& x, double value) {
  const auto* constant = made_by<ops::Constant>(x);
  return constant != nullptr && constant->value == value;
}

const Tensors& inputs_of(const Tensor& x) { return graph::node_of(x).inputs; }

/// Whether `x` is a member of a flat Variable whose members are so small, as an adapter's matrices
/// are, that a dispatch for each would cost more than the work.
bool is_small_member(const Tensor& x) {
  constexpr std::int64_t kLargestMean = 1 << 17;
  if (made_by<ops::Reshape>(x) == nullptr) return false;
  const auto* split = made_by<ops::Split>(inputs_of(x)[0]);
  if (split == nullptr) return false;
  const Tensor& flat = inputs_of(inputs_of(x)[0])[0];
  return !graph::node_of(flat).op && flat.rank() == 1 &&
         flat.count() <= kLargestMean * std::ssize(split->sizes);
}

bool is_to_channels_first(const ops::Permute& permute) {
  const auto* move = permute.as<ops::MoveChannels>();
  return move != nullptr && move->to == ops::MoveChannels::To::First;
}

/// Whether `x` is a view of an image whose channels lie last in memory.
bool has_channels_last(const Tensor& x) {
  const auto* permute = made_by<ops::Permute>(x);
  return permute != nullptr && is_to_channels_first(*permute);
}

/// Builds the graph anew, node by node in the old order, so that the order stays the schedule.
class Rewriter {
 public:
  Rewriter(const Target& target, Device device) : target_(target), device_(std::move(device)) {}

  /// The rewritten `results`, given what stands for each tensor at which their graph ends.
  Tensors rewrite(const Tensors& results, graph::ValueMap<Tensor> known) {
    const auto looked_up = [&](Tensors tensors) {
      for (Tensor& x : tensors) x = known.at(graph::id_of(x));
      return tensors;
    };
    const graph::Subgraph old =
        graph::subgraph(results, [&](const Tensor& x) { return known.contains(graph::id_of(x)); });
    for (const auto& node : old.nodes) {
      const Tensors outputs = build(node->op, looked_up(node->inputs));
      for (int i = 0; i < std::ssize(outputs); ++i) known.try_emplace({node.get(), i}, outputs[i]);
    }
    return looked_up(results);
  }

 private:
  /// The simplest outputs of `op` on inputs that are already rewritten.
  Tensors build(const OpPointer& op, const Tensors& inputs) {
    if (op->as<ops::Barrier>() != nullptr && !is_empty(inputs[0])) return graph::apply(op, inputs);
    if (op->as<ops::Identity>() != nullptr) return inputs;

    std::string key = op->describe();
    for (const Tensor& input : inputs) {
      key += concat(' ', graph::node_of(input).sequence, '.', graph::Access::output(input));
    }
    if (const auto found = built_.find(key); found != built_.end()) return found->second;

    Tensors outputs = folded(op, inputs);
    if (outputs.empty()) outputs = expanded(op, inputs);
    if (outputs.empty()) outputs = graph::apply(op, inputs, device_);
    return built_[key] = outputs;
  }

  template <class Kind, class... Attributes>
  Tensors build(const Tensors& inputs, const Attributes&... attributes) {
    return build(std::make_shared<const Kind>(attributes...), inputs);
  }

  Tensors constants(double value, const std::vector<Type>& types) {
    Tensors all;
    for (const Type& type : types) all.push_back(build<ops::Constant>({}, value, type)[0]);
    return all;
  }

  /// The composite of an op without a kernel, itself rewritten; else nothing.
  Tensors expanded(const OpPointer& op, const Tensors& inputs) {
    if (is_structural(*op)) return {};
    const bool may_have_kernel = op->as<ops::ClassifierLoss>() == nullptr;
    if (may_have_kernel && target_.has_kernel(*op, graph::types_of(inputs))) return {};
    graph::ValueMap<Tensor> known;
    for (const Tensor& input : inputs) known[graph::id_of(input)] = input;
    return rewrite(op->composite(inputs), std::move(known));
  }

  /// Something simpler than the op, if a rule finds it; else nothing.
  Tensors folded(const OpPointer& op, const Tensors& inputs) {
    if (op->as<ops::Constant>() != nullptr) return {};
    const std::vector<Type> types = op->infer(graph::types_of(inputs));
    if (const auto* arange = op->as<ops::Arange>()) {
      return arange->count <= 1 ? constants(0, types) : Tensors{};
    }
    if (op->as<ops::Concatenate>() != nullptr) return fold_concatenate(op, inputs, types);
    if (std::any_of(inputs.begin(), inputs.end(), is_empty)) return fold_empty(*op, inputs, types);
    if (const auto* elementwise = op->as<ops::Elementwise>()) {
      if (std::ranges::any_of(inputs, has_channels_last)) return with_channels_last(op, inputs);
      return fold_elementwise(*elementwise, inputs);
    }
    return is_structural(*op) ? fold_view(*op, inputs[0], types) : Tensors{};
  }

  /// What is computed from nothing is a sum of no terms, or leaves its input as it is.
  Tensors fold_empty(const graph::Op& op, const Tensors& inputs, const std::vector<Type>& types) {
    Tensors outputs = constants(0, types);
    if (const auto overwrite = op.overwrite())
      outputs[overwrite->output] = inputs[overwrite->input];
    return outputs;
  }

  Tensors fold_concatenate(const OpPointer& op, const Tensors& inputs,
                           const std::vector<Type>& types) {
    Tensors parts = inputs;
    std::erase_if(parts, is_empty);
    if (parts.empty()) return constants(0, types);
    if (parts.size() == 1) return parts;
    return parts.size() < inputs.size() ? build(op, parts) : Tensors{};
  }

  Tensors fold_view(const graph::Op& op, const Tensor& x, const std::vector<Type>& types) {
    if (const auto* constant = made_by<ops::Constant>(x)) return constants(constant->value, types);
    if (const auto* permute = op.as<ops::Permute>()) return fold_permute(*permute, x, types[0]);
    if (const auto* split = op.as<ops::Split>()) return fold_split(*split, x, types);
    if (types[0] == graph::type_of(x)) return {x};
    if (op.as<ops::Reshape>() != nullptr && made_by<ops::Reshape>(x) != nullptr) {
      return build<ops::Reshape>(inputs_of(x), types[0].shape);
    }
    return {};
  }

  Tensors fold_permute(const ops::Permute& permute, const Tensor& x, const Type& type) {
    std::vector<int> axes = permute.axes;
    if (const auto* inner = made_by<ops::Permute>(x); inner && !is_to_channels_first(permute)) {
      for (int& axis : axes) axis = inner->axes[axis];
      return build<ops::Permute>(inputs_of(x), axes);
    }
    std::erase_if(axes, [&](int axis) { return x.size(axis) == 1; });
    const bool keeps_order = std::is_sorted(axes.begin(), axes.end());
    return keeps_order ? build<ops::Reshape>({x}, type.shape) : Tensors{};
  }

  Tensors fold_split(const ops::Split& split, const Tensor& x, const std::vector<Type>& types) {
    if (made_by<ops::Concatenate>(x) != nullptr && graph::types_of(inputs_of(x)) == types) {
      return inputs_of(x);
    }
    if (std::find(split.sizes.begin(), split.sizes.end(), 0) == split.sizes.end()) {
      return types.size() == 1 ? Tensors{x} : Tensors{};
    }
    std::vector<std::int64_t> sizes = split.sizes;
    std::erase(sizes, 0);
    const Tensors parts = build<ops::Split>({x}, split.axis, sizes);
    Tensors outputs = constants(0, types);
    auto part = parts.begin();
    for (Tensor& output : outputs) {
      if (!is_empty(output)) output = *part++;
    }
    return outputs;
  }

  /// An elementwise op in the order in which such an image lies; see ops/channels.h.
  Tensors with_channels_last(const OpPointer& op, Tensors inputs) {
    using To = ops::MoveChannels::To;
    const int rank = inputs[0].rank();
    for (Tensor& x : inputs) x = build<ops::MoveChannels>({x}, rank, To::Last)[0];
    return build<ops::MoveChannels>(build(op, inputs), rank, To::First);
  }

  Tensors fold_elementwise(const ops::Elementwise& op, const Tensors& inputs) {
    const Tensor& a = inputs[0];
    switch (op.function) {
      case Scalar::Add:
      case Scalar::Multiply: {
        const double neutral = op.function == Scalar::Add ? 0 : 1;
        if (is_constant(a, neutral)) return {inputs[1]};
        return is_constant(inputs[1], neutral) ? Tensors{a} : Tensors{};
      }
      case Scalar::Subtract: return is_constant(inputs[1], 0) ? Tensors{a} : Tensors{};
      case Scalar::Divide: return is_constant(inputs[1], 1) ? Tensors{a} : Tensors{};
      case Scalar::Cast:
      case Scalar::Narrow: return fold_conversion(op, a);
      default: return {};
    }
  }

  // A conversion moves ahead of a permutation. So W and its transpose share one narrowed copy, and
  // a gradient's two transposes meet and cancel.
  Tensors fold_conversion(const ops::Elementwise& op, const Tensor& x) {
    if (is_constant(x, 0)) return constants(0, {{x.shape(), op.dtype}});
    if (op.function == Scalar::Narrow && is_small_member(x)) return narrow_member(op, x);
    const auto* permute = made_by<ops::Permute>(x);
    if (permute == nullptr || ops::widened(x.dtype()) != ops::widened(op.dtype)) return {};
    return build<ops::Permute>(build<ops::Elementwise>(inputs_of(x), op.function, op.dtype),
                               permute->axes);
  }

  // One kernel narrows the whole flat Variable, for all of its members.
  Tensors narrow_member(const ops::Elementwise& op, const Tensor& x) {
    const Tensor& part = inputs_of(x)[0];
    const Tensors flat = build<ops::Elementwise>(inputs_of(part), op.function, op.dtype);
    const Tensors parts = build(graph::node_of(part).op, flat);
    return build<ops::Reshape>({parts[graph::Access::output(part)]}, x.shape());
  }

  const Target& target_;
  Device device_;
  std::unordered_map<std::string, Tensors> built_;  ///< By the op's description and its inputs.
};

}  // namespace

Function simplify(const Function& function, const Target& target) {
  Function simple = function;
  graph::ValueMap<Tensor> known;
  for (Tensor& input : simple.inputs) {
    const graph::ValueId id = graph::id_of(input);
    known[id] = input = graph::leaf(graph::type_of(input), input.device());
  }
  const Tensors old = function.outputs();
  const Tensors outputs = Rewriter(target, old.at(0).device()).rewrite(old, std::move(known));
  auto output = outputs.begin();
  for (Tensor& result : simple.results) result = *output++;
  for (Function::Update& update : simple.updates) update.value = *output++;
  return simple;
}

}  // namespace weft::compiler
