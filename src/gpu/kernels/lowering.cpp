#include "gpu/kernels/lowering.h"

#include <algorithm>
#include <cmath>

#include "gpu/kernels/kernels.h"
#include "ops/attention.h"
#include "ops/convolution.h"
#include "ops/delta_rule.h"
#include "ops/experts.h"
#include "ops/indexing.h"
#include "ops/loss.h"
#include "ops/matmul.h"
#include "ops/packed.h"
#include "ops/rows.h"
#include "ops/sample.h"
#include "ops/scan.h"
#include "ops/short_convolution.h"
#include "ops/sort.h"

namespace weft::gpu {
namespace {

using Types = std::vector<graph::Type>;

bool has_few_rows(const Task& matmul) { return matmul.inputs[0].shape.end()[-2] <= kMostGemvRows; }

bool is_f64_product(const Task& matmul) { return matmul.inputs[0].dtype == DType::F64; }

void lower_matmul(Lowering& lowering, const Task& task) {
  if (is_f64_product(task)) return lower_gemm_f64(lowering, task);
  (has_few_rows(task) ? lower_gemv : lower_gemm)(lowering, task);
}

void lower_expert_product(Lowering& lowering, const Task& task) {
  const bool is_gathered =
      task.op->as<ops::ExpertProduct>()->kind == ops::ExpertProduct::Kind::Gathered;
  (is_gathered ? lower_gemv : lower_gemm)(lowering, task);
}

/// Its sort is quadratic, which only wide rows pay for.
bool serves_sum_rows(const graph::Op& op, const Types& inputs, const Capabilities& /*device*/) {
  const Shape& updates = inputs[1].shape;
  return !op.as<ops::SumRows>()->suits_product(inputs[1]) &&
         updates[0] <= std::max<std::int64_t>(2048, 128 * updates[1]);
}

/// Only the kernel for few tokens rotates, and it does so four pairs at a time.
bool serves_cached_attention(const graph::Op& op, const Types& inputs, const Capabilities& device) {
  const Shape& q = inputs[0].shape;
  if (!op.as<ops::CachedAttention>()->rotates(inputs.size())) return q[3] <= kWidestHead;
  return q[3] <= kWidestHead && q[1] <= kMostDecodedTokens && q[3] % 4 == 0 &&
         inputs[ops::CachedAttention::kRotation].shape[3] % 4 == 0 &&
         std::ssize(inputs) < device.bindings;
}

bool serves_convolution(const graph::Op& /*op*/, const Types& inputs,
                        const Capabilities& /*device*/) {
  return !ops::is_depthwise(inputs[0]);
}

/// Serves inputs of which the one at `Input` has a last extent of at most `Most`.
template <std::int64_t Most, int Input = 0>
bool serves_up_to(const graph::Op& /*op*/, const Types& inputs, const Capabilities& /*device*/) {
  return inputs[Input].shape.back() <= Most;
}

enum Trait : std::uint8_t {
  Epilogue = 1,  ///< Its kernel applies one.
  Doubles = 2,   ///< It handles f64. The other kernels compute in f32.
  Choices = 4,   ///< Lowering it may offer a `Choice`.
  Attends = 8,   ///< It needs the layout of the matrix unit's tiles.
};

struct Entry {
  const std::type_info& op;
  void (*lower)(Lowering&, const Task&);
  int traits = 0;
  /// If set, other inputs take the op's composite.
  bool (*serves)(const graph::Op&, const Types&, const Capabilities&) = nullptr;
};

const Entry* find_entry(const graph::Op& op) {
  static const auto entries = std::to_array<Entry>({
      {typeid(ops::Matmul), lower_matmul, Epilogue | Doubles | Choices},
      {typeid(ops::PackedMatmul), lower_matmul, Epilogue | Choices},
      {typeid(ops::PackedMatmulGradient), lower_gemm, Epilogue | Choices},
      {typeid(ops::ExpertProduct), lower_expert_product, Epilogue | Choices},
      {typeid(ops::Convolution), lower_convolution, Epilogue | Choices, serves_convolution},
      {typeid(ops::ConvolutionWeightGradient), lower_convolution_weight_gradient, Choices,
       serves_convolution},
      {typeid(ops::Route), lower_route, 0, serves_up_to<kMostExperts>},
      {typeid(ops::GroupByExpert), lower_group_by_expert},
      {typeid(ops::Unpack), lower_unpack, Epilogue},
      {typeid(ops::Reduce), lower_reduce, Doubles},
      {typeid(ops::TakeRows), lower_take_rows, Epilogue | Doubles},
      {typeid(ops::SumRows), lower_sum_rows, Epilogue | Doubles, serves_sum_rows},
      {typeid(ops::Gather), lower_gather, Epilogue | Doubles},
      {typeid(ops::FindLast), lower_find_last, Doubles},
      {typeid(ops::Scan), lower_scan, Doubles},
      {typeid(ops::ArgSort), lower_arg_sort, Doubles},
      {typeid(ops::Norm), lower_norm, Epilogue, serves_up_to<kWidestNorm>},
      {typeid(ops::NormGradient), lower_norm_gradient, Epilogue, serves_up_to<kWidestNorm>},
      {typeid(ops::Attention), lower_attention, Choices | Attends, serves_up_to<kWidestHead>},
      {typeid(ops::AttentionGradient), lower_attention_gradient, Choices | Attends,
       serves_up_to<kWidestHead>},
      {typeid(ops::CachedAttention), lower_cached_attention, Choices | Attends,
       serves_cached_attention},
      {typeid(ops::DeltaRule), lower_delta_rule, Choices, serves_up_to<kWidestHead>},
      {typeid(ops::ContinuedConvolution), lower_continued_convolution, Epilogue,
       serves_up_to<kMostTaps, 1>},
      {typeid(ops::CrossEntropy), lower_cross_entropy},
      {typeid(ops::Sample), lower_sample},
  });
  for (const Entry& entry : entries) {
    if (entry.op == typeid(op)) return &entry;
  }
  return nullptr;
}

bool has_trait(const graph::Op* op, Trait trait) {
  const Entry* entry = op ? find_entry(*op) : nullptr;
  return entry && (entry->traits & trait) != 0;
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
    for (const Binding& binding : launch.bindings) {
      if (binding.slot != kConstantsSlot) step->slots.push_back(binding.slot);
    }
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

bool has_kernel(const graph::Op& op, const Types& inputs, const Capabilities& device) {
  const Entry* entry = find_entry(op);
  const bool has_doubles = std::ranges::count(inputs, DType::F64, &graph::Type::dtype) > 0;
  return entry && (!has_doubles || has_trait(&op, Doubles)) &&
         (!entry->serves || entry->serves(op, inputs, device));
}

bool takes_epilogue(const graph::Op& op) { return has_trait(&op, Epilogue); }

bool has_choices(const Task& task) {
  if (task.op && task.op->as<ops::Matmul>()) return !has_few_rows(task) && !is_f64_product(task);
  return has_trait(task.op.get(), Choices);
}

bool attends(const Task& task) { return has_trait(task.op.get(), Attends); }

void lower(Lowering& lowering, const Task& task) {
  if (task.op) {
    find_entry(*task.op)->lower(lowering, task);
  } else {
    lower_map(lowering, *task.epilogue);
  }
}

}  // namespace weft::gpu
