#include "models/token_table.h"

#include <algorithm>
#include <set>
#include <string>

#include "base/fail.h"
#include "models/architecture.h"
#include "nn/low_rank.h"
#include "nn/pattern.h"
#include "ops/classifier.h"
#include "ops/common.h"
#include "ops/stray_ids.h"

namespace weft::models {

namespace {

constexpr float kDeviation = 0.02F;

nn::Parameter declare_table(const nn::Parameters& scope, std::int64_t tokens, std::int64_t width) {
  return scope.add_joined(
      {{.name = "weight", .shape = {tokens, width}, .deviation = kDeviation}})[0];
}

/// What a head that is tied to the `embedding` multiplies by. A copy that is trained belongs to one
/// use alone. One that is not was loaded over the base's table, and so serves both.
nn::Parameter tied_head(const nn::Parameters& root, std::string_view scope,
                        const nn::Parameter& embedding) {
  const nn::LoraConfig& lora = root.lora().value();
  const Shape& shape = embedding.spec.shape;
  if (lora.copies.contains(concat(kHeadScope, ".weight")))
    return declare_table(root.scope(kHeadScope), shape[0], shape[1]);
  return nn::trains_whole(lora, scope) ? root.at(concat(scope, ".weight")) : embedding;
}

}  // namespace

TokenTable::TokenTable(const nn::Parameters& root, std::string_view scope, Use use,
                       std::int64_t tokens, std::int64_t width, LogitShaping shaping)
    : input_{declare_table(root.scope(scope), tokens, width)}, output_(input_), shaping_(shaping) {
  if (!root.lora()) return;
  const nn::LoraConfig& lora = *root.lora();
  scale_ = lora.scale();
  stacked_ = lora.stacked;
  declare_rows(root, scope);
  if (use == Use::Both) output_.table = tied_head(root, scope, input_.table);

  const std::string a(nn::kLoraA);
  const std::string b(nn::kLoraB);
  const std::int64_t rows = input_.table.spec.shape[0];
  if (use != Use::Head && adapts_table(lora, scope)) {
    // Here PEFT starts A at zero, and B from the standard normal distribution.
    input_.a = root.scope(scope).add({.name = a, .shape = {lora.rank, rows}, .transposed = true});
    input_.b = root.scope(scope).add({.name = b, .shape = {width, lora.rank}, .deviation = 1});
  }
  if (use != Use::Embedding && adapts_table(lora, kHeadScope)) {
    output_.a =
        root.scope(kHeadScope)
            .add({.name = a, .shape = {lora.rank, width}, .deviation = nn::deviation_of_a(width)});
    output_.b = root.scope(kHeadScope).add({.name = b, .shape = {rows, lora.rank}});
  }
}

void TokenTable::declare_rows(const nn::Parameters& root, std::string_view scope) {
  replaced_ = replaced_tokens(root.lora().value(), scope);
  if (replaced_.empty()) return;
  const Shape& shape = input_.table.spec.shape;
  std::set<std::int32_t> seen;
  for (const std::int32_t id : replaced_) {
    require(id >= 0 && id < shape[0] && seen.insert(id).second,
            "An adapter cannot train the token ", id, "; name each once, with an id below ",
            shape[0], '.');
  }
  const std::int64_t rows = std::max<std::int64_t>(stacked_, 1) * std::ssize(replaced_);
  rows_ = root.scope(scope).add({.name = std::string(kTokenRows), .shape = {rows, shape[1]}});
}

Tensor TokenTable::embed(const Tensor& ids, const Pass& pass) const {
  Tensor own = ops::widen(input_.table.whole().take(ids));
  // A generator has checked or drawn its ids itself.
  if (pass.cache == nullptr)
    own = ops::without_stray_ids(own, ids, input_.table.spec.shape[0], "the model's vocabulary");
  if (input_.a) {
    own = own + nn::Weight(input_.b.value()).project(narrowed(take_rows(input_.a.value(), ids)));
  }
  if (!rows_) return own;
  Shape column = ids.shape();
  column.push_back(1);
  Tensor is_replaced = cast(equal(reshape(ids, column), replaced_ids(ids.device())), own.dtype());
  if (stacked_ > 0) is_replaced = nn::only_chosen(is_replaced, stacked_, std::ssize(replaced_));
  return own + linear(is_replaced, differences(input_));
}

Tensor TokenTable::logits(const Tensor& x, std::int64_t classes) const {
  Tensor own = output_.table.whole().rows(0, classes).project(x);
  if (const auto [narrow, wide] = low_rank(x); wide.defined())
    own = ops::widen(own) + nn::Weight(wide).rows(0, classes).project(narrow);
  if (rows_) own = ops::add_to_columns(ops::widen(own), offsets(x));
  return ops::soft_capped(shaping_.scale == 1 ? own : ops::widen(own) * shaping_.scale,
                          shaping_.cap);
}

Tensor TokenTable::loss(const Tensor& x, const Tensor& targets) const {
  const Tensor input = scaled(x);
  return ops::classifier_loss(input, classifier_for(input), targets);
}

Tensor TokenTable::losses(const Tensor& x, const Tensor& targets) const {
  const Tensor input = scaled(x);
  return ops::classifier_losses(input, classifier_for(input), targets);
}

Tensor TokenTable::scaled(const Tensor& x) const {
  return shaping_.scale == 1 ? x : x * shaping_.scale;
}

ops::Classifier TokenTable::classifier_for(const Tensor& x) const {
  const nn::Weight table = output_.table.whole();
  ops::Classifier head{.weight = table.data(), .low_rank = low_rank(x), .cap = shaping_.cap};
  if (const auto type = table.block_type())
    head.packing = ops::packing_of(QuantizedMatrix(table.data(), *type, x.size(-1)));
  if (rows_) head.offsets = offsets(x);
  return head;
}

Tensor TokenTable::narrowed(const Tensor& product) const {
  const Tensor narrow = product * scale_;
  return stacked_ > 0 ? nn::only_chosen(narrow, stacked_, narrow.size(-1) / stacked_) : narrow;
}

ops::LowRankLogits TokenTable::low_rank(const Tensor& x) const {
  if (!output_.a) return {};
  const Tensor input = nn::AdapterDropout::apply(x, nn::name_hash(kHeadScope));
  return {narrowed(nn::Weight(output_.a.value()).project(input)), output_.b.value()};
}

Tensor TokenTable::replaced_ids(const Device& device) const {
  std::vector<std::int32_t> ids = replaced_;
  for (std::int64_t i = 1; i < stacked_; ++i)
    ids.insert(ids.end(), replaced_.begin(), replaced_.end());
  return tensor(ids, {std::ssize(ids)}, device);
}

ops::ColumnOffsets TokenTable::offsets(const Tensor& x) const {
  const Tensor all = nn::Weight(differences(output_)).project(x);
  if (stacked_ == 0) return {replaced_, all};
  const std::int64_t count = std::ssize(replaced_);
  const Tensor chosen = reshape(nn::only_chosen(all, stacked_, count), {-1, stacked_, count});
  return {replaced_, reshape(sum(chosen, {1}), ops::with_last(all.shape(), count))};
}

Tensor TokenTable::differences(const Side& side) const {
  const Tensor rows = rows_.value();
  return rows - ops::widen(side.table.whole().take(replaced_ids(rows.device())));
}

bool adapts_table(const nn::LoraConfig& lora, std::string_view scope) {
  return !nn::trains_whole(lora, scope) &&
         std::ranges::any_of(lora.targets, [&](const auto& target) {
           return nn::last_part(target) == nn::last_part(scope) && nn::matches(target, scope);
         });
}

Tensor original_rows(const nn::Parameters& base, const nn::LoraConfig& lora, std::string_view name,
                     const Device& device) {
  const std::vector<std::int32_t>& ids = replaced_tokens(lora, name);
  name.remove_suffix(kTokenRows.size());
  const nn::Weight table = base.at(concat(name, "weight")).value();
  return ops::widen(table.take(tensor(ids, {std::ssize(ids)}, device)));
}

const std::vector<std::int32_t>& replaced_tokens(const nn::LoraConfig& lora,
                                                 std::string_view name) {
  return name.starts_with(kHeadScope) ? lora.head_tokens : lora.tokens;
}

}  // namespace weft::models
