#include <cmath>

#include "base/fail.h"
#include "ops/common.h"
#include "ops/experts.h"
#include "ops/table.h"
#include "quant/rows.h"
#include "quant/types.h"

namespace weft::test {
namespace {

using Kind = ops::ExpertProduct::Kind;

struct Setup {
  std::int64_t tokens = 0;
  std::int64_t k = 0;
  std::int64_t n = 0;
  std::int64_t experts = 5;
  std::int64_t chosen = 2;
  std::optional<BlockType> type{};
  DType dtype = DType::F32;

  [[nodiscard]] std::string name(std::string_view kind) const {
    return concat("experts_", kind, "_", type ? to_string(*type) : to_string(dtype), "_", tokens,
                  "x", k, "x", n);
  }

  /// The last expert is never chosen.
  [[nodiscard]] std::vector<Input> inputs() const {
    std::vector<Input> all{floats({tokens, k}),
                           integers({tokens * chosen}, 0, static_cast<int>(experts) - 1)};
    if (!type) all.push_back(weights({experts, n, k}, k, dtype));
    return all;
  }

  [[nodiscard]] Tensor product(Kind kind, const Tensor& rows, const Tensors& x,
                               const Tensor& where) const {
    if (!type) {
      const Tensor matrices = kind == Kind::Gathered ? x[2] : ops::mixed_operand(x[2]);
      return graph::make<ops::ExpertProduct>({rows, matrices, where}, kind, std::nullopt);
    }
    ThreadPool pool(1);
    const Shape shape{experts * n, quant::row_words(*type, k)};
    std::vector<std::uint32_t> words(element_count(shape));
    quant::pack_random(*type, k, 1 / std::sqrt(static_cast<float>(k)), 1, words, pool);
    const QuantizedMatrix matrix(tensor(words, shape, rows.device()), *type, k);
    return graph::make<ops::ExpertProduct>(
        {rows, reshape(matrix.packed(), {experts, n, -1}), where}, kind, ops::packing_of(matrix));
  }
};

Case& add_gathered(Table& table, const Setup& setup) {
  const auto function = [setup](const Tensors& x) {
    return Tensors{setup.product(Kind::Gathered, x[0], x, x[1])};
  };
  return table.add(setup.name("gathered"), setup.inputs(), function).forward_only();
}

Case& add_grouped(Table& table, std::string_view kind, const Setup& setup) {
  return table.add(setup.name(kind), setup.inputs(), [setup](const Tensors& x) {
    const Tensors groups =
        graph::apply(std::make_shared<ops::GroupByExpert>(setup.experts), {x[1]});
    const Tensor rows =
        graph::make<ops::MoveRows>({x[0], ops::quotient(groups[0], setup.chosen), groups[1]});
    return Tensors{setup.product(Kind::Grouped, ops::mixed_operand(rows), x, groups[2])};
  });
}

void add_routing(Table& table) {
  const auto route = [&](const char* name, const Shape& logits, std::int64_t count,
                         bool normalizes) {
    table.add(name, {floats(logits, -4, 4)}, [=](const Tensors& x) {
      return graph::apply(std::make_shared<ops::Route>(count, normalizes), {ops::widen(x[0])});
    });
  };
  route("route_normalized", {7, 5}, 2, true);
  route("route_among_all", {3, 40}, 4, false);
  route("route_among_many", {1, 300}, 8, true);
  const auto group = [&](const char* name, std::int64_t pairs, int experts) {
    table
        .add(name, {integers({pairs}, 0, experts)},
             [=](const Tensors& x) {
               return graph::apply(std::make_shared<ops::GroupByExpert>(experts), x);
             })
        .forward_only();
  };
  group("group_few_pairs", 9, 100);
  group("group_many_pairs", 1500, 7);
}

}  // namespace

void add_expert_cases(Table& table) {
  add_routing(table);
  add_gathered(table, {.tokens = 1, .k = 64, .n = 24});
  add_gathered(table, {.tokens = 3, .k = 19, .n = 7});
  add_gathered(table, {.tokens = 2, .k = 128, .n = 40, .dtype = DType::F16});
  add_grouped(table, "grouped", {.tokens = 5, .k = 19, .n = 7});
  add_grouped(table, "grouped", {.tokens = 150, .k = 32, .n = 72});
  add_grouped(table, "mixed", {.tokens = 150, .k = 64, .n = 64}).mixed();
  for (const BlockType type :
       {BlockType::Q4_K, BlockType::Q6_K, BlockType::MXFP4, BlockType::IQ2_XS}) {
    add_gathered(table, {.tokens = 2, .k = 256, .n = 22, .type = type});
    add_grouped(table, "grouped", {.tokens = 40, .k = 256, .n = 48, .type = type});
  }
  const Setup blocks{.tokens = 90, .k = 256, .n = 64, .type = BlockType::Q4_K};
  add_grouped(table, "mixed", blocks).mixed();
  add_grouped(table, "in_bytes", blocks).forward_only().in_bytes(1);
  add_grouped(table, "in_short_sums", blocks).forward_only().in_short_sums();
}

}  // namespace weft::test
