#include <weft/quantized.h>

#include <cmath>

#include "base/fail.h"
#include "ops/common.h"
#include "ops/packed.h"
#include "ops/table.h"
#include "quant/rows.h"
#include "quant/types.h"
#include "support/devices.h"

namespace weft::test {
namespace {

/// Random quantised weights [n, k], scaled so that sums of k products stay near 1.
struct Weights {
  BlockType type;
  std::int64_t k = 0;
  std::int64_t n = 0;

  [[nodiscard]] std::string name(const std::string& kind, std::int64_t m) const {
    return concat(kind, "_", type, "_", m, "x", k, "x", n);
  }

  [[nodiscard]] QuantizedMatrix beside(const Tensor& x) const {
    ThreadPool pool(1);
    const Shape shape{n, quant::row_words(type, k)};
    std::vector<std::uint32_t> words(element_count(shape));
    quant::pack_random(type, k, 1 / std::sqrt(static_cast<float>(k)), 1, words, pool);
    return {tensor(words, shape, x.device()), type, k};
  }
};

/// Three blocks leave a plane of f16 scales half a word over.
std::int64_t odd_width(BlockType type) { return 3 * quant::info_of(type).block_size; }

Case& add_layer(Table& table, const std::string& kind, std::int64_t m, const Weights& w) {
  return table.add(w.name(kind, m), {floats({m, w.k}), floats({w.n})},
                   [w](const Tensors& x) { return Tensors{project(x[0], w.beside(x[0]), x[1])}; });
}

/// The product by which a gradient passes a quantised matrix.
Case& add_backward(Table& table, const std::string& kind, std::int64_t m, const Weights& w) {
  const auto function = [w](const Tensors& x) {
    const QuantizedMatrix matrix = w.beside(x[0]);
    return Tensors{graph::make<ops::PackedMatmulGradient>(
        {ops::mixed_operand(x[0]), matrix.packed()}, ops::packing_of(matrix))};
  };
  return table.add(w.name(kind, m), {floats({m, w.n})}, function).forward_only();
}

void add_unpack(Table& table, const Weights& w) {
  // The argument only names the device.
  table
      .add(concat("packed_unpack_", w.type), {floats({1})},
           [w](const Tensors& x) { return Tensors{dequantize(w.beside(x[0]))}; })
      .forward_only();
}

Case& add_normed(Table& table, const Weights& w) {
  return table
      .add(w.name("packed_gemv_rms_norm", 3), {floats({3, w.k}, -1, 3), floats({w.k}, 0.5F, 1.5F)},
           [w](const Tensors& x) { return Tensors{project(rms_norm(x[0], x[1]), w.beside(x[0]))}; })
      .forward_only();
}

}  // namespace

// The weights are no `Input`, so the table cannot see their size. Those of cases whose inputs fit a
// binding of "tiny_limits" fit one too, save in the paged case.
void add_packed_cases(Table& table) {
  for (const quant::TypeInfo& info : quant::all_types()) {
    add_unpack(table, {info.type, odd_width(info.type), 2});
    add_layer(table, "packed_gemv", 1, {info.type, odd_width(info.type), 9}).forward_only();
    // The CPU has another kernel for rows of whole 256s.
    if (info.block_size < 256)
      add_layer(table, "packed_gemv", 1, {info.type, 512, 5}).forward_only();
  }
  for (const BlockType type : {BlockType::Q4_K, BlockType::Q6_K, BlockType::Q5_0}) {
    const std::int64_t k = type == BlockType::Q5_0 ? 576 : 512;
    add_normed(table, {type, k, 13});
    add_layer(table, "packed_gemm", 33, {type, k, 45}).forward_only();
    add_layer(table, "packed_gemm_mixed", 64, {type, k, 128}).mixed().forward_only();
  }
  add_layer(table, "packed_gemm_bf16", 64, {BlockType::Q4_K, 512, 256})
      .mixed(Precision::MixedBf16)
      .forward_only();
  add_backward(table, "packed_backward_bf16", 37, {BlockType::Q8_0, 256, 70})
      .mixed(Precision::MixedBf16);
  add_layer(table, "packed_gradient", 5, {BlockType::Q4_0, 64, 7});
  add_backward(table, "packed_backward", 33, {BlockType::Q5_0, 96, 45});
  add_backward(table, "packed_backward_mixed", 37, {BlockType::Q6_K, 256, 70}).mixed();

  const Weights paged{BlockType::Q4_K, 256, 130};
  add_backward(table, "packed_backward_paged", 3, paged).paged();
  table
      .add("packed_paged", {floats({1, paged.k}), integers({3}, {129, 0, 57})},
           [paged](const Tensors& x) {
             const QuantizedMatrix matrix = paged.beside(x[0]);
             return Tensors{project(x[0], matrix), take_rows(matrix, x[1])};
           })
      .forward_only()
      .paged();
}

namespace {

/// Whole numbers up to 127, with that size in every 16, so that bytes hold them exactly. Each 32
/// have a power of two of their own, from 1/16 to 16 times the usual.
Input exact_in_bytes(std::int64_t m, std::int64_t k) {
  Input input{.shape = {m, k}, .values = random_values(m * k, 7, -127, 127)};
  for (std::int64_t i = 0; i < m * k; ++i) {
    const float level = i % 16 == i / 16 % 16 ? std::copysign(127.0F, input.values[i])
                                              : std::round(input.values[i]);
    input.values[i] = std::ldexp(level, static_cast<int>(i / 32 % 9) - 11);
  }
  return input;
}

/// Channels beyond f16's range beside usual ones, and a row far below it.
Input with_outliers(std::int64_t m, std::int64_t k) {
  Input input{.shape = {m, k}, .values = random_values(m * k, 8)};
  for (std::int64_t i = 0; i < m * k; ++i) {
    if (i % k / 64 == 1 && i / k % 3 == 0) input.values[i] *= 1e6F;
    if (i / k == 1) input.values[i] *= 1e-9F;
  }
  return input;
}

/// Each row of the result is divided by the size of its input, so that all rows count alike.
Case& add_scaled(Table& table, const std::string& kind, Input x, const Weights& w) {
  const std::int64_t m = x.shape[0];
  const auto function = [w](const Tensors& in) {
    const Tensor size = reshape(sqrt(mean(in[0] * in[0], {1})), {-1, 1});
    return Tensors{project(in[0], w.beside(in[0])) / size};
  };
  return table.add(w.name(kind, m), {std::move(x)}, function).forward_only();
}

void add_short_dense(Table& table, const std::string& name, DType half, bool is_transposed) {
  const Shape shape = is_transposed ? Shape{45, 200} : Shape{200, 45};
  table
      .add("short_sums_" + name, {floats({37, 200}), weights(shape, 200, half)},
           [=](const Tensors& x) {
             return Tensors{matmul(x[0], is_transposed ? transpose(x[1]) : x[1])};
           })
      .forward_only()
      .in_short_sums();
}

}  // namespace

void add_rounded_cases(Table& table) {
  for (const quant::TypeInfo& info : quant::all_types()) {
    const Weights w{info.type, odd_width(info.type), 21};
    add_scaled(table, "bytes_gemm", exact_in_bytes(19, w.k), w).in_bytes(0);
    add_scaled(table, "bytes_gemv", exact_in_bytes(1, w.k), w).in_bytes(0);
    add_scaled(table, "bytes_gemv", exact_in_bytes(3, w.k), w).in_bytes(0);
  }
  const Weights wide{BlockType::Q4_K, 2304, 70};
  add_layer(table, "bytes_gemm_large", 130, wide).in_bytes(1).forward_only();
  add_layer(table, "bytes_gemv_rows", 3, wide).in_bytes(1).forward_only();
  add_normed(table, {BlockType::Q6_K, 512, 14}).in_bytes(1);
  const Weights deep{BlockType::Q4_0, 4128, 9};
  table
      .add(deep.name("bytes_gemv_gated", 5), {floats({1, 5, deep.k}), floats({1, 5, deep.k})},
           [deep](const Tensors& x) {
             return Tensors{project(silu(x[0]) * x[1], deep.beside(x[0]))};
           })
      .in_bytes(1)
      .forward_only();
  add_layer(table, "bytes_gemm_bf16", 40, {BlockType::Q4_0, 96, 45})
      .mixed(Precision::MixedBf16)
      .in_bytes(1)
      .forward_only();
  add_scaled(table, "bytes_outliers", with_outliers(12, 256), {BlockType::Q4_K, 256, 24})
      .in_bytes(1);
  add_scaled(table, "bytes_outliers", with_outliers(2, 256), {BlockType::Q6_K, 256, 24})
      .in_bytes(1);
  add_backward(table, "bytes_backward", 33, {BlockType::Q5_0, 160, 70}).in_bytes(2);
  add_backward(table, "bytes_backward", 20, {BlockType::Q6_K, 256, 130}).in_bytes(2);

  add_layer(table, "short_sums", 33, {BlockType::Q5_0, 96, 45}).in_short_sums().forward_only();
  add_layer(table, "short_sums", 130, {BlockType::Q6_K, 1024, 70}).in_short_sums().forward_only();
  add_scaled(table, "short_sums_outliers", with_outliers(12, 256), {BlockType::Q4_K, 256, 24})
      .in_short_sums();
  add_short_dense(table, "f16", DType::F16, true);
  add_short_dense(table, "f16_by_rows", DType::F16, false);
  add_short_dense(table, "bf16", DType::BF16, true);
}

}  // namespace weft::test
