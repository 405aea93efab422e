#include "gpu/kernels/lowering.h"

#include <algorithm>
#include <cmath>

#include "gpu/kernels/kernels.h"
#include "ops/attention.h"
#include "ops/indexing.h"
#include "ops/loss.h"
#include "ops/matmul.h"
#include "ops/packed.h"
#include "ops/rows.h"
#include "ops/sample.h"
#include "ops/scan.h"
#include "ops/sort.h"

namespace weft::gpu {
namespace {

bool is_product(const graph::Op& op) { return op.as<ops::Matmul>() || op.as<ops::PackedMatmul>(); }

bool has_few_rows(const Task& matmul) {
  const Shape& a = matmul.inputs[0].shape;
  return a[a.size() - 2] <= kMostGemvRows;
}

bool is_f64_product(const Task& matmul) { return matmul.inputs[0].dtype == DType::F64; }

/// The other kernels compute in f32, so their ops take their composite in f64.
bool handles_f64(const graph::Op& op) {
  return op.as<ops::Matmul>() || op.as<ops::Reduce>() || op.as<ops::TakeRows>() ||
         op.as<ops::SumRows>() || op.as<ops::Gather>() || op.as<ops::FindLast>() ||
         op.as<ops::Scan>() || op.as<ops::ArgSort>();
}

void lower_matmul(Lowering& lowering, const Task& task) {
  if (is_f64_product(task)) return lower_gemm_f64(lowering, task);
  (has_few_rows(task) ? lower_gemv : lower_gemm)(lowering, task);
}

using Lower = void (*)(Lowering&, const Task&);

Lower find_kernel(const graph::Op& op) {
  if (is_product(op)) return lower_matmul;
  if (op.as<ops::PackedMatmulGradient>()) return lower_gemm;
  if (op.as<ops::Unpack>()) return lower_unpack;
  if (op.as<ops::Reduce>()) return lower_reduce;
  if (op.as<ops::TakeRows>()) return lower_take_rows;
  if (op.as<ops::SumRows>()) return lower_sum_rows;
  if (op.as<ops::Gather>()) return lower_gather;
  if (op.as<ops::FindLast>()) return lower_find_last;
  if (op.as<ops::Scan>()) return lower_scan;
  if (op.as<ops::ArgSort>()) return lower_arg_sort;
  if (op.as<ops::Norm>()) return lower_norm;
  if (op.as<ops::NormGradient>()) return lower_norm_gradient;
  if (op.as<ops::Attention>()) return lower_attention;
  if (op.as<ops::AttentionGradient>()) return lower_attention_gradient;
  if (op.as<ops::CachedAttention>()) return lower_cached_attention;
  if (op.as<ops::CrossEntropy>()) return lower_cross_entropy;
  if (op.as<ops::Sample>()) return lower_sample;
  return nullptr;
}

}  // namespace

void Lowering::add(const std::string& name, const Cost& cost, const Kernel::Function& function) {
  if (skips_kernels_) return;
  const auto work_of = [&](const Launch& launch) {
    return (cost.most_work * launch.share) + (kWorkPerByte * launch.bytes);
  };
  std::vector<Launch> launches = Kernel::build(name, function, device_);
  // A submission cannot end within a dispatch. Cutting one costs a shader for each piece, so one
  // that is only a little too long stays whole.
  double longest = 0;
  for (const Launch& launch : launches) longest = std::max(longest, work_of(launch));
  const auto pieces = static_cast<int>(std::ceil(longest / (2 * device_.submission_work)));
  if (pieces > 1) launches = Kernel::build(name, function, device_, pieces);

  for (Launch& launch : launches) {
    const auto step = std::make_shared<Step>();
    step->name = name;
    step->flops = cost.flops * launch.share;
    step->work = work_of(launch);
    step->bytes = launch.bytes;
    for (const Binding& binding : launch.bindings) step->slots.push_back(binding.slot);
    launch.shader.variant = variant_;
    step->launch = std::move(launch);
    kernels_.push_back(step);
  }
}

void Lowering::choose(const Choice& choice) {
  if (const Variant* variant = chooser_(choice)) add(*variant);
}

void Lowering::add(const Variant& variant) {
  variant_ = variant.name;
  variant.lower(*this);
  variant_.clear();
}

bool has_kernel(const graph::Op& op, const std::vector<graph::Type>& inputs) {
  const auto is_f64 = [](const graph::Type& type) { return type.dtype == DType::F64; };
  if (!handles_f64(op) && std::any_of(inputs.begin(), inputs.end(), is_f64)) return false;
  if (op.as<ops::CachedAttention>() && inputs.size() > ops::CachedAttention::kRotation) {
    // Only the kernel for one token rotates, and it does so four pairs at a time.
    if (inputs[0].shape[1] != 1 || inputs[0].shape[3] % 8 != 0) return false;
  }
  if (const auto* sum = op.as<ops::SumRows>()) {
    // Its sort is quadratic, which only wide rows pay for.
    const Shape& updates = inputs[1].shape;
    return !sum->suits_product(inputs[1]) &&
           updates[0] <= std::max<std::int64_t>(2048, 128 * updates[1]);
  }
  if (op.as<ops::Norm>() || op.as<ops::NormGradient>()) return inputs[0].shape[1] <= kWidestNorm;
  if (op.as<ops::Attention>() || op.as<ops::AttentionGradient>() || op.as<ops::CachedAttention>()) {
    return inputs[0].shape[3] <= kWidestHead;
  }
  return find_kernel(op) != nullptr;
}

bool takes_epilogue(const graph::Op& op) {
  return is_product(op) || op.as<ops::PackedMatmulGradient>() || op.as<ops::Unpack>() ||
         op.as<ops::TakeRows>() || op.as<ops::SumRows>() || op.as<ops::Gather>() ||
         op.as<ops::Norm>() || op.as<ops::NormGradient>();
}

bool has_choices(const Task& task) {
  if (!task.op) return false;
  if (task.op->as<ops::Matmul>()) return !has_few_rows(task) && !is_f64_product(task);
  return task.op->as<ops::PackedMatmul>() || task.op->as<ops::PackedMatmulGradient>() ||
         task.op->as<ops::Attention>() || task.op->as<ops::AttentionGradient>() ||
         task.op->as<ops::CachedAttention>();
}

void lower(Lowering& lowering, const Task& task) {
  if (task.op) {
    find_kernel (*task.op)(lowering, task);
  } else {
    lower_map(lowering, *task.epilogue);
  }
}

}  // namespace weft::gpu
