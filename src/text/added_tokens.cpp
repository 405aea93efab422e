#include "text/added_tokens.h"

#include <algorithm>

namespace weft::text {

AddedTokens::AddedTokens(std::span<const AddedToken> tokens) {
  for (const AddedToken& token : tokens) {
    by_first_byte_[static_cast<unsigned char>(token.text.front())].push_back(token);
  }
  for (auto& candidates : by_first_byte_) {
    std::stable_sort(candidates.begin(), candidates.end(),
                     [](const auto& a, const auto& b) { return a.text.size() > b.text.size(); });
  }
}

AddedTokens::Match AddedTokens::find(std::string_view text, SpecialTokens special) const {
  for (std::size_t position = 0; position < text.size(); ++position) {
    for (const AddedToken& token : by_first_byte_[static_cast<unsigned char>(text[position])]) {
      const bool wanted = !token.special || special == SpecialTokens::Parse;
      if (wanted && text.substr(position).starts_with(token.text)) return {position, &token};
    }
  }
  return {text.size(), nullptr};
}

}  // namespace weft::text
