#include "models/layers/experts.h"

#include <weft/transforms.h>

#include <cmath>

#include "base/fail.h"
#include "models/family.h"
#include "models/limits.h"
#include "nn/low_rank.h"
#include "ops/common.h"
#include "ops/experts.h"
#include "ops/variable.h"

namespace weft::models {
namespace {

using Kind = ops::ExpertProduct::Kind;

/// Up to this many tokens seldom share an expert, so sorting them would save no reads.
constexpr std::int64_t kMostUnsorted = 8;

}  // namespace

/// The pairs of a token and an expert, in the order in which their products are taken.
class Experts::Pairs {
 public:
  Pairs(const Tensor& ids, std::int64_t experts) : chosen_(ids.size(1)), ids_(flatten(ids)) {
    if (ids.size(0) <= kMostUnsorted) return;
    const Tensors groups = graph::apply(std::make_shared<ops::GroupByExpert>(experts), {ids_});
    order_ = groups[0];
    places_ = groups[1];
    starts_ = groups[2];
  }

  /// The tokens' rows [R, C] as products take them.
  [[nodiscard]] Tensor spread(const Tensor& rows) const {
    return order_.defined()
               ? graph::make<ops::MoveRows>({rows, ops::quotient(order_, chosen_), places_})
               : rows;
  }

  /// Each pair's row of x times the transpose of its expert's matrix, in f32.
  [[nodiscard]] Tensor multiply(const Tensor& x, const Tensor& matrices,
                                const std::optional<ops::Packing>& packing = {}) const {
    const Tensors operands = ops::in_one_family({x, matrices});
    return graph::make<ops::ExpertProduct>(
        {ops::mixed_operand(operands[0]), ops::mixed_operand(operands[1]),
         order_.defined() ? starts_ : ids_},
        order_.defined() ? Kind::Grouped : Kind::Gathered, packing);
  }

  /// Each pair's row of a table [E, N].
  [[nodiscard]] Tensor rows_of(const Tensor& table) const {
    return take_rows(table,
                     order_.defined() ? flatten(take_rows(unsqueeze(ids_, 1), order_)) : ids_);
  }

  /// A value for each pair, from [R, chosen] to [P, 1].
  [[nodiscard]] Tensor in_order(const Tensor& values) const {
    const Tensor column = reshape(values, {-1, 1});
    return order_.defined() ? graph::make<ops::MoveRows>({column, order_, places_}) : column;
  }

  /// The sum of each token's `results`.
  [[nodiscard]] Tensor combine(const Tensor& results) const {
    const Tensor unsorted =
        order_.defined() ? graph::make<ops::MoveRows>({results, places_, order_}) : results;
    const Tensor rows = ops::widen(reshape(unsorted, {-1, chosen_, results.size(1)}));
    if (order_.defined()) return sum(rows, {1});
    // As elementwise ops, the terms share one kernel with whatever is added to them.
    Tensor total = select(rows, 1, 0);
    for (std::int64_t i = 1; i < chosen_; ++i) total = total + select(rows, 1, i);
    return total;
  }

 private:
  std::int64_t chosen_;
  Tensor ids_;
  Tensor order_, places_, starts_;  ///< If the pairs are sorted.
};

// Rounding the logits to halves would make ties of close experts, and so change the choice.
Routing route(const ExpertsSpec& spec, const Tensor& x, const nn::Parameter& router,
              const Variable& bias, double scale) {
  const PrecisionScope exact(Precision::F32);
  Tensor logits = ops::widen(router.whole().project(ops::as_rows(x))) * scale;
  if (bias) logits = logits + bias.value();
  const Tensors chosen =
      graph::apply(std::make_shared<ops::Route>(spec.chosen, spec.normalizes), {logits});
  return {chosen[0], chosen[1]};
}

Tensor update_of_experts(const nn::ParameterSpec& spec, const ModelConfig& config,
                         const Tensor& b) {
  const std::int64_t rows = spec.shape[1];
  Tensor own = reshape(b, {b.size(0), -1, spec.shape[0]});
  if (b.size(0) > rows) {
    const std::int64_t half = spec.name.ends_with(".up_proj") ? 1 : 0;
    own = family_of(config).facts().alternates_gate_and_up
              ? slice(own, 0, half, {}, 2)
              : slice(own, 0, half * rows, (half + 1) * rows);
  }
  return permute(own, {2, 0, 1});
}

Experts::Experts(const Site& owner, const ExpertsSpec& spec) : spec_(spec), config_(*owner.config) {
  require_size("number of experts", spec.count, limits::kExperts);
  require_size("number of experts for each token", spec.chosen, spec.count);
  require_size("experts' width", spec.width, limits::kExpertWidth);
  const Site site = owner.scope("experts");
  const std::int64_t width = site.config->width;
  const std::array<nn::ParameterSpec, 3> specs{{
      {.name = "gate_proj", .shape = {spec.count, spec.width, width}, .deviation = kDeviation},
      {.name = "up_proj", .shape = {spec.count, spec.width, width}, .deviation = kDeviation},
      {.name = "down_proj",
       .shape = {spec.count, width, spec.width},
       .deviation = site.output_deviation()},
  }};
  for (const nn::ParameterSpec& matrix : specs) {
    matrices_.push_back(site.parameters.add_joined({matrix})[0]);
    if (const Variable& held = matrices_.back().variable) ops::mark_sparsely_read(held);
  }
  if (spec.has_biases) {
    for (const nn::ParameterSpec& matrix : specs) {
      biases_.push_back(site.parameters.add(
          {.name = matrix.name + "_bias", .shape = {spec.count, matrix.shape[1]}}));
    }
  }
  gate_up_update_ = declare_update(site, "gate_up_proj", width, 2 * spec.width);
  down_update_ = declare_update(site, "down_proj", spec.width, width);
}

std::optional<Experts::Update> Experts::declare_update(const Site& site, std::string_view name,
                                                       std::int64_t in, std::int64_t out) const {
  const std::optional<nn::LoraConfig>& lora = site.parameters.lora();
  const std::string layer = concat(site.parameters.prefix(), name);
  if (!lora || !nn::is_target(*lora, layer)) return std::nullopt;
  const nn::LoraConfig own = nn::for_experts(*lora, layer, spec_.count);
  const nn::Parameters scope = site.parameters.scope(name);
  return Update{
      scope.add({.name = std::string(nn::kLoraA),
                 .shape = {spec_.count * own.rank, in},
                 .deviation = nn::deviation_of_a(in)}),
      scope.add({.name = std::string(nn::kLoraB), .shape = {out, own.rank * spec_.count}}),
      own.scale(), own.stacked};
}

Tensor Experts::project(const Pairs& pairs, const Tensor& x, std::size_t index,
                        const Tensor& bias_weights) const {
  const nn::Parameter& matrix = matrices_[index];
  const Shape& shape = matrix.spec.shape;
  std::optional<ops::Packing> packing;
  if (matrix.block_type) {
    packing =
        ops::packing_of(QuantizedMatrix(matrix.variable.value(), *matrix.block_type, shape[2]));
  }
  Tensor result =
      pairs.multiply(x, reshape(matrix.variable.value(), {shape[0], shape[1], -1}), packing);
  if (!biases_.empty()) {
    const Tensor bias = pairs.rows_of(biases_[index].value());
    result = result + (bias_weights.defined() ? bias * bias_weights : bias);
  }

  if (const std::optional<Update>& update = index < 2 ? gate_up_update_ : down_update_) {
    const Tensor a = reshape(update->a.value(), {spec_.count, -1, shape[2]});
    const Tensor b = update_of_experts(matrix.spec, config_, update->b.value());
    Tensor narrow = pairs.multiply(x, a) * update->scale;
    if (update->stacked > 0) {
      const Tensor rows = unsqueeze(cast(nn::AdapterChoice::current(), DType::F32), 1);
      const Tensor of_pairs = broadcast_to(rows, {rows.size(0), narrow.size(0) / rows.size(0)});
      narrow = nn::only_chosen(narrow, update->stacked, a.size(1) / update->stacked,
                               pairs.in_order(of_pairs));
    }
    // Each term is stored as a half before the next is added to it.
    result = ops::mixed_operand(result) + pairs.multiply(narrow, b);
  }
  return ops::mixed_operand(result);
}

Tensor Experts::operator()(const Tensor& x, const Routing& routing) const {
  const Pairs pairs(routing.ids, spec_.count);
  const Tensor rows = pairs.spread(ops::mixed_operand(ops::as_rows(x)));
  // The last matrix is linear, so the weights can apply before it. Their gradient then does not
  // need its result, which is the widest tensor here.
  const Tensor weights = pairs.in_order(routing.weights);
  const Tensor gate = project(pairs, rows, 0);
  const Tensor hidden = ops::widen(spec_.gating(gate, project(pairs, rows, 1))) * weights;
  return reshape(pairs.combine(project(pairs, hidden, 2, weights)), x.shape());
}

Layer make_layer(const Site& block, const ExpertsSpec& spec) {
  const Site site = block.scope(spec.scope);
  const Experts experts(site, spec);
  const nn::Parameter router = site.fixed_matrix(spec.router, spec.count);
  const Variable bias =
      spec.has_biases
          ? site.parameters.scope(spec.router).add({.name = "bias", .shape = {spec.count}})
          : Variable();
  if (spec.shared_width == 0) {
    return
        [=](const Tensor& x, Flow& /*flow*/) { return experts(x, route(spec, x, router, bias)); };
  }
  const Layer shared =
      make_layer(site, MlpSpec{.width = spec.shared_width, .scope = "shared_expert"});
  const nn::Projections shared_gate = site.inputs({{"shared_expert_gate", 1}});
  return [=](const Tensor& x, Flow& flow) {
    const Routing routing = route(spec, x, router, bias);
    const Tensor gate = sigmoid(shared_gate(x)[0]);
    const Tensor common = shared(x, flow);
    return experts(x, routing) + ops::widen(gate) * common;
  };
}

}  // namespace weft::models
