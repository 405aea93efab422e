#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/definition.h"
#include "text/hash.h"

namespace weft::text {

/// A map that can be searched without making a string.
template <class Value>
using TextMap = std::unordered_map<std::string, Value, KeyedHash, std::equal_to<>>;

/// The ids of short words met before. Most words of a text are repeats.
class WordCache {
 public:
  [[nodiscard]] const std::vector<std::int32_t>* find(std::string_view word) const;
  void remember(std::string_view word, std::span<const std::int32_t> ids);

 private:
  TextMap<std::vector<std::int32_t>> words_;
};

/// Byte-pair encoding: a word is cut into symbols, and of all neighbouring pairs the one with the
/// earliest merge is joined, until none has a merge. With no merges it is a character tokenizer.
class Bpe {
 public:
  explicit Bpe(const Definition& definition);

  /// Adds the word's tokens to `ids`.
  void encode(std::string_view word, WordCache& cache, std::vector<std::int32_t>& ids) const;

 private:
  struct Rule {
    std::int32_t rank;
    std::int32_t merged;
  };

  void index_symbol(std::string_view spelling, std::int32_t id);
  void encode_piece(std::string_view piece, WordCache& cache, std::vector<std::int32_t>& ids) const;
  void add_symbols(std::string_view word, std::vector<std::int32_t>& ids) const;
  /// Adds the tokens of the symbol's bytes, if there are such.
  bool add_bytes(std::string_view symbol, std::vector<std::int32_t>& ids) const;
  [[noreturn]] void refuse(std::string_view symbol) const;
  [[nodiscard]] const Rule* rule_for(std::int32_t left, std::int32_t right) const;
  /// Merges in place, and returns how many tokens are left.
  [[nodiscard]] std::size_t merge(std::span<std::int32_t> ids) const;

  Alphabet alphabet_;
  Fallback fallback_;
  bool cuts_at_spaces_;  ///< No merge joins a character to a `kSpaceMark` after it.
  std::size_t ranks_;
  std::array<std::int32_t, 256> byte_ids_{};  ///< For the symbols of one byte.
  std::unordered_map<char32_t, std::int32_t, KeyedHash> character_ids_;  ///< For the others.
  std::array<std::int32_t, 256> fallback_ids_{};
  TextMap<std::int32_t> whole_words_;
  std::unordered_map<std::uint64_t, Rule, KeyedHash> rules_;
};

}  // namespace weft::text
