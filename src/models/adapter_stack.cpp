#include "models/adapter_stack.h"

#include <weft/ops.h>

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "models/architecture.h"
#include "models/token_table.h"
#include "nn/low_rank.h"

namespace weft::models {
namespace {

template <class T>
void add_new(std::vector<T>& all, const std::vector<T>& more) {
  for (const T& value : more) {
    if (std::ranges::count(all, value) == 0) all.push_back(value);
  }
}

}  // namespace

AdapterStack::AdapterStack(const LanguageModel& base, std::span<const LanguageModel> adapted)
    : base_(base) {
  std::set<std::string> inherited;
  for (const nn::Parameter& parameter : base.parameters().list()) {
    inherited.insert(parameter.spec.name);
    if (is_experts(parameter.spec)) experts_ = parameter.spec.shape[0];
  }
  const nn::Parameter& first = base.parameters().list().front();
  for (const LanguageModel& model : adapted) {
    const nn::Parameters& parameters = model.parameters();
    require(parameters.lora() && !base.parameters().lora() &&
                parameters.at(first.spec.name).variable == first.variable,
            "Each of a generator's adapters must come from its own model's with_adapter.");
    const nn::LoraConfig& own = *parameters.lora();
    require(own.copies.empty(),
            "An adapter with whole modules or added tokens cannot share a batch ",
            "with others; run it alone, or merge it first with weft convert.");
    Member& member = members_.emplace_back(Member{&own, {}});
    for (const nn::Parameter& parameter : parameters.list()) {
      if (inherited.contains(parameter.spec.name)) continue;
      const Tensor held = parameter.value().dense();
      member.values[parameter.spec.name] = parameter.spec.transposed ? transpose(held) : held;
    }
    add_new(config_.targets, nn::adapted_layers(parameters));
    add_new(config_.tokens, own.tokens);
    add_new(config_.head_tokens, own.head_tokens);
    const auto widen = [&](std::int64_t& rank, std::int64_t wanted) {
      rank = std::max(rank, wanted * std::ssize(adapted));
    };
    widen(config_.rank, own.rank);
    widen(config_.expert_inputs.rank, nn::for_experts(own, nn::kExpertInputs, experts_).rank);
    widen(config_.expert_outputs.rank, nn::for_experts(own, nn::kExpertOutputs, experts_).rank);
  }
  config_.alpha = static_cast<double>(config_.rank);
  config_.stacked = std::ssize(adapted);
}

Tensor AdapterStack::read(const nn::ParameterSpec& spec) const {
  const bool is_tokens = spec.name.ends_with(kTokenRows);
  Tensors parts;
  for (const Member& member : members_) {
    parts.push_back(is_tokens ? token_rows_of(member, spec.name) : matrix_of(member, spec));
  }
  const Tensor all = reshape(concatenate(parts, is_tokens ? 0 : 1), spec.shape);
  return spec.transposed ? transpose(all) : all;
}

/// A as [experts, rank, in], or B as [out, rank, experts]. A dense layer has one expert.
Tensor AdapterStack::matrix_of(const Member& member, const nn::ParameterSpec& spec) const {
  const bool is_a = spec.name.ends_with(nn::kLoraA);
  const std::string layer = spec.name.substr(0, spec.name.size() - nn::kLoraA.size() - 1);
  const bool has_experts = nn::is_experts_layer(layer);
  const std::int64_t experts = has_experts ? experts_ : 1;
  const std::int64_t rank = spec.shape[is_a ? 0 : 1] / experts / config_.stacked;
  const auto shape_for = [&](std::int64_t own_rank) {
    return is_a ? Shape{experts, own_rank, spec.shape[1]} : Shape{spec.shape[0], own_rank, experts};
  };
  const auto found = member.values.find(spec.name);
  if (found == member.values.end()) return zeros(shape_for(rank), DType::F32, base_.device());

  const nn::LoraConfig own =
      has_experts ? nn::for_experts(*member.config, layer, experts) : *member.config;
  Tensor values = reshape(found->second, shape_for(own.rank)) * (is_a ? 1 : own.scale());
  if (own.rank == rank) return values;
  return concatenate({values, zeros(shape_for(rank - own.rank), DType::F32, base_.device())}, 1);
}

/// The base's rows of all adapters' tokens, but for those that this one replaces.
Tensor AdapterStack::token_rows_of(const Member& member, const std::string& name) const {
  Tensor original = original_rows(base_.parameters(), config_, name, base_.device());
  const std::vector<std::int32_t>& own = replaced_tokens(*member.config, name);
  if (own.empty()) return original;
  std::vector<std::int32_t> places;
  for (const std::int32_t token : replaced_tokens(config_, name)) {
    const auto place = std::ranges::find(own, token) - own.begin();
    places.push_back(
        static_cast<std::int32_t>(place < std::ssize(own) ? place : place + std::ssize(places)));
  }
  return take_rows(concatenate({member.values.at(name), original}, 0),
                   tensor(places, {std::ssize(places)}, base_.device()));
}

}  // namespace weft::models
