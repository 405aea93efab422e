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

namespace weft::text {

/// The ids of short words met before. Most words of a text are repeats.
class WordCache {
 public:
  [[nodiscard]] const std::vector<std::int32_t>* find(std::string_view word) const;
  void remember(std::string_view word, std::span<const std::int32_t> ids);

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_map<std::string, std::vector<std::int32_t>, Hash, std::equal_to<>> words_;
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

  void add_symbols(std::string_view word, std::vector<std::int32_t>& ids) const;
  [[nodiscard]] std::int32_t take_character(std::string_view& text) const;
  [[nodiscard]] const Rule* rule_for(std::int32_t left, std::int32_t right) const;
  /// Merges in place, and returns how many tokens are left.
  [[nodiscard]] std::size_t merge(std::span<std::int32_t> ids) const;

  Alphabet alphabet_;
  std::array<std::int32_t, 256> byte_ids_{};                  ///< For the symbols of one byte.
  std::unordered_map<char32_t, std::int32_t> character_ids_;  ///< For the others.
  std::unordered_map<std::uint64_t, Rule> rules_;
};

}  // namespace weft::text
