#include "text/word_piece.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/utf8.h"
#include "text/unicode.h"

namespace weft::text {
namespace {

/// BERT counts all of ASCII's symbols, such as $ and +.
bool is_punctuation(char32_t code) {
  if (code >= 0x80) return unicode::category(code) == unicode::Category::Punctuation;
  const bool is_letter = (code | 0x20U) >= 'a' && (code | 0x20U) <= 'z';
  return code > ' ' && code < 0x7F && !is_letter && (code < '0' || code > '9');
}

}  // namespace

WordPiece::WordPiece(const Definition& definition) {
  require(definition.unknown.has_value(), "A WordPiece tokenizer needs a token for unknown words.");
  unknown_ = *definition.unknown;
  for (std::int32_t id = 0; id < std::ssize(definition.spellings); ++id) {
    const std::string_view spelling = definition.spellings[id];
    first_[spelling] = id;
    if (spelling.starts_with(kContinuation)) later_[spelling.substr(kContinuation.size())] = id;
    longest_ = std::max(longest_, spelling.size());
  }
}

void WordPiece::encode(std::string_view text, std::vector<std::int32_t>& ids) const {
  std::size_t begin = 0;
  std::size_t characters = 0;
  const auto end_word = [&](std::size_t end) {
    if (std::exchange(characters, 0) > kLongestWord) {
      ids.push_back(unknown_);
    } else {
      encode_word(text.substr(begin, end - begin), ids);
    }
    begin = end;
  };
  for (std::size_t at = 0; at < text.size();) {
    const auto [code, size, state] = utf8::first_character(text.substr(at));
    if (unicode::is_white_space(code)) {
      end_word(at);
      begin += size;
    } else if (is_punctuation(code)) {
      end_word(at);
      end_word(at + size);
    } else {
      ++characters;
    }
    at += size;
  }
  end_word(text.size());
}

void WordPiece::encode_word(std::string_view word, std::vector<std::int32_t>& ids) const {
  const std::size_t before = ids.size();
  for (const Pieces* pieces = &first_; !word.empty(); pieces = &later_) {
    std::size_t size = std::min(word.size(), longest_);
    auto piece = pieces->end();
    while (size > 0 && (piece = pieces->find(word.substr(0, size))) == pieces->end()) --size;
    if (size == 0) {
      ids.resize(before);
      ids.push_back(unknown_);
      return;
    }
    ids.push_back(piece->second);
    word.remove_prefix(size);
  }
}

std::vector<Normalizer> bert_normalizers(bool lowercases, bool strips_accents,
                                         bool spaces_ideographs, bool cleans) {
  using enum Normalizer::Kind;
  std::vector<Normalizer> steps;
  for (const auto& [kind, is_on] : {std::pair{Clean, cleans},
                                    {SpaceIdeographs, spaces_ideographs},
                                    {StripAccents, strips_accents},
                                    {Lowercase, lowercases}}) {
    if (is_on) steps.push_back({.kind = kind});
  }
  return steps;
}

void make_word_pieces(Definition& definition, std::string_view source) {
  const auto special = [&](std::string_view text) {
    const std::optional<std::int32_t> id = definition.find(text);
    if (id) definition.make_special(*id);
    return id;
  };
  definition.alphabet = Alphabet::WordPieces;
  definition.decoding.strip_space = true;
  definition.begin_of_text = special("[CLS]");
  definition.add_begin_of_text = true;
  definition.appended = special("[SEP]");
  definition.unknown = definition.fallback.unknown = special("[UNK]");
  definition.padding = special("[PAD]");
  special("[MASK]");
  if (definition.begin_of_text && definition.appended && definition.unknown) return;
  fail(ErrorKind::Unsupported, source, " lacks one of BERT's tokens [CLS], [SEP] and [UNK]; use a ",
       "folder with the model's tokenizer.json.");
}

}  // namespace weft::text
