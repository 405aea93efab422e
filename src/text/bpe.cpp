#include "text/bpe.h"

#include <algorithm>
#include <limits>
#include <queue>

#include "base/fail.h"
#include "base/utf8.h"
#include "text/byte_spelling.h"

namespace weft::text {
namespace {

constexpr std::int32_t kNone = -1;
constexpr std::size_t kLongestCachedWord = 64;
constexpr std::size_t kMostCachedWords = std::size_t{1} << 17U;

/// Orders by `high`, then by `low`.
std::uint64_t pack(std::int32_t high, std::int32_t low) {
  return std::uint64_t{static_cast<std::uint32_t>(high)} << 32U | static_cast<std::uint32_t>(low);
}

std::string hex(std::uint32_t value, std::size_t least_digits) {
  std::string digits;
  for (; value != 0 || digits.size() < least_digits; value /= 16) {
    digits.insert(digits.begin(), "0123456789ABCDEF"[value % 16]);
  }
  return digits;
}

}  // namespace

const std::vector<std::int32_t>* WordCache::find(std::string_view word) const {
  const auto found = words_.find(word);
  return found == words_.end() ? nullptr : &found->second;
}

void WordCache::remember(std::string_view word, std::span<const std::int32_t> ids) {
  if (word.size() > kLongestCachedWord) return;
  // The common words come back at once.
  if (words_.size() == kMostCachedWords) words_.clear();
  words_.emplace(word, std::vector(ids.begin(), ids.end()));
}

Bpe::Bpe(const Definition& definition) : alphabet_(definition.alphabet) {
  byte_ids_.fill(kNone);
  for (std::int32_t id = 0; id < std::ssize(definition.spellings); ++id) {
    const std::string& spelling = definition.spellings[id];
    if (spelling.empty()) continue;
    const utf8::Character character = utf8::first_character(spelling);
    if (character.size != spelling.size()) continue;
    if (alphabet_ == Alphabet::Bytes) {
      if (const int byte = spelled_byte(character.code); byte >= 0) byte_ids_[byte] = id;
    } else if (character.size == 1) {
      byte_ids_[character.code] = id;
    } else {
      character_ids_[character.code] = id;
    }
  }
  rules_.reserve(definition.merges.size());
  std::int32_t rank = 0;
  for (const auto& [left, right, merged] : definition.merges) {
    rules_[pack(left, right)] = {rank++, merged};
  }
}

void Bpe::encode(std::string_view word, WordCache& cache, std::vector<std::int32_t>& ids) const {
  if (rules_.empty() || word.size() == 1) return add_symbols(word, ids);
  if (const auto* known = cache.find(word)) {
    ids.insert(ids.end(), known->begin(), known->end());
    return;
  }
  const std::size_t start = ids.size();
  add_symbols(word, ids);
  ids.resize(start + merge(std::span(ids).subspan(start)));
  cache.remember(word, std::span(ids).subspan(start));
}

void Bpe::add_symbols(std::string_view word, std::vector<std::int32_t>& ids) const {
  while (!word.empty()) {
    const auto byte = static_cast<unsigned char>(word.front());
    if (byte_ids_[byte] != kNone) {
      ids.push_back(byte_ids_[byte]);
      word.remove_prefix(1);
    } else if (alphabet_ == Alphabet::Characters) {
      ids.push_back(take_character(word));
    } else {
      fail(ErrorKind::InvalidArgument, "The tokenizer has no token for the byte 0x", hex(byte, 2),
           "; remove it from the text, or use a tokenizer with all 256 bytes.");
    }
  }
}

std::int32_t Bpe::take_character(std::string_view& text) const {
  const utf8::Character character = utf8::first_character(text);
  if (!character.valid()) {
    fail(ErrorKind::InvalidArgument, "The text has the byte 0x",
         hex(static_cast<unsigned char>(text.front()), 2),
         ", which is not valid UTF-8 there; convert the text to UTF-8.");
  }
  const auto found = character_ids_.find(character.code);
  if (found == character_ids_.end()) {
    fail(ErrorKind::InvalidArgument, "The tokenizer does not know the character '",
         character.code == '\n' ? "\\n" : utf8::for_terminal(text.substr(0, character.size)),
         "' (U+", hex(character.code, 4), "); use only characters of the text it was made from.");
  }
  text.remove_prefix(character.size);
  return found->second;
}

const Bpe::Rule* Bpe::rule_for(std::int32_t left, std::int32_t right) const {
  const auto found = rules_.find(pack(left, right));
  return found == rules_.end() ? nullptr : &found->second;
}

// The symbols form a linked list, and a heap holds the candidate pairs by rank and then position,
// so a word of n symbols takes n log n steps. A candidate that has since changed is dropped when
// it reaches the top.
std::size_t Bpe::merge(std::span<std::int32_t> ids) const {
  require(ids.size() <= std::numeric_limits<std::int32_t>::max(),
          "The text has a word of over 2 GiB; break it up.");
  const auto count = static_cast<std::int32_t>(ids.size());
  struct Link {
    std::int32_t previous;
    std::int32_t next;
  };
  std::vector<Link> links(ids.size());
  for (std::int32_t i = 0; i < count; ++i) links[i] = {i - 1, i + 1};

  const auto rule_at = [&](std::int32_t i) {
    return i >= 0 && links[i].next < count ? rule_for(ids[i], ids[links[i].next]) : nullptr;
  };
  std::priority_queue<std::uint64_t, std::vector<std::uint64_t>, std::greater<>> candidates;
  const auto propose = [&](std::int32_t i) {
    if (const Rule* rule = rule_at(i)) candidates.push(pack(rule->rank, i));
  };
  for (std::int32_t i = 0; i < count; ++i) propose(i);

  while (!candidates.empty()) {
    const std::uint64_t candidate = candidates.top();
    candidates.pop();
    const auto left = static_cast<std::int32_t>(candidate);
    const Rule* rule = rule_at(left);
    if (!rule || pack(rule->rank, left) != candidate) continue;

    const std::int32_t right = links[left].next;
    ids[left] = rule->merged;
    ids[right] = kNone;
    links[left].next = links[right].next;
    if (links[left].next < count) links[links[left].next].previous = left;
    propose(links[left].previous);
    propose(left);
  }
  return static_cast<std::size_t>(std::remove(ids.begin(), ids.end(), kNone) - ids.begin());
}

}  // namespace weft::text
