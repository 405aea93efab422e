#include "text/bpe_trainer.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <queue>
#include <span>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/utf8.h"
#include "text/byte_spelling.h"
#include "text/limits.h"

namespace weft::text {
namespace {

constexpr std::size_t kBytes = 256;
constexpr std::int32_t kNone = -1;

/// The ids of two neighbours, the left one in the high half.
using Pair = std::uint64_t;

Pair pair_of(std::int32_t left, std::int32_t right) {
  return static_cast<Pair>(left) << 32U | static_cast<Pair>(right);
}

/// The distinct words as linked lists of tokens, and where each pair stands in them. A merge
/// visits only its own places, and each visit removes a token. So all merges together take time
/// about in proportion to the words' bytes, however long a word is.
class Words {
 public:
  void add(std::span<const std::int32_t> ids, std::int64_t count) {
    require(symbols_.size() + ids.size() <= std::numeric_limits<std::int32_t>::max(),
            "The text's distinct words exceed 2 GiB; train the tokenizer on a part of it.");
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const auto place = static_cast<std::int32_t>(symbols_.size());
      symbols_.push_back(
          {count, ids[i], i > 0 ? place - 1 : kNone, i + 1 < ids.size() ? place + 1 : kNone});
      if (i > 0) enter(place - 1);
    }
  }

  [[nodiscard]] std::optional<Merge> most_frequent() {
    for (const Pair pair : grown_) {
      Occurrences& occurrences = pairs_[pair];
      occurrences.has_grown = false;
      queue_.push({occurrences.count, pair});
    }
    grown_.clear();
    // A count that has fallen since it was queued is put right when it comes to the top.
    while (!queue_.empty()) {
      const auto [queued, pair] = queue_.top();
      queue_.pop();
      const std::int64_t count = pairs_[pair].count;
      if (count == 0) continue;
      if (count == queued) {
        return Merge{static_cast<std::int32_t>(pair >> 32U), static_cast<std::int32_t>(pair),
                     kNone};
      }
      queue_.push({count, pair});
    }
    return std::nullopt;
  }

  void apply(const Merge& merge) {
    std::vector<std::int32_t> places =
        std::exchange(pairs_[pair_of(merge.left, merge.right)].places, {});
    std::ranges::sort(places);  // "aaa" merges from the left.
    for (const std::int32_t place : places) {
      Symbol& left = symbols_[place];
      if (left.id != merge.left || left.next == kNone) continue;
      Symbol& right = symbols_[left.next];
      if (right.id != merge.right) continue;

      for (const std::int32_t first : {left.previous, place, left.next}) leave(first);
      left.id = merge.merged;
      left.next = right.next;
      right.id = kNone;
      if (left.next != kNone) symbols_[left.next].previous = place;
      for (const std::int32_t first : {left.previous, place}) enter(first);
    }
  }

 private:
  struct Symbol {
    std::int64_t count;  ///< Of its word.
    std::int32_t id;
    std::int32_t previous;
    std::int32_t next;
  };

  struct Occurrences {
    std::int64_t count = 0;
    std::vector<std::int32_t> places;  ///< Of the left token. The pair may be gone from some.
    bool has_grown = false;
  };

  struct Candidate {
    std::int64_t count;
    Pair pair;

    bool operator<(const Candidate& other) const {
      return count != other.count ? count < other.count : pair > other.pair;
    }
  };

  [[nodiscard]] std::optional<Pair> pair_at(std::int32_t place) const {
    if (place == kNone || symbols_[place].next == kNone) return std::nullopt;
    return pair_of(symbols_[place].id, symbols_[symbols_[place].next].id);
  }

  void enter(std::int32_t place) {
    const std::optional<Pair> pair = pair_at(place);
    if (!pair) return;
    Occurrences& occurrences = pairs_[*pair];
    occurrences.count += symbols_[place].count;
    occurrences.places.push_back(place);
    if (!std::exchange(occurrences.has_grown, true)) grown_.push_back(*pair);
  }

  void leave(std::int32_t place) {
    if (const std::optional<Pair> pair = pair_at(place)) {
      pairs_[*pair].count -= symbols_[place].count;
    }
  }

  std::vector<Symbol> symbols_;
  std::unordered_map<Pair, Occurrences> pairs_;
  std::vector<Pair> grown_;
  std::priority_queue<Candidate> queue_;
};

/// Gives the bytes their ids in the order of their spellings, as GPT-2 does.
std::array<std::int32_t, kBytes> add_bytes(std::vector<std::string>& spellings) {
  std::array<std::int32_t, kBytes> ids{};
  for (char32_t code = 0; spellings.size() < kBytes; ++code) {
    if (const int byte = spelled_byte(code); byte >= 0) {
      ids[byte] = static_cast<std::int32_t>(spellings.size());
      utf8::append(spellings.emplace_back(), code);
    }
  }
  return ids;
}

}  // namespace

BpeTrainer::BpeTrainer() : splitter_(std::array{std::string(kGpt2Pattern)}) {}

void BpeTrainer::add(std::string_view text) {
  unicode::Effort effort;
  while (!text.empty()) {
    const std::string_view document = text.substr(0, text.find(kEndOfText));
    splitter_.split(document, effort,
                    [&](std::string_view word) { ++word_counts_[std::string(word)]; });
    text.remove_prefix(std::min(document.size() + kEndOfText.size(), text.size()));
  }
}

Definition BpeTrainer::train(std::int32_t size) const {
  require(size >= kLeastSize && size <= kMostSize, "A byte-level BPE has from ", kLeastSize, " to ",
          kMostSize, " tokens, not ", size, '.');
  Definition definition{.split_patterns = {std::string(kGpt2Pattern)}};
  std::vector<std::string>& spellings = definition.spellings;
  const std::array<std::int32_t, kBytes> byte_ids = add_bytes(spellings);

  Words words;
  std::vector<std::int32_t> ids;
  for (const auto& [word, count] : word_counts_) {
    ids.clear();
    for (const char byte : word) ids.push_back(byte_ids[static_cast<unsigned char>(byte)]);
    words.add(ids, count);
  }

  // The files know a token by its spelling, so two merges that spell the same share an id.
  std::unordered_map<std::string, std::int32_t> merged_ids;
  while (std::ssize(spellings) + 1 < size) {
    std::optional<Merge> merge = words.most_frequent();
    if (!merge) break;
    if (spellings[merge->left].size() + spellings[merge->right].size() > kLongestToken) continue;
    const auto [entry, is_new] =
        merged_ids.try_emplace(spellings[merge->left] + spellings[merge->right], definition.size());
    if (is_new) spellings.push_back(entry->first);
    merge->merged = entry->second;
    definition.merges.push_back(*merge);
    words.apply(*merge);
  }

  definition.begin_of_text = definition.end_of_text = definition.size();
  spellings.emplace_back(kEndOfText);
  definition.make_special(*definition.end_of_text);
  return definition;
}

}  // namespace weft::text
