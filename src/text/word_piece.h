#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/bpe.h"
#include "text/definition.h"

namespace weft::text {

/// What marks a piece that continues a word.
inline constexpr std::string_view kContinuation = "##";
/// A word with more characters is unknown.
inline constexpr std::size_t kLongestWord = 100;

/// BERT's tokenizer. White space and punctuation end a word, and each word is covered from the left
/// by the longest pieces that the vocabulary has. A word that cannot be covered is one unknown
/// token.
class WordPiece {
 public:
  /// `definition` must outlive this.
  explicit WordPiece(const Definition& definition);

  void encode(std::string_view text, std::vector<std::int32_t>& ids) const;

 private:
  using Pieces = std::unordered_map<std::string_view, std::int32_t, KeyedHash>;

  void encode_word(std::string_view word, std::vector<std::int32_t>& ids) const;

  Pieces first_, later_;  ///< The latter without `kContinuation`.
  std::size_t longest_ = 0;
  std::int32_t unknown_ = 0;
};

/// The steps of transformers' `BertNormalizer`.
[[nodiscard]] std::vector<Normalizer> bert_normalizers(bool lowercases, bool strips_accents,
                                                       bool spaces_ideographs = true,
                                                       bool cleans = true);

/// Makes a definition that has only its spellings into BERT's, with "[CLS]", "[SEP]" and "[UNK]".
void make_word_pieces(Definition& definition, std::string_view source);

}  // namespace weft::text
