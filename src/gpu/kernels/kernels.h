#pragma once

#include "gpu/kernels/lowering.h"
#include "ops/reduce.h"

// One function per op, each of which adds the dispatches of a task.

namespace weft::gpu {

/// A norm keeps its row in the registers of one workgroup.
inline constexpr std::int64_t kWidestNorm = 16384;
/// Attention keeps a head in the registers of a few threads.
inline constexpr std::int64_t kWidestHead = 512;
/// The router keeps the logits of all experts in the registers of one workgroup.
inline constexpr std::int64_t kMostExperts = 2048;
/// A short convolution keeps the inputs of its taps in registers.
inline constexpr std::int64_t kMostTaps = 8;
/// Up to this many rows, a product is bound by reading its right operand, and is done as a GEMV.
inline constexpr std::int64_t kMostGemvRows = 8;
/// Attention takes this many new tokens of a sequence one by one, and more as a tile.
inline constexpr std::int64_t kMostDecodedTokens = 8;

void lower_map(Lowering& lowering, const compiler::Formula& formula);
void lower_reduce(Lowering& lowering, const Task& task);
/// Reduces `input` [outer, length, inner] to `output`.
void reduce_view(Lowering& lowering, ops::Reduction reduction, const View& input,
                 const View& output);
void lower_gemm(Lowering& lowering, const Task& task);
void lower_gemm_f64(Lowering& lowering, const Task& task);
void lower_gemv(Lowering& lowering, const Task& task);
void lower_convolution(Lowering& lowering, const Task& task);
void lower_convolution_weight_gradient(Lowering& lowering, const Task& task);
void lower_unpack(Lowering& lowering, const Task& task);
void lower_take_rows(Lowering& lowering, const Task& task);
void lower_sum_rows(Lowering& lowering, const Task& task);
void lower_gather(Lowering& lowering, const Task& task);
void lower_find_last(Lowering& lowering, const Task& task);
void lower_scan(Lowering& lowering, const Task& task);
void lower_arg_sort(Lowering& lowering, const Task& task);
void lower_norm(Lowering& lowering, const Task& task);
void lower_norm_gradient(Lowering& lowering, const Task& task);
void lower_attention(Lowering& lowering, const Task& task);
void lower_attention_gradient(Lowering& lowering, const Task& task);
void lower_cached_attention(Lowering& lowering, const Task& task);
void lower_route(Lowering& lowering, const Task& task);
void lower_group_by_expert(Lowering& lowering, const Task& task);
void lower_delta_rule(Lowering& lowering, const Task& task);
void lower_continued_convolution(Lowering& lowering, const Task& task);
void lower_cross_entropy(Lowering& lowering, const Task& task);
void lower_sample(Lowering& lowering, const Task& task);

}  // namespace weft::gpu
