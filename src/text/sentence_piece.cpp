#include "text/sentence_piece.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "base/utf8.h"
#include "formats/diagnose.h"
#include "text/hugging_face.h"
#include "text/limits.h"
#include "text/merges.h"
#include "text/typed_tokens.h"

// The file is one message in the wire format of Protocol Buffers: a series of fields, each of which
// begins with its number and its wire type. The numbers are those of sentencepiece_model.proto.

namespace weft::text {
namespace {

enum class Wire : std::uint8_t { Varint = 0, Fixed64 = 1, Sized = 2, Fixed32 = 5 };

/// How a field begins. A field with a known number and another wire type counts as unknown.
constexpr std::uint64_t tag(std::uint64_t number, Wire wire) {
  return number << 3U | static_cast<std::uint64_t>(wire);
}

struct Field {
  std::uint64_t tag = 0;
  std::uint64_t number = 0;  ///< The value of a varint, or the bits of a fixed-size field.
  std::string_view bytes{};  ///< The value of a sized field: a text, or a message.
};

/// Reads the fields of one message.
class Fields {
 public:
  Fields(std::string_view message, std::string_view source) : rest_(message), source_(source) {}

  std::optional<Field> next() {
    if (rest_.empty()) return std::nullopt;
    Field field{.tag = varint()};
    switch (static_cast<Wire>(field.tag & 7U)) {
      case Wire::Varint: field.number = varint(); break;
      case Wire::Fixed64: field.number = little_endian(take(8)); break;
      case Wire::Fixed32: field.number = little_endian(take(4)); break;
      case Wire::Sized: field.bytes = take(varint()); break;
      default: refuse_damaged(source_, "a field has an unknown wire type");
    }
    return field;
  }

 private:
  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) refuse_damaged(source_, "it ends within a field");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  /// Seven bits to a byte, the lowest first. A byte's highest bit says that another follows.
  std::uint64_t varint() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const std::uint64_t byte = little_endian(take(1));
      value |= (byte & 0x7FU) << shift;
      if (byte < 0x80) return value;
    }
    refuse_damaged(source_, "a number has more than 64 bits");
  }

  static std::uint64_t little_endian(std::string_view bytes) {
    std::uint64_t value = 0;
    for (std::size_t i = bytes.size(); i-- > 0;) {
      value = value << 8U | static_cast<unsigned char>(bytes[i]);
    }
    return value;
  }

  std::string_view rest_;
  std::string_view source_;
};

class ModelReader {
 public:
  explicit ModelReader(std::string_view source) : source_(source) {}

  Definition read(std::string_view contents) {
    for (Fields fields(contents, source_); const auto field = fields.next();) {
      if (field->tag == tag(1, Wire::Sized)) read_piece(field->bytes);
      if (field->tag == tag(2, Wire::Sized)) read_trainer(field->bytes);
      if (field->tag == tag(3, Wire::Sized)) read_normalizer(field->bytes);
    }
    // The settings follow the tokens, so a file that is cut off between two fields lacks them.
    if (!has_trainer_ || !has_normalizer_) refuse_damaged(source_, "its settings are missing");
    if (!is_bpe_) refuse_feature(source_, "a model type other than BPE, such as Unigram");
    return finish();
  }

 private:
  void read_piece(std::string_view message) {
    require_at_most(kMostTokens, tokens_.size() + 1, source_, "tokens");
    std::string_view& token = tokens_.emplace_back();
    float& score = definition_.scores.emplace_back();
    std::int64_t& type = types_.emplace_back(Normal);
    for (Fields fields(message, source_); const auto field = fields.next();) {
      if (field->tag == tag(1, Wire::Sized)) token = field->bytes;
      if (field->tag == tag(2, Wire::Fixed32)) {
        score = std::bit_cast<float>(static_cast<std::uint32_t>(field->number));
      }
      if (field->tag == tag(3, Wire::Varint)) type = static_cast<std::int64_t>(field->number);
    }
    if (token.empty() || !utf8::is_valid(token) || std::isnan(score) || type < Normal ||
        type > Byte) {
      refuse_damaged(source_, "token ", tokens_.size() - 1, " has no valid text, score or type");
    }
  }

  void read_trainer(std::string_view message) {
    constexpr std::uint64_t kBpe = 2;
    has_trainer_ = true;
    for (Fields fields(message, source_); const auto field = fields.next();) {
      if (field->tag == tag(3, Wire::Varint)) is_bpe_ = field->number == kBpe;
      if (field->tag == tag(24, Wire::Varint) && field->number != 0) {
        refuse_feature(source_, "treat_whitespace_as_suffix");
      }
      if (field->tag == tag(41, Wire::Varint)) begin_id_ = field->number;
      if (field->tag == tag(42, Wire::Varint)) end_id_ = field->number;
    }
  }

  void read_normalizer(std::string_view message) {
    has_normalizer_ = true;
    for (Fields fields(message, source_); const auto field = fields.next();) {
      if (field->tag == tag(2, Wire::Sized) && !field->bytes.empty()) {
        refuse_feature(source_, "a normalization rule other than identity");
      }
      if (field->tag == tag(3, Wire::Varint) && field->number == 0) {
        definition_.prefix_space = PrefixSpace::Never;
      }
      if (field->tag == tag(5, Wire::Varint) && field->number == 0) {
        refuse_feature(source_, "spaces that are not escaped");
      }
    }
  }

  /// An id of -1, which says that there is no such token, lies beyond all others here.
  [[nodiscard]] std::optional<std::int32_t> if_typed(std::uint64_t id, TokenType type) const {
    const auto& spellings = definition_.spellings;
    if (id >= spellings.size() || spellings[id].empty() || types_[id] != type) return std::nullopt;
    return static_cast<std::int32_t>(id);
  }

  Definition finish() {
    read_typed_tokens(tokens_, types_, definition_);
    if (definition_.spellings.empty()) refuse_damaged(source_, "it has no token");
    definition_.begin_of_text = if_typed(begin_id_, Control);
    definition_.end_of_text = if_typed(end_id_, Control);
    definition_.unknown = if_typed(std::ranges::find(types_, Unknown) - types_.begin(), Unknown);
    definition_.fallback = {.bytes = std::ranges::count(types_, Byte) > 0,
                            .unknown = definition_.unknown,
                            .fuse_unknown = true};
    MergeReader(definition_, source_).add_from_scores();
    return std::move(definition_);
  }

  std::string_view source_;
  Definition definition_{.prefix_space = PrefixSpace::First,
                         .mark_spaces = true,
                         .alphabet = Alphabet::Characters,
                         .decoding = {.space_marks = true, .bytes = true}};
  std::vector<std::string_view> tokens_;
  std::vector<std::int64_t> types_;
  std::uint64_t begin_id_ = 1;
  std::uint64_t end_id_ = 2;
  bool is_bpe_ = false;
  bool has_trainer_ = false;
  bool has_normalizer_ = false;
};

}  // namespace

Definition read_sentence_piece(std::string_view contents, std::string_view source) {
  refuse_lookalike(contents, source);
  // Llama 3 has a file of the same name that is text, in tiktoken's format.
  if (!contents.starts_with(static_cast<char>(tag(1, Wire::Sized)))) {
    fail(ErrorKind::InvalidFile, source,
         " is not a SentencePiece model; put the model's tokenizer.json beside it.");
  }
  return ModelReader(source).read(contents);
}

}  // namespace weft::text
