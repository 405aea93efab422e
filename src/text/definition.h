#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::text {

inline constexpr std::string_view kEndOfText = "<|endoftext|>";

/// SentencePiece's spelling of a space.
inline constexpr std::string_view kSpaceMark = "\u2581";

/// As many as a GGUF file can name.
inline constexpr std::size_t kMostEndsOfTurn = 2;

/// What a word is cut into before any merge.
enum class Alphabet : std::uint8_t {
  Bytes,       ///< Each is spelled as a printable character; see byte_spelling.h.
  Characters,  ///< Each is spelled as itself.
  WordPieces,  ///< There are no merges; see word_piece.h.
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
  bool special = false;      ///< Found only in trusted text.
  bool normalized = false;   ///< Found after the text, and its own, are normalised.
  bool strip_left = false;   ///< It swallows the white space before it.
  bool strip_right = false;  ///< It swallows the white space after it.
};

struct Normalizer {
  enum class Kind : std::uint8_t {
    Nfc,
    Prepend,
    Replace,
    // These are BERT's.
    Clean,            ///< Drops control characters, and makes all white space a space.
    SpaceIdeographs,  ///< Puts spaces around each Chinese character.
    StripAccents,     ///< NFD, without the marks that take no room.
    Lowercase,
  };

  Kind kind;
  std::string from;  ///< What is replaced.
  std::string to;    ///< What replaces it, or is prepended.

  bool operator==(const Normalizer&) const = default;
};

/// Which stretches between added tokens get a space in front, unless they start with one.
enum class PrefixSpace : std::uint8_t { Never, First, Always };

/// What stands for a symbol that the vocabulary lacks. With nothing, that is an error.
struct Fallback {
  bool bytes = false;  ///< The tokens "<0x00>" to "<0xFF>".
  std::optional<std::int32_t> unknown;
  bool fuse_unknown = false;  ///< A run of such symbols is one token.
};

/// How tokens of characters become text again.
struct Decoding {
  bool space_marks = false;  ///< `kSpaceMark` is a space.
  bool bytes = false;        ///< "<0x41>" is that byte.
  bool strip_space = false;  ///< A whole text loses one leading space.
};

/// All that defines a tokenizer, whichever files it came from. Encoding is a pipeline: find the
/// added tokens, normalise what lies between them, split that into words, and merge each word's
/// symbols.
struct Definition {
  std::vector<AddedToken> added;  ///< Sorted by id.
  std::vector<Normalizer> normalizers;
  PrefixSpace prefix_space = PrefixSpace::Never;
  bool mark_spaces = false;                 ///< Spaces become `kSpaceMark` before the split.
  std::vector<std::string> split_patterns;  ///< Each splits the words of the one before.

  Alphabet alphabet = Alphabet::Bytes;
  std::vector<std::string> spellings;  ///< By id; empty for an id that is unused.
  std::vector<Merge> merges;           ///< The first to apply first.
  std::vector<float> scores;  ///< SentencePiece's, by id. Merges into equal scores rank the same.
  bool whole_words = false;   ///< A word that is in the vocabulary needs no merges.
  Fallback fallback;
  Decoding decoding;

  bool add_begin_of_text = false;
  std::optional<std::int32_t> begin_of_text;
  std::optional<std::int32_t> end_of_text;
  std::optional<std::int32_t> unknown;
  std::optional<std::int32_t> padding;
  std::vector<std::int32_t> ends_of_turn;           ///< Those that a file names as such.
  std::map<std::string, std::int32_t> other_roles;  ///< By names such as "sep_token".
  /// What transformers puts after a whole text. It is only kept for saving: a prompt that a model
  /// is to continue does not end, and training ends each document itself.
  std::optional<std::int32_t> appended;
  std::string chat_template;
  std::map<std::string, std::string> named_templates;  ///< Beside that one, such as "tool_use".

  /// One more than the largest id.
  [[nodiscard]] std::int32_t size() const;
  [[nodiscard]] const AddedToken* added_token(std::int32_t id) const;
  /// An added token's text, or else the spelling, which is empty for an unused id.
  [[nodiscard]] std::string_view text_of(std::int32_t id) const;
  /// The search is linear.
  [[nodiscard]] std::optional<std::int32_t> find(std::string_view text) const;

  /// Each replaces any earlier added token with the same id.
  void add(std::vector<AddedToken> tokens);
  /// `id` must have a text.
  void make_special(std::int32_t id);
};

/// A part that one token plays, and its names in the two formats.
struct Role {
  std::optional<std::int32_t> Definition::* id;
  std::string_view name;
  std::string_view gguf_key;
};

inline constexpr std::array<Role, 4> kRoles{{
    {&Definition::begin_of_text, "bos_token", "tokenizer.ggml.bos_token_id"},
    {&Definition::end_of_text, "eos_token", "tokenizer.ggml.eos_token_id"},
    {&Definition::unknown, "unk_token", "tokenizer.ggml.unknown_token_id"},
    {&Definition::padding, "pad_token", "tokenizer.ggml.padding_token_id"},
}};

}  // namespace weft::text
