#include "models/token_table.h"

#include <set>
#include <string>

#include "base/fail.h"
#include "nn/low_rank.h"
#include "ops/classifier.h"
#include "ops/common.h"

namespace weft::models {

TokenTable::TokenTable(const nn::Parameters& root, std::string_view scope, std::int64_t tokens,
                       std::int64_t width, LogitShaping shaping)
    : table_(root.scope(scope), tokens, width), shaping_(shaping) {
  if (root.lora()) replaced_ = replaced_tokens(*root.lora(), scope);
  if (replaced_.empty()) return;
  std::set<std::int32_t> seen;
  for (const std::int32_t id : replaced_) {
    require(id >= 0 && id < tokens && seen.insert(id).second, "An adapter cannot train the token ",
            id, "; name each once, with an id below ", tokens, '.');
  }
  stacked_ = root.lora()->stacked;
  const std::int64_t rows = std::max<std::int64_t>(stacked_, 1) * std::ssize(replaced_);
  rows_ = root.scope(scope).add({.name = std::string(kTokenRows), .shape = {rows, width}});
}

Tensor TokenTable::embed(const Tensor& ids) const {
  Tensor own = ops::widen(table_(ids));
  if (!rows_) return own;
  Shape column = ids.shape();
  column.push_back(1);
  Tensor is_replaced = cast(equal(reshape(ids, column), replaced_ids(ids.device())), own.dtype());
  if (stacked_ > 0) is_replaced = nn::only_chosen(is_replaced, stacked_, std::ssize(replaced_));
  return own + linear(is_replaced, differences());
}

Tensor TokenTable::logits(const Tensor& x, std::int64_t classes) const {
  Tensor own = table_.table().rows(0, classes).project(x);
  if (rows_) own = ops::add_to_columns(ops::widen(own), offsets(x));
  return ops::soft_capped(shaping_.scale == 1 ? own : ops::widen(own) * shaping_.scale,
                          shaping_.cap);
}

Tensor TokenTable::loss(const Tensor& x, const Tensor& targets) const {
  const Tensor scaled = shaping_.scale == 1 ? x : x * shaping_.scale;
  const nn::Weight table = table_.table();
  std::optional<ops::Packing> packing;
  if (const auto type = table.block_type()) {
    packing = ops::packing_of(QuantizedMatrix(table.data(), *type, x.size(-1)));
  }
  return ops::classifier_loss(scaled, table.data(), packing, targets,
                              rows_ ? offsets(scaled) : ops::ColumnOffsets(), shaping_.cap);
}

Tensor TokenTable::replaced_ids(const Device& device) const {
  std::vector<std::int32_t> ids = replaced_;
  for (std::int64_t i = 1; i < stacked_; ++i)
    ids.insert(ids.end(), replaced_.begin(), replaced_.end());
  return tensor(ids, {std::ssize(ids)}, device);
}

ops::ColumnOffsets TokenTable::offsets(const Tensor& x) const {
  const Tensor all = nn::Weight(differences()).project(x);
  if (stacked_ == 0) return {replaced_, all};
  const std::int64_t count = std::ssize(replaced_);
  const Tensor chosen = reshape(nn::only_chosen(all, stacked_, count), {-1, stacked_, count});
  return {replaced_, reshape(sum(chosen, {1}), ops::with_last(all.shape(), count))};
}

Tensor TokenTable::differences() const {
  const Tensor rows = rows_.value();
  return rows - ops::widen(table_(replaced_ids(rows.device())));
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
