#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::text {

inline constexpr std::string_view kEndOfText = "<|endoftext|>";

/// What a word is cut into before any merge.
enum class Alphabet : std::uint8_t {
  Bytes,       ///< Each is spelled as a printable character; see byte_spelling.h.
  Characters,  ///< Each is spelled as itself.
};

struct Merge {
  std::int32_t left;
  std::int32_t right;
  std::int32_t merged;
};

/// A token that is found in the text as a whole, before the text is split.
struct AddedToken {
  std::int32_t id;
  std::string text;
  bool special;  ///< Found only with `SpecialTokens::Parse`.
};

/// All that defines a tokenizer, whichever files it came from. Encoding is a pipeline: find the
/// added tokens, split what lies between them into words, and merge each word's symbols.
struct Definition {
  std::vector<AddedToken> added;  ///< Sorted by id.
  bool add_prefix_space = false;
  std::string split_pattern;  ///< For PCRE2. If it is empty, the text is one word.
  Alphabet alphabet = Alphabet::Bytes;
  std::vector<std::string> spellings;  ///< By id; empty for an id that is unused.
  std::vector<Merge> merges;           ///< The first to apply first.
  std::optional<std::int32_t> end_of_text;
};

}  // namespace weft::text
