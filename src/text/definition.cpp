#include "text/definition.h"

#include <algorithm>
#include <iterator>

namespace weft::text {

std::int32_t Definition::size() const {
  return std::max(static_cast<std::int32_t>(spellings.size()),
                  added.empty() ? 0 : added.back().id + 1);
}

const AddedToken* Definition::added_token(std::int32_t id) const {
  const auto place = std::ranges::lower_bound(added, id, {}, &AddedToken::id);
  return place != added.end() && place->id == id ? &*place : nullptr;
}

std::string_view Definition::text_of(std::int32_t id) const {
  if (const AddedToken* token = added_token(id)) return token->text;
  return id >= 0 && id < std::ssize(spellings) ? spellings[id] : std::string_view();
}

std::optional<std::int32_t> Definition::find(std::string_view text) const {
  const auto token = std::ranges::find(added, text, &AddedToken::text);
  if (token != added.end()) return token->id;
  const auto listed = std::ranges::find(spellings, text);
  if (text.empty() || listed == spellings.end()) return std::nullopt;
  return static_cast<std::int32_t>(listed - spellings.begin());
}

void Definition::add(std::vector<AddedToken> tokens) {
  std::ranges::move(tokens, std::back_inserter(added));
  std::ranges::reverse(added);
  std::ranges::stable_sort(added, {}, &AddedToken::id);
  added.erase(std::ranges::unique(added, {}, &AddedToken::id).begin(), added.end());
}

void Definition::make_special(std::int32_t id) {
  const AddedToken* known = added_token(id);
  if (known && known->special) return;
  AddedToken token = known ? *known : AddedToken{.id = id, .text = spellings[id]};
  token.special = true;
  add({std::move(token)});
}

}  // namespace weft::text
