#include <weft/tokenizer.h>

#include <utility>

#include "base/fail.h"
#include "base/sha256.h"
#include "base/utf8.h"
#include "text/bpe_trainer.h"
#include "text/byte_spelling.h"
#include "text/encoder.h"
#include "text/end_tokens.h"
#include "text/limits.h"
#include "text/normalizer.h"

namespace weft {
namespace {

using text::Alphabet;
using text::Definition;

std::vector<std::string> distinct_characters(std::string_view text) {
  constexpr char32_t kCodes = 0x110000;
  std::vector<bool> seen(kCodes);
  for (std::size_t offset = 0; offset < text.size();) {
    const utf8::Character character = utf8::first_character(text.substr(offset));
    require(character.valid(), "The text is not valid UTF-8 at byte ", offset,
            ", so it has no characters there; convert it to UTF-8, or use a byte-level tokenizer.");
    seen[character.code] = true;
    offset += character.size;
  }
  std::vector<std::string> characters;
  for (char32_t code = 0; code < kCodes; ++code) {
    if (seen[code]) utf8::append(characters.emplace_back(), code);
  }
  return characters;
}

std::string bytes_of(const std::string& spelling, const Definition& definition) {
  if (definition.alphabet == Alphabet::Bytes) return text::spelled_bytes(spelling);
  if (definition.alphabet == Alphabet::WordPieces) {
    const bool continues = spelling.starts_with(text::kContinuation);
    return continues ? spelling.substr(text::kContinuation.size()) : ' ' + spelling;
  }
  if (const auto byte = text::named_byte(spelling); byte && definition.decoding.bytes) {
    return {static_cast<char>(*byte)};
  }
  return definition.decoding.space_marks ? text::replace_all(spelling, text::kSpaceMark, " ")
                                         : spelling;
}

std::vector<std::string> bytes_of_tokens(const Definition& definition) {
  std::vector<std::string> tokens(definition.size());
  for (std::size_t id = 0; id < definition.spellings.size(); ++id) {
    tokens[id] = bytes_of(definition.spellings[id], definition);
  }
  for (const text::AddedToken& added : definition.added) tokens[added.id] = added.text;
  return tokens;
}

/// The settings that decide ids, beyond the tokens and their merges.
std::string describe_pipeline(const Definition& definition) {
  std::string result = definition.alphabet == Alphabet::Bytes ? "bytes" : "characters";
  const auto note = [&](bool holds, const auto&... words) {
    if (holds) result += concat(", ", words...);
  };
  for (const auto& [kind, from, to] : definition.normalizers) {
    note(true, "normalize ", static_cast<int>(kind), " ", from.size(), ":", from, to);
  }
  note(definition.alphabet == Alphabet::WordPieces, "word pieces");
  note(definition.mark_spaces, "space marks");
  note(definition.prefix_space == text::PrefixSpace::Always, "prefix space");
  note(definition.prefix_space == text::PrefixSpace::First, "first space");
  for (const std::string& pattern : definition.split_patterns) {
    note(true, "split", pattern == text::kGpt2Pattern ? "" : pattern);
  }
  const text::Fallback& fallback = definition.fallback;
  note(definition.whole_words, "whole words");
  note(fallback.bytes, "byte fallback");
  note(fallback.unknown.has_value(), fallback.fuse_unknown ? "fused " : "", "unknown ",
       fallback.unknown.value_or(-1));
  note(definition.add_begin_of_text, "begin ", definition.begin_of_text.value_or(-1));
  note(true, "end ", definition.end_of_text.value_or(-1), "\n");
  return result;
}

}  // namespace

struct Tokenizer::State {
  explicit State(Definition given) : definition(std::move(given)) {}

  Definition definition;
  text::Encoder encoder{definition};
  std::vector<std::string> tokens = bytes_of_tokens(definition);
};

Tokenizer::Tokenizer(Definition definition) {
  text::check_limits(definition);
  state_ = std::make_shared<State>(std::move(definition));
}

const Definition& Tokenizer::definition() const { return state_->definition; }

Tokenizer Tokenizer::characters(std::string_view text, bool end_of_text) {
  require(!text.empty(), "Cannot make a character tokenizer from empty text; give it some.");
  Definition definition{.alphabet = Alphabet::Characters, .spellings = distinct_characters(text)};
  if (end_of_text) {
    definition.end_of_text = static_cast<std::int32_t>(definition.spellings.size());
    definition.added.push_back({*definition.end_of_text, std::string(text::kEndOfText), true});
  }
  return Tokenizer(std::move(definition));
}

Tokenizer Tokenizer::train_bpe(std::string_view text, std::int32_t size) {
  text::BpeTrainer trainer;
  trainer.add(text);
  return Tokenizer(trainer.train(size));
}

std::vector<std::int32_t> Tokenizer::encode(std::string_view text, SpecialTokens special) const {
  const TextRange trusted{0, special == SpecialTokens::Parse ? text.size() : 0};
  return encode(text, std::span(&trusted, 1));
}

std::vector<std::int32_t> Tokenizer::encode(std::string_view text,
                                            std::span<const TextRange> trusted) const {
  return state_->encoder.encode(text, text::Trust(trusted, text.size()));
}

std::vector<std::int32_t> Tokenizer::encode_prompt(std::string_view text,
                                                   SpecialTokens special) const {
  std::vector<std::int32_t> ids = encode(text, special);
  const std::optional<std::int32_t> begin = begin_of_text();
  if (begin && adds_begin_of_text() && (ids.empty() || ids.front() != *begin)) {
    ids.insert(ids.begin(), *begin);
  }
  return ids;
}

std::vector<std::int32_t> Tokenizer::encode_continuation(std::string_view text,
                                                         SpecialTokens special) const {
  const TextRange trusted{0, special == SpecialTokens::Parse ? text.size() : 0};
  return encode_continuation(text, std::span(&trusted, 1));
}

std::vector<std::int32_t> Tokenizer::encode_continuation(std::string_view text,
                                                         std::span<const TextRange> trusted) const {
  return state_->encoder.encode(text, text::Trust(trusted, text.size()), text::Start::WithinText);
}

std::string Tokenizer::decode(std::span<const std::int32_t> ids) const {
  std::string text;
  for (const std::int32_t id : ids) text += token(id);
  if (definition().decoding.strip_space && text.starts_with(' ')) text.erase(0, 1);
  return text;
}

std::string_view Tokenizer::token(std::int32_t id) const {
  require(id >= 0 && id < size(), "The tokenizer has no token ", id, "; its ids go from 0 to ",
          size() - 1, ".");
  return state_->tokens[id];
}

std::int32_t Tokenizer::size() const { return static_cast<std::int32_t>(state_->tokens.size()); }

std::optional<std::int32_t> Tokenizer::begin_of_text() const { return definition().begin_of_text; }

std::optional<std::int32_t> Tokenizer::end_of_text() const { return definition().end_of_text; }

bool Tokenizer::adds_begin_of_text() const { return definition().add_begin_of_text; }

std::vector<std::int32_t> Tokenizer::end_ids() const { return text::end_ids_of(definition()); }

std::vector<NamedToken> Tokenizer::named_tokens() const {
  std::vector<NamedToken> tokens;
  for (const text::Role& role : text::kRoles) {
    if (const std::optional<std::int32_t> id = definition().*role.id) {
      tokens.push_back({std::string(role.name), std::string(token(*id))});
    }
  }
  for (const auto& [name, id] : definition().other_roles) {
    tokens.push_back({name, std::string(token(id))});
  }
  return tokens;
}

const std::string& Tokenizer::chat_template() const { return definition().chat_template; }

// Checkpoints hold fingerprints, so this must not depend on how files are spelled.
std::string Tokenizer::fingerprint() const {
  const Definition& definition = state_->definition;
  Sha256 hash;
  hash.add(describe_pipeline(definition));
  for (const std::string& token : state_->tokens) hash.add(concat(token.size(), ":", token));
  for (const text::Merge& merge : definition.merges)
    hash.add(concat("\n", merge.left, "+", merge.right));
  for (const text::AddedToken& token : definition.added) {
    hash.add(concat(token.special ? "\nspecial " : "\nadded ", token.id,
                    token.normalized && !definition.normalizers.empty() ? " normalized" : "",
                    token.strip_left ? " left" : "", token.strip_right ? " right" : ""));
  }
  return hash.hex();
}

TextStream::TextStream(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

std::string TextStream::push(std::int32_t id) {
  pending_ += tokenizer_.token(id);
  const std::size_t complete = utf8::complete_prefix(pending_);
  std::string text = utf8::replace_invalid(std::string_view(pending_).substr(0, complete));
  pending_.erase(0, complete);
  return text;
}

std::string TextStream::finish() { return utf8::replace_invalid(std::exchange(pending_, {})); }

}  // namespace weft
