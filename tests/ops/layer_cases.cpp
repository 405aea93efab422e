#include <weft/transforms.h>

#include "base/fail.h"
#include "graph/node.h"
#include "ops/classifier.h"
#include "ops/table.h"
#include "support/devices.h"

namespace weft::test {
namespace {

Case& add_norm(Table& table, const std::string& name, const Input& x, bool centered) {
  const Shape row{x.shape.back()};
  if (centered) {
    return table.add(name, {x, floats(row, 0.5F, 1.5F), floats(row)},
                     [](const Tensors& in) { return Tensors{layer_norm(in[0], in[1], in[2])}; });
  }
  return table.add(name, {x, floats(row, 0.5F, 1.5F)},
                   [](const Tensors& in) { return Tensors{rms_norm(in[0], in[1])}; });
}

void add_norms(Table& table) {
  for (const bool centered : {true, false}) {
    const std::string kind = centered ? "layer_norm" : "rms_norm";
    add_norm(table, kind + "_odd", floats({2, 3, 37}, -1, 3), centered);
    add_norm(table, kind + "_aligned", floats({150, 128}, -1, 3), centered);
    add_norm(table, kind + "_f16", halves({5, 37}, -1, 3), centered);
  }
  add_norm(table, "layer_norm_wide", floats({3, 1600}, -1, 3), true);
  add_norm(table, "layer_norm_wide_odd", floats({2, 4099}, -1, 3), true);
  add_norm(table, "layer_norm_beyond_registers", floats({2, 16400}, -1, 3), true);
  add_norm(table, "layer_norm_far_from_zero", floats({4, 64}, 49, 51), true);
  add_norm(table, "layer_norm_paged", floats({75, 48}, -1, 3), true).paged();
  table.add("layer_norm_of_view", {floats({20, 7}), floats({20})},
            [](const Tensors& x) { return Tensors{layer_norm(transpose(x[0]), x[1], {}, 0.1F)}; });
  const std::vector block{floats({24, 32}), floats({32}), floats({32}), weights({32, 32}, 32)};
  const auto residual = [](const Tensors& x) {
    return Tensors{x[0] + linear(layer_norm(x[0], x[1], x[2]), x[3])};
  };
  table.add("layer_norm_in_block", block, residual);
  table.add("layer_norm_in_block_mixed", block, residual).mixed();
}

void add_embeddings(Table& table) {
  const auto take = [](const Tensors& x) { return Tensors{take_rows(x[0], x[1])}; };
  table.add("take_rows_small", {floats({11, 13}), integers({4, 9}, 0, 11)}, take);
  table.add("take_rows_small_many", {floats({65, 32}), integers({1500}, 0, 65)}, take);
  table.add("take_rows_large", {floats({700, 16}), integers({600}, 0, 700)}, take);
  table.add("take_rows_large_repeated", {floats({601, 7}), integers({1100}, 595, 601)}, take);
  table.add("take_rows_large_wide", {floats({520, 300}), integers({9}, 0, 520)}, take);
  table.add("take_rows_outside", {floats({11, 8}), integers({40}, -5, 16)}, take);
  table.add("take_rows_large_outside", {floats({513, 3}), integers({200}, -200, 700)}, take);
  table.add("take_rows_f16", {halves({11, 13}), integers({9}, 0, 11)}, take);
  table.add("take_rows_integers", {integers({11, 3}, -99, 99), integers({9}, 0, 11)}, take)
      .forward_only();
  table.add("take_rows_paged", {floats({530, 9}), integers({250}, 0, 530)}, take).paged();
  table.add("tied_embedding", {floats({31, 16}), integers({8}, {1, 7, 30, 4, 4, 19, 2, 11})},
            [](const Tensors& x) {
              return Tensors{matmul(tanh(take_rows(x[0], x[1])), transpose(x[0]))};
            });
}

/// Some targets are negative, and so ignored.
Input targets(const Shape& shape, int classes) {
  return integers(shape, -classes / 5 - 1, classes);
}

Case& add_classifier(Table& table, const std::string& name, int rows, int width, int classes) {
  return table.add(
      name, {floats({rows, width}), weights({classes, width}, width), targets({rows}, classes)},
      [](const Tensors& x) { return Tensors{classifier_loss(x[0], x[1], x[2])}; });
}

/// As `classifier_loss`, but in chunks so small that every device needs several.
Tensors chunked_loss(const Tensors& x) {
  return {graph::make<ops::ClassifierLoss>(
      x, ops::ClassifierForm{PrecisionScope::current(), kTinyBindingBytes})};
}

void add_losses(Table& table) {
  const auto entropy = [](const Tensors& x) { return Tensors{cross_entropy(x[0], x[1])}; };
  table.add("cross_entropy_odd", {floats({3, 5, 31}, -5, 5), targets({3, 5}, 31)}, entropy);
  table.add("cross_entropy_aligned", {floats({20, 512}, -5, 5), targets({20}, 512)}, entropy);
  table.add("cross_entropy_wide", {floats({4, 50257}, -9, 9), targets({4}, 50257)}, entropy);
  table.add("cross_entropy_f16", {halves({7, 31}, -5, 5), targets({7}, 31)}, entropy);
  table.add("cross_entropy_paged", {floats({70, 65}, -5, 5), targets({70}, 65)}, entropy).paged();

  add_classifier(table, "classifier_loss_odd", 23, 13, 31);
  add_classifier(table, "classifier_loss_aligned", 64, 32, 256);
  add_classifier(table, "classifier_loss_mixed", 48, 32, 65).mixed();
  add_classifier(table, "classifier_loss_bf16", 48, 32, 65).mixed(Precision::MixedBf16);
  table.add("classifier_loss_offsets",
            {floats({23, 13}), weights({31, 13}, 13), targets({23}, 31), floats({23, 3})},
            [](const Tensors& x) {
              return Tensors{ops::classifier_loss(x[0], {x[1], {}, {{30, 4, 5}, x[3]}}, x[2])};
            });
  add_classifier(table, "classifier_loss_paged", 40, 24, 100).paged();
  const std::vector chunks{floats({75, 16}), weights({65, 16}, 16), targets({75}, 65)};
  table.add("classifier_loss_chunks", chunks, chunked_loss);
  table.add("classifier_loss_chunks_mixed", chunks, chunked_loss).mixed();
}

void add_sampling(Table& table) {
  // Greedy, plain, each filter, and all at once.
  const Input filters = settings({6, 4}, {0, 0, 1,    0, 1, 0, 1, 0,    2,    5,  1,    0,
                                          1, 0, 0.6F, 0, 1, 0, 1, 0.2F, 0.8F, 40, 0.9F, 0.05F});
  for (const int vocabulary : {31, 256, 50257}) {
    const Input logits{.shape = {6, vocabulary}, .low = -6, .high = 6, .is_setting = true};
    table
        .add(concat("sample_", vocabulary), {logits, filters, keys({6})},
             [](const Tensors& x) { return Tensors{sample(x[0], x[1], x[2])}; })
        .forward_only();
  }
}

}  // namespace

void add_layer_cases(Table& table) {
  add_norms(table);
  add_embeddings(table);
  add_losses(table);
  add_sampling(table);
}

}  // namespace weft::test
