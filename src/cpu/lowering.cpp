#include "cpu/lowering.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <typeinfo>

#include "base/fail.h"
#include "ops/attention.h"
#include "ops/convolution.h"
#include "ops/delta_rule.h"
#include "ops/experts.h"
#include "ops/indexing.h"
#include "ops/loss.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/packed.h"
#include "ops/reduce.h"
#include "ops/rows.h"
#include "ops/sample.h"
#include "ops/scan.h"
#include "ops/sort.h"

namespace weft::cpu {
namespace {

using compiler::Task;
using compiler::View;

struct Entry {
  const std::type_info& op;
  std::string_view name;
  Job (*bind)(const Binding&);
  /// The other ops take their composite in f64.
  bool handles_f64 = false;
};

const Entry* find_entry(const graph::Op& op) {
  static const std::array<Entry, 22> entries{{
      {typeid(ops::Matmul), "matmul", bind_matmul, true},
      {typeid(ops::PackedMatmul), "packed_matmul", bind_packed_matmul},
      {typeid(ops::ExpertProduct), "expert_product", bind_expert_product},
      {typeid(ops::Convolution), "convolution", bind_convolution},
      {typeid(ops::ConvolutionWeightGradient), "convolution_weight_gradient",
       bind_convolution_weight_gradient},
      {typeid(ops::DeltaRule), "delta_rule", bind_delta_rule},
      {typeid(ops::Unpack), "unpack", bind_unpack},
      {typeid(ops::Reduce), "reduce", bind_reduce, true},
      {typeid(ops::TakeRows), "take_rows", bind_take_rows, true},
      {typeid(ops::SumRows), "sum_rows", bind_sum_rows},
      {typeid(ops::Gather), "gather", bind_gather, true},
      {typeid(ops::ScatterAdd), "scatter_add", bind_scatter_add, true},
      {typeid(ops::FindLast), "find_last", bind_find_last, true},
      {typeid(ops::Scan), "scan", bind_scan, true},
      {typeid(ops::ArgSort), "arg_sort", bind_arg_sort, true},
      {typeid(ops::Norm), "norm", bind_norm},
      {typeid(ops::NormGradient), "norm_gradient", bind_norm_gradient},
      {typeid(ops::Attention), "attention", bind_attention},
      {typeid(ops::AttentionGradient), "attention_gradient", bind_attention_gradient},
      {typeid(ops::CachedAttention), "cached_attention", bind_cached_attention},
      {typeid(ops::CrossEntropy), "cross_entropy", bind_cross_entropy},
      {typeid(ops::Sample), "sample", bind_sample},
  }};
  for (const Entry& entry : entries) {
    if (entry.op == typeid(op)) return &entry;
  }
  return nullptr;
}

bool is_convolution(const graph::Op& op) {
  return op.as<ops::Convolution>() || op.as<ops::ConvolutionWeightGradient>();
}

/// Each product of attention takes 2 · D for a query and a key, and a causal mask hides half.
double attention_flops(const Task& task, const ops::AttentionSpec& spec, int products) {
  const auto pairs = static_cast<double>(task.inputs[0].count() * task.inputs[1].shape[1]);
  return products * pairs * (spec.causal ? 1 : 2);
}

double count_flops(const Task& task) {
  if (!task.op) return 0;
  if (task.op->as<ops::Matmul>() || task.op->as<ops::PackedMatmul>()) {
    return 2 * static_cast<double>(task.inputs[0].count() * task.outputs[0].shape.back());
  }
  if (const auto* op = task.op->as<ops::ExpertProduct>()) {
    const bool sums_pairs = op->kind == ops::ExpertProduct::Kind::WeightGradient;
    const View& counted = sums_pairs ? task.inputs[1] : task.outputs[0];
    return 2 * static_cast<double>(counted.count() * task.inputs[0].shape.back());
  }
  if (is_convolution(*task.op)) {
    const bool is_forward = task.op->as<ops::Convolution>() != nullptr;
    const View& weights = is_forward ? task.inputs[1] : task.outputs[0];
    const View& sums = is_forward ? task.outputs[0] : task.inputs[1];
    return 2 * static_cast<double>(sums.count()) *
           static_cast<double>(weights.shape[2] * weights.shape[3] * weights.shape[4]);
  }
  if (const auto* op = task.op->as<ops::Attention>()) return attention_flops(task, op->spec, 2);
  if (const auto* op = task.op->as<ops::AttentionGradient>()) {
    return attention_flops(task, op->spec, 5);
  }
  return 0;
}

void add_traffic(const View& view, Kernel& kernel) {
  if (!view.exists()) return;
  auto bytes = static_cast<double>(size_of(view.dtype));
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.strides[axis] != 0) bytes *= static_cast<double>(view.shape[axis]);
  }
  kernel.bytes += bytes;
  if (std::count(kernel.slots.begin(), kernel.slots.end(), view.slot) == 0) {
    kernel.slots.push_back(view.slot);
  }
}

void add_traffic(const std::optional<compiler::Formula>& formula, Kernel& kernel) {
  if (!formula) return;
  for (const compiler::Term& term : formula->terms) add_traffic(term.view, kernel);
  for (const compiler::Store& store : formula->stores) add_traffic(store.view, kernel);
}

}  // namespace

bool has_kernel(const graph::Op& op, const std::vector<graph::Type>& inputs) {
  const Entry* entry = find_entry(op);
  if (is_convolution(op) && ops::is_depthwise(inputs[0])) return false;
  const auto is_f64 = [](const graph::Type& type) { return type.dtype == DType::F64; };
  return entry != nullptr && (entry->handles_f64 || std::ranges::none_of(inputs, is_f64));
}

std::shared_ptr<const Kernel> lower(const Task& task) {
  auto kernel = std::make_shared<Kernel>();
  kernel->task = task;
  if (task.op) {
    const Entry* entry = find_entry(*task.op);
    if (entry == nullptr) {
      fail(ErrorKind::Unsupported, "The CPU has no kernel for ", task.op->describe(), ".");
    }
    kernel->bind = entry->bind;
    kernel->name = concat(entry->name, " ", task.inputs[0].shape);
    if (task.op->as<ops::Matmul>() || is_convolution(*task.op))
      kernel->name += concat(" x ", task.inputs[1].shape);
    if (const auto* op = task.op->as<ops::PackedMatmul>()) {
      kernel->name +=
          concat(" x ", op->packing.name, " ", Shape{task.inputs[1].shape[0], op->packing.width});
    }
  } else {
    kernel->bind = bind_elementwise;
    kernel->name = concat("elementwise [", task.epilogue->count, "]");
  }
  kernel->flops = count_flops(task);
  for (const View& view : task.inputs) add_traffic(view, *kernel);
  for (const View& view : task.outputs) add_traffic(view, *kernel);
  add_traffic(task.prologue, *kernel);
  add_traffic(task.epilogue, *kernel);
  return kernel;
}

}  // namespace weft::cpu
