#include "nn/low_rank.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "nn/pattern.h"

namespace weft::nn {
namespace {

thread_local const AdapterChoice* ambient_choice = nullptr;
thread_local Dropout ambient_dropout;

constexpr std::string_view kCopy = ".modules_to_save";

std::string_view without_last_dot(std::string_view scope) {
  return scope.ends_with('.') ? scope.substr(0, scope.size() - 1) : scope;
}

}  // namespace

double LoraConfig::scale() const {
  const auto size = static_cast<double>(rank);
  return (alpha > 0 ? alpha : 2 * size) / (rank_stabilized ? std::sqrt(size) : size);
}

std::string copy_name(std::string_view parameter) {
  return std::string(parameter).insert(std::min(parameter.rfind('.'), parameter.size()), kCopy);
}

std::string original_name(std::string_view copy) {
  const std::size_t at = copy.find(kCopy);
  return at == std::string_view::npos ? "" : std::string(copy).erase(at, kCopy.size());
}

bool trains_whole(const LoraConfig& config, std::string_view layer) {
  const auto copy = config.copies.find(concat(layer, ".weight"));
  return copy != config.copies.end() && copy->second.trains;
}

LoraConfig for_experts(LoraConfig config, std::string_view layer, std::int64_t experts) {
  const auto [rank, alpha] =
      layer.ends_with(kExpertInputs) ? config.expert_inputs : config.expert_outputs;
  const double scale = config.scale();
  config.rank = rank > 0 ? rank : std::max<std::int64_t>(config.rank / experts, 1);
  const auto size = static_cast<double>(config.rank);
  config.alpha = alpha > 0 ? alpha : scale * (config.rank_stabilized ? std::sqrt(size) : size);
  return config;
}

float deviation_of_a(std::int64_t in) {
  return 1 / std::sqrt(3 * static_cast<float>(std::max<std::int64_t>(in, 1)));
}

bool names_layer(std::string_view target, std::string_view layer) {
  if (matches(target, layer)) return true;
  const std::string_view scope = layer.substr(0, layer.rfind('.'));
  return layer.ends_with(kExpertInputs) && (matches(target, concat(scope, ".gate_proj")) ||
                                            matches(target, concat(scope, ".up_proj")));
}

bool is_target(const LoraConfig& config, std::string_view layer) {
  if (trains_whole(config, layer)) return false;
  return config.targets.empty() || std::ranges::any_of(config.targets, [&](const auto& target) {
           return names_layer(target, layer);
         });
}

std::vector<std::string> adapted_layers(const Parameters& parameters) {
  std::vector<std::string> layers;
  for (const Parameter& parameter : parameters.list()) {
    const std::string_view name = parameter.spec.name;
    if (!name.ends_with(kLoraA)) continue;
    layers.emplace_back(without_last_dot(name.substr(0, name.size() - kLoraA.size())));
  }
  return layers;
}

AdapterChoice::AdapterChoice(Tensor rows)
    : rows_(std::move(rows)), previous_(std::exchange(ambient_choice, this)) {}

AdapterChoice::~AdapterChoice() { ambient_choice = previous_; }

const Tensor& AdapterChoice::current() {
  require(ambient_choice != nullptr, "A model with several adapters runs only in a generator.");
  return ambient_choice->rows_;
}

AdapterDropout::AdapterDropout(Dropout dropout)
    : previous_(std::exchange(ambient_dropout, std::move(dropout))) {}

AdapterDropout::~AdapterDropout() { ambient_dropout = std::move(previous_); }

Tensor AdapterDropout::apply(const Tensor& x, std::uint32_t site) {
  return ambient_dropout.site(site)(x);
}

Tensor only_chosen(const Tensor& x, std::int64_t adapters, std::int64_t width, const Tensor& rows) {
  const Tensor owners = reshape(arange(adapters, rows.dtype(), x.device()), {adapters, 1});
  const Tensor is_chosen = equal(reshape(rows, {-1, 1, 1, 1}), owners);
  return reshape(where(is_chosen, reshape(x, {rows.count(), -1, adapters, width}), 0), x.shape());
}

std::shared_ptr<const LowRankUpdate> LowRankUpdate::declare(
    const Parameters& parameters, std::int64_t in,
    const std::vector<Projections::Output>& outputs) {
  const std::optional<LoraConfig>& config = parameters.lora();
  if (!config) return nullptr;
  const auto update = std::make_shared<LowRankUpdate>();
  std::vector<ParameterSpec> a_specs;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::string scope = outputs[i].name.empty() ? "" : outputs[i].name + '.';
    if (!is_target(*config, without_last_dot(parameters.prefix() + scope))) continue;
    a_specs.push_back({.name = concat(scope, kLoraA),
                       .shape = {config->rank, in},
                       .deviation = deviation_of_a(in)});
    update->terms_.push_back({i, parameters.add({.name = concat(scope, kLoraB),
                                                 .shape = {outputs[i].size, config->rank}})});
  }
  if (a_specs.empty()) return nullptr;
  const std::vector<Parameter> a = parameters.add_joined(a_specs);
  require(!a[0].block_type && a.back().variable == a[0].variable, "The source of ", a[0].spec.name,
          " must give all of an adapter's matrices in one floating type.");
  update->a_ = a[0].variable;
  update->site_ = name_hash(a[0].spec.name);
  update->scale_ = config->scale();
  update->stacked_ = config->stacked;
  return update;
}

// The scale goes on the narrow product, and each sum becomes the epilogue of its wide one.
void LowRankUpdate::add_to(Tensors& results, const Tensor& x) const {
  Tensor narrow = Weight(a_.value()).project(AdapterDropout::apply(x, site_)) * scale_;
  const std::int64_t rank = narrow.size(-1) / std::ssize(terms_);
  if (stacked_ > 0) narrow = only_chosen(narrow, stacked_, rank / stacked_);
  const Tensors parts = split(narrow, -1, std::vector(terms_.size(), rank));
  for (std::size_t i = 0; i < terms_.size(); ++i) {
    Tensor& result = results[terms_[i].output];
    result = result + Weight(terms_[i].b.value()).project(parts[i]);
  }
}

}  // namespace weft::nn
