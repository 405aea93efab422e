#include "base/fail.h"
#include "ops/table.h"

namespace weft::test {
namespace {

/// [m, k] times [k, n]. In `layout`, a "t" says that an operand is stored transposed.
struct Product {
  std::int64_t m = 0;
  std::int64_t k = 0;
  std::int64_t n = 0;
  std::string layout = "nn";
  DType a_type = DType::F32;
  DType b_type = DType::F32;

  [[nodiscard]] std::string name(const std::string& kind) const {
    return concat(kind, "_", layout, "_", m, "x", k, "x", n);
  }
  [[nodiscard]] Input a() const { return {layout[0] == 't' ? Shape{k, m} : Shape{m, k}, a_type}; }
  [[nodiscard]] Input b() const {
    return weights(layout[1] == 't' ? Shape{n, k} : Shape{k, n}, k, b_type);
  }
  [[nodiscard]] Tensor operand(const Tensors& x, int index) const {
    return layout[index] == 't' ? transpose(x[index]) : x[index];
  }
};

Case& add_product(Table& table, const std::string& kind, const Product& p) {
  return table.add(p.name(kind), {p.a(), p.b()}, [p](const Tensors& x) {
    return Tensors{matmul(p.operand(x, 0), p.operand(x, 1))};
  });
}

/// A transformer's feed-forward epilogues: a bias, an activation and a residual.
Case& add_layer(Table& table, const std::string& kind, const Product& p) {
  return table.add(p.name(kind), {p.a(), p.b(), floats({p.n}), floats({p.m, p.n})},
                   [p](const Tensors& x) {
                     return Tensors{x[3] + gelu(linear(p.operand(x, 0), p.operand(x, 1), x[2]))};
                   });
}

/// A norm before a layer, as in decoding.
void add_normed(Table& table, const Product& p, bool centered) {
  const std::vector inputs{floats({p.m, p.k}, -1, 3), p.b(), floats({p.k}, 0.5F, 1.5F),
                           floats({p.k}), floats({p.n})};
  const auto function = [p, centered](const Tensors& x) {
    const Tensor normed = centered ? layer_norm(x[0], x[2], x[3]) : rms_norm(x[0], x[2]);
    return Tensors{gelu(linear(normed, p.operand(x, 1), x[4]))};
  };
  table.add(p.name(centered ? "gemv_layer_norm" : "gemv_rms_norm"), inputs, function)
      .forward_only();
}

void add_tiled(Table& table) {
  for (const char* layout : {"nn", "nt", "tn", "tt"}) {
    add_product(table, "matmul", {33, 19, 45, layout});
    add_product(table, "matmul", {64, 32, 128, layout}).forward_only();
    add_product(table, "matmul_mixed", {33, 19, 45, layout}).mixed().forward_only();
    add_product(table, "matmul_mixed", {64, 64, 128, layout}).mixed().forward_only();
  }
  // Several tiles each way: whole ones, ragged ones of whole vectors, and odd ones.
  add_product(table, "matmul", {256, 128, 256});
  add_product(table, "matmul", {136, 72, 264, "nt"});
  add_product(table, "matmul", {131, 301, 277});
  add_product(table, "matmul_mixed", {256, 128, 256}).mixed();
  add_product(table, "matmul_mixed", {136, 72, 264, "nt"}).mixed();
  add_product(table, "matmul_mixed", {131, 67, 141}).mixed();
  add_product(table, "matmul", {601, 9, 20}).forward_only();
  add_product(table, "matmul", {17, 1, 13});
  add_product(table, "matmul", {5, 0, 3}).forward_only();
  // A long sum for few results, as in a weight's gradient.
  add_product(table, "matmul_deep", {32, 4096, 32, "tn"}).forward_only();
  add_layer(table, "linear_deep", {17, 3001, 9}).forward_only();
  add_product(table, "matmul_deep_mixed", {32, 4096, 64, "tn"}).mixed().forward_only();
  // Halves in memory.
  add_product(table, "matmul_f16", {33, 19, 45, "nn", DType::F16, DType::F16});
  add_product(table, "matmul_f16_weights", {33, 19, 45, "nt", DType::F32, DType::F16})
      .forward_only();
  add_product(table, "matmul_f16_weights", {40, 64, 72, "nn", DType::F32, DType::F16})
      .forward_only();

  add_layer(table, "linear", {33, 19, 45});
  add_layer(table, "linear", {64, 32, 128, "nt"});
  add_layer(table, "linear_mixed", {33, 19, 45}).mixed();
  add_layer(table, "linear_mixed", {128, 64, 128}).mixed();

  add_product(table, "matmul_paged", {150, 24, 20}).paged();
  add_product(table, "matmul_paged", {20, 40, 130, "nt"}).forward_only().paged();
  add_layer(table, "linear_paged", {128, 32, 32}).paged();
  add_product(table, "matmul_paged_mixed", {250, 23, 21}).mixed().paged();
}

void add_bf16(Table& table) {
  constexpr DType kHalf = DType::BF16;
  constexpr Precision kMixed = Precision::MixedBf16;
  add_product(table, "matmul_bf16", {33, 19, 45}).mixed(kMixed);
  add_product(table, "matmul_bf16", {64, 64, 128, "nt", DType::F32, kHalf}).mixed(kMixed);
  add_layer(table, "linear_bf16", {128, 64, 128}).mixed(kMixed).forward_only();
  add_product(table, "matmul_bf16_weights", {33, 19, 45, "nt", DType::F32, kHalf}).forward_only();
  add_layer(table, "gemv_bf16", {1, 768, 264, "nt", DType::F32, kHalf}).forward_only();
  // One operand lies far above f16's range and the other far below. Tiles of f16 take small
  // operands scaled as they are staged, and large ones scaled beforehand, in either layout.
  for (const auto& [m, n] : {std::pair{64, 64}, {37, 264}, {260, 257}}) {
    table
        .add(concat("matmul_bf16_range_", m, "x", n),
             {floats({m, 96}, -1e12F, 1e12F), {{n, 96}, kHalf, -1e-20F, 1e-20F}},
             [](const Tensors& x) { return Tensors{matmul(x[0], transpose(x[1]))}; })
        .mixed(kMixed)
        .forward_only();
  }
  table
      .add("matmul_bf16_range_tn",
           {{{65, 260}, kHalf, -1e12F, 1e12F}, {{65, 264}, kHalf, -1e-20F, 1e-20F}},
           [](const Tensors& x) { return Tensors{matmul(transpose(x[0]), x[1])}; })
      .mixed(kMixed)
      .forward_only();
}

void add_vectors(Table& table) {
  for (std::int64_t m = 1; m <= 8; ++m) {
    const char* layout = m % 2 == 0 ? "nt" : "nn";
    add_product(table, "gemv", {m, m <= 4 ? 64 : 37, m <= 4 ? 96 : 51, layout}).forward_only();
  }
  for (const char* layout : {"nn", "nt"}) {
    add_product(table, "gemv", {1, 37, 51, layout});
    add_product(table, "gemv", {1, 1031, 70, layout}).forward_only();
    add_layer(table, "gemv_f16", {1, 768, 264, layout, DType::F32, DType::F16}).forward_only();
    add_layer(table, "gemv_f16", {3, 37, 51, layout, DType::F32, DType::F16}).forward_only();
    add_product(table, "gemv_paged", {1, 40, 130, layout}).forward_only().paged();
    add_normed(table, {1, 256, 72, layout, DType::F32, DType::F16}, true);
    add_normed(table, {3, 37, 51, layout}, true);
    add_normed(table, {2, 64, 24, layout}, false);
  }
  add_product(table, "gemv", {1, 16, 5003, "nt"}).forward_only();
  add_product(table, "gemv", {1, 1, 1});
  add_product(table, "gemv_column", {45, 37, 1});
  add_layer(table, "gemv_mixed", {2, 64, 96}).mixed().forward_only();
}

void add_batched(Table& table) {
  const auto product = [](const Tensors& x) { return Tensors{matmul(x[0], x[1])}; };
  table.add("matmul_batched", {floats({3, 17, 9}), floats({3, 9, 21})}, product);
  table.add("matmul_batched_mixed", {floats({2, 32, 16}), floats({2, 16, 48})}, product).mixed();
  table.add("matmul_broadcast", {floats({2, 1, 12, 8}), floats({3, 8, 16})}, product);
  table.add("matmul_shared_weights", {floats({3, 5, 9}), floats({9, 11})}, product);
  table.add("matmul_batched_paged", {floats({12, 16, 16}), floats({12, 16, 16})}, product).paged();
  table.add("gemv_batched", {floats({3, 1, 20}), floats({3, 20, 13})}, product);
  table.add("matmul_of_views", {floats({11, 2, 14}), floats({13, 2, 9, 2})}, [](const Tensors& x) {
    const Tensor every_other = reshape(slice(x[1], 3, 1, 2), {13, 2, 9});
    return Tensors{matmul(transpose(slice(x[0], 2, 1, 14), 0, 1), transpose(every_other, 0, 1))};
  });
  table.add("matmul_then_view", {floats({12, 8}), floats({8, 20})},
            [](const Tensors& x) { return Tensors{transpose(matmul(x[0], x[1])) * 2}; });
}

}  // namespace

void add_matmul_cases(Table& table) {
  add_tiled(table);
  add_bf16(table);
  add_vectors(table);
  add_batched(table);
  table.add("matmul_of_one_axis", {floats({5}), floats({2, 5, 5})},
            [](const Tensors& x) { return Tensors{matmul(matmul(x[0], x[1]), x[0])}; });
}

}  // namespace weft::test
