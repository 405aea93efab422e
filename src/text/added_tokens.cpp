#include "text/added_tokens.h"

#include <algorithm>
#include <span>

#include "base/utf8.h"
#include "text/normalizer.h"
#include "text/unicode.h"

namespace weft::text {
namespace {

using unicode::is_white_space;

std::size_t leading_white_space(std::string_view text) {
  std::size_t size = 0;
  while (size < text.size()) {
    const utf8::Character character = utf8::first_character(text.substr(size));
    if (!is_white_space(character.code)) break;
    size += character.size;
  }
  return size;
}

std::size_t trailing_white_space(std::string_view text) {
  std::size_t size = 0;
  while (!text.empty()) {
    const utf8::Character character = utf8::first_character(text);
    size = is_white_space(character.code) ? size + character.size : 0;
    text.remove_prefix(character.size);
  }
  return size;
}

}  // namespace

AddedTokens::AddedTokens(const Definition& definition, bool normalized) {
  for (const AddedToken& token : definition.added) {
    if (token.normalized != normalized) continue;
    std::string pattern = normalized ? normalize(definition.normalizers, token.text) : token.text;
    if (pattern.empty()) continue;
    is_first_byte_[static_cast<unsigned char>(pattern.front())] = true;
    candidates_.push_back({std::move(pattern), token});
    has_special_ = has_special_ || token.special;
  }
  std::ranges::stable_sort(candidates_, {}, &Candidate::pattern);
  candidates_.erase(std::ranges::unique(candidates_, {}, &Candidate::pattern).begin(),
                    candidates_.end());
}

AddedTokens::Match AddedTokens::find(std::string_view text, std::size_t start,
                                     const Trust& trust) const {
  for (std::size_t begin = start; begin < text.size(); ++begin) {
    if (!is_first_byte_[static_cast<unsigned char>(text[begin])]) continue;
    const Candidate* found = longest_at(text, begin, trust);
    if (!found) continue;
    const auto& [pattern, token] = *found;
    std::size_t end = begin + pattern.size();
    if (token.strip_left) begin -= trailing_white_space(text.substr(start, begin - start));
    if (token.strip_right) end += leading_white_space(text.substr(end));
    return {{begin, end}, token.id};
  }
  return {{text.size(), text.size()}, std::nullopt};
}

// The patterns that begin alike lie together, the shortest first, so each byte narrows one range.
const AddedTokens::Candidate* AddedTokens::longest_at(std::string_view text, std::size_t begin,
                                                      const Trust& trust) const {
  const Candidate* longest = nullptr;
  std::span rest(candidates_);
  for (std::size_t size = 1; !rest.empty() && begin + size <= text.size(); ++size) {
    const std::size_t end = begin + size;
    rest = std::ranges::equal_range(
        rest, static_cast<unsigned char>(text[end - 1]), {},
        [&](const Candidate& each) { return static_cast<unsigned char>(each.pattern[size - 1]); });
    if (rest.empty() || rest.front().pattern.size() > size) continue;
    const AddedToken& token = rest.front().token;
    // A space that normalising put before the token's own text may come from anywhere.
    const std::size_t own = std::min(size, token.text.size());
    if (!token.special || trust.covers({end - own, end})) longest = &rest.front();
    rest = rest.subspan(1);
  }
  return longest;
}

}  // namespace weft::text
