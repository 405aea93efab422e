#include "text/bpe.h"

#include <algorithm>
#include <limits>

#include "base/fail.h"
#include "base/utf8.h"
#include "text/byte_spelling.h"
#include "text/merge_queue.h"

namespace weft::text {
namespace {

constexpr std::int32_t kNone = -1;
constexpr std::size_t kLongestCachedWord = 64;
constexpr std::size_t kMostCachedWords = std::size_t{1} << 17U;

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

bool keeps_words_apart(const Definition& definition) {
  const auto& spellings = definition.spellings;
  const auto joins_words = [&](const Merge& merge) {
    return spellings[merge.right].starts_with(kSpaceMark) &&
           !spellings[merge.left].ends_with(kSpaceMark);
  };
  return definition.alphabet == Alphabet::Characters && !definition.whole_words &&
         std::ranges::find(spellings, kSpaceMark) != spellings.end() &&
         std::ranges::none_of(definition.merges, joins_words);
}

/// The size of some space marks and all that follows up to the next.
std::size_t first_word(std::string_view text) {
  std::size_t size = 0;
  while (text.substr(size).starts_with(kSpaceMark)) size += kSpaceMark.size();
  return std::min(text.find(kSpaceMark, size), text.size());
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

Bpe::Bpe(const Definition& definition)
    : alphabet_(definition.alphabet),
      fallback_(definition.fallback),
      cuts_at_spaces_(keeps_words_apart(definition)),
      ranks_(definition.merges.size()) {
  byte_ids_.fill(kNone);
  fallback_ids_.fill(kNone);
  if (definition.whole_words) whole_words_.reserve(definition.spellings.size());
  for (std::int32_t id = 0; id < std::ssize(definition.spellings); ++id) {
    const std::string& spelling = definition.spellings[id];
    if (spelling.empty()) continue;
    index_symbol(spelling, id);
    if (definition.whole_words && !definition.added_token(id)) {
      whole_words_.emplace(alphabet_ == Alphabet::Bytes ? spelled_bytes(spelling) : spelling, id);
    }
  }
  const auto& merges = definition.merges;
  const auto& scores = definition.scores;
  rules_.reserve(merges.size());
  for (std::int32_t i = 0, rank = 0; i < std::ssize(merges); ++i) {
    const auto [left, right, merged] = merges[i];
    if (scores.empty() || scores[merged] != scores[merges[rank].merged]) rank = i;
    rules_[pack(left, right)] = {rank, merged};
  }
}

void Bpe::index_symbol(std::string_view spelling, std::int32_t id) {
  const utf8::Character character = utf8::first_character(spelling);
  if (!character.valid() || character.size != spelling.size()) {
    if (const auto byte = named_byte(spelling); byte && fallback_.bytes) fallback_ids_[*byte] = id;
  } else if (alphabet_ == Alphabet::Bytes) {
    if (const int byte = spelled_byte(character.code); byte >= 0) byte_ids_[byte] = id;
  } else if (character.size == 1) {
    byte_ids_[character.code] = id;
  } else {
    character_ids_[character.code] = id;
  }
}

// SentencePiece does not split its text. Cutting it where no merge can reach changes no id, and
// lets the cache work.
void Bpe::encode(std::string_view word, WordCache& cache, std::vector<std::int32_t>& ids) const {
  while (!word.empty()) {
    const std::size_t size = cuts_at_spaces_ ? first_word(word) : word.size();
    encode_piece(word.substr(0, size), cache, ids);
    word.remove_prefix(size);
  }
}

void Bpe::encode_piece(std::string_view piece, WordCache& cache,
                       std::vector<std::int32_t>& ids) const {
  if (const auto whole = whole_words_.find(piece); whole != whole_words_.end()) {
    return ids.push_back(whole->second);
  }
  if (rules_.empty() || piece.size() == 1) return add_symbols(piece, ids);
  if (const auto* known = cache.find(piece)) {
    ids.insert(ids.end(), known->begin(), known->end());
    return;
  }
  const std::size_t start = ids.size();
  add_symbols(piece, ids);
  ids.resize(start + merge(std::span(ids).subspan(start)));
  cache.remember(piece, std::span(ids).subspan(start));
}

void Bpe::add_symbols(std::string_view word, std::vector<std::int32_t>& ids) const {
  const std::size_t start = ids.size();
  while (!word.empty()) {
    std::int32_t id = byte_ids_[static_cast<unsigned char>(word.front())];
    std::size_t size = 1;
    if (id == kNone && alphabet_ == Alphabet::Characters) {
      const utf8::Character character = utf8::first_character(word);
      const auto found = character_ids_.find(character.code);
      if (character.valid() && found != character_ids_.end()) id = found->second;
      size = character.size;
    }
    if (id != kNone) {
      ids.push_back(id);
    } else if (!add_bytes(word.substr(0, size), ids)) {
      if (!fallback_.unknown) refuse(word.substr(0, size));
      const bool fused =
          fallback_.fuse_unknown && ids.size() > start && ids.back() == *fallback_.unknown;
      if (!fused) ids.push_back(*fallback_.unknown);
    }
    word.remove_prefix(size);
  }
}

bool Bpe::add_bytes(std::string_view symbol, std::vector<std::int32_t>& ids) const {
  const auto id_of = [&](char byte) { return fallback_ids_[static_cast<unsigned char>(byte)]; };
  if (std::ranges::find(symbol, kNone, id_of) != symbol.end()) return false;
  for (const char byte : symbol) ids.push_back(id_of(byte));
  return true;
}

void Bpe::refuse(std::string_view symbol) const {
  const std::string byte = hex(static_cast<unsigned char>(symbol.front()), 2);
  require(alphabet_ == Alphabet::Characters, "The tokenizer has no token for the byte 0x", byte,
          "; remove it from the text, or use a tokenizer with all 256 bytes.");
  const utf8::Character character = utf8::first_character(symbol);
  require(character.valid(), "The text has the byte 0x", byte,
          ", which is not valid UTF-8 there; convert the text to UTF-8.");
  fail(ErrorKind::InvalidArgument, "The tokenizer does not know the character '",
       character.code == '\n' ? "\\n" : utf8::for_terminal(symbol), "' (U+", hex(character.code, 4),
       "); use only characters of the text it was made from.");
}

const Bpe::Rule* Bpe::rule_for(std::int32_t left, std::int32_t right) const {
  const auto found = rules_.find(pack(left, right));
  return found == rules_.end() ? nullptr : &found->second;
}

// The symbols form a linked list. A pair that has changed since it was queued is dropped when its
// turn comes.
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
  MergeQueue candidates(ids.size(), ranks_);
  const auto propose = [&](std::int32_t i) {
    if (const Rule* rule = rule_at(i)) candidates.push({rule->rank, i});
  };
  for (std::int32_t i = 0; i < count; ++i) propose(i);

  while (const auto candidate = candidates.pop()) {
    const auto [rank, left] = *candidate;
    const Rule* rule = rule_at(left);
    if (!rule || rule->rank != rank) continue;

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
