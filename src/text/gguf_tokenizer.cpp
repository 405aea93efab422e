#include "text/gguf_tokenizer.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/utf8.h"
#include "formats/diagnose.h"
#include "text/byte_spelling.h"
#include "text/end_tokens.h"
#include "text/gguf_words.h"
#include "text/hugging_face.h"
#include "text/limits.h"
#include "text/merges.h"
#include "text/normalizer.h"
#include "text/typed_tokens.h"
#include "text/word_piece.h"

namespace weft {
namespace text {
namespace {

constexpr const char* kModel = "tokenizer.ggml.model";
constexpr const char* kWordRule = "tokenizer.ggml.pre";
constexpr const char* kTokens = "tokenizer.ggml.tokens";
constexpr const char* kTypes = "tokenizer.ggml.token_type";
constexpr const char* kScores = "tokenizer.ggml.scores";
constexpr const char* kMerges = "tokenizer.ggml.merges";
constexpr const char* kAddBegin = "tokenizer.ggml.add_bos_token";
constexpr const char* kAddEnd = "tokenizer.ggml.add_eos_token";
constexpr const char* kAddSpace = "tokenizer.ggml.add_space_prefix";
constexpr const char* kChatTemplate = "tokenizer.chat_template";
/// Each further template has a key that ends in its name, and another key lists the names.
constexpr std::string_view kNamedTemplate = "tokenizer.chat_template.";
constexpr const char* kTemplateNames = "tokenizer.chat_templates";
constexpr std::array kEndsOfTurn{"tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"};
static_assert(kEndsOfTurn.size() == text::kMostEndsOfTurn);
/// The stages of tokenizer.json, for a tokenizer whose finer points the other keys cannot hold.
constexpr const char* kPipeline = "tokenizer.weft.pipeline";
/// Roles such as "mask_token", as tokenizer_config.json has them.
constexpr const char* kOtherRoles = "tokenizer.weft.roles";
/// This stands in for `kAddEnd`, under which llama.cpp would end each prompt of a chat.
constexpr const char* kAppended = "tokenizer.weft.appended_token_id";

constexpr std::string_view kByteLevel = "gpt2";
constexpr std::string_view kSentencePiece = "llama";
/// SentencePiece's spelling, with a list of merges in place of scores.
constexpr std::string_view kMergedCharacters = "gemma4";
/// WordPiece, with `kSpaceMark` before a word's first piece, and no mark before the others.
constexpr std::string_view kWordPieces = "bert";
constexpr const char* kLowercase = "tokenizer.ggml.normalizer.lowercase";
constexpr const char* kStripAccents = "tokenizer.ggml.normalizer.strip_accents";
constexpr const char* kSeparator = "tokenizer.ggml.seperator_token_id";  // So it is spelt.

constexpr std::int64_t kNoToken = 0xFFFFFFFF;

Normalizer prepend_mark() { return {Normalizer::Kind::Prepend, "", std::string(kSpaceMark)}; }

// Reading.

[[noreturn]] void refuse_key(const GgufMetadata& metadata, std::string_view key,
                             std::string_view fault) {
  fail(ErrorKind::InvalidFile, "The ", key, " of ", metadata.source(), " ", fault,
       "; get a fresh copy of the file.");
}

[[noreturn]] void refuse_value(const GgufMetadata& metadata, std::string_view key,
                               std::string_view value) {
  fail(ErrorKind::Unsupported, metadata.source(), " has the ", key, " '", utf8::for_terminal(value),
       "', which is not supported; use the model's Hugging Face folder instead.");
}

/// One value for each token. A missing array has `usual` throughout.
template <class T>
std::vector<T> per_token(std::vector<T> values, T usual, std::size_t tokens,
                         const GgufMetadata& metadata, std::string_view key) {
  if (values.empty()) values.assign(tokens, usual);
  if (values.size() != tokens) {
    refuse_key(metadata, key, concat("has ", values.size(), " values for ", tokens, " tokens"));
  }
  return values;
}

void read_tokens(const GgufMetadata& metadata, Definition& definition) {
  const std::vector<std::string_view> tokens = metadata.texts(kTokens);
  require_at_most(kMostTokens, tokens.size(), metadata.source(), "tokens");
  const auto types =
      per_token<std::int64_t>(metadata.integers(kTypes), Normal, tokens.size(), metadata, kTypes);
  read_typed_tokens(tokens, types, definition);
  if (definition.spellings.empty()) refuse_key(metadata, kTokens, "has no token");
}

void read_roles(const GgufMetadata& metadata, Definition& definition) {
  for (const Role& role : kRoles) {
    auto& id = definition.*role.id;
    if (metadata.has(role.gguf_key)) id = metadata.token_id(role.gguf_key);
    if (id && definition.text_of(*id).empty()) id.reset();
  }
  const auto token = [&](const char* key) {
    const std::optional<std::int32_t> id = metadata.token_id(key);
    return id && !definition.text_of(*id).empty() ? id : std::nullopt;
  };
  for (const char* key : kEndsOfTurn) {
    if (const auto id = token(key)) definition.ends_of_turn.push_back(*id);
  }
  definition.appended =
      metadata.flag(kAddEnd).value_or(false) ? definition.end_of_text : token(kAppended);
}

void read_templates(const GgufMetadata& metadata, Definition& definition) {
  definition.chat_template = metadata.text(kChatTemplate).value_or("");
  for (const std::string& key : metadata.keys()) {
    if (!key.starts_with(kNamedTemplate)) continue;
    definition.named_templates[key.substr(kNamedTemplate.size())] = metadata.text(key).value_or("");
  }
}

void read_merges(const GgufMetadata& metadata, Definition& definition) {
  MergeReader reader(definition, metadata.source());
  for (const std::string_view pair : metadata.texts(kMerges)) reader.add(pair);
}

void read_byte_level(const GgufMetadata& metadata, Definition& definition) {
  // Files from before this key are right only for GPT-2.
  const std::optional<std::string> name = metadata.text(kWordRule);
  if (!name && metadata.text("general.architecture") != "gpt2") {
    refuse_key(metadata, kWordRule, "is missing, so its way of splitting text is unknown");
  }
  const WordRule* rule = word_rule_named(name.value_or("gpt-2"));
  if (!rule) refuse_value(metadata, kWordRule, name.value_or(""));
  rule->apply(definition);
  read_roles(metadata, definition);
  read_merges(metadata, definition);
}

void read_sentence_piece(const GgufMetadata& metadata, Definition& definition) {
  definition.alphabet = Alphabet::Characters;
  definition.add_begin_of_text = true;
  definition.unknown = 0;
  definition.begin_of_text = 1;
  definition.end_of_text = 2;
  read_roles(metadata, definition);

  const bool has_merges = metadata.text(kModel) == kMergedCharacters;
  const bool prefix = metadata.flag(kAddSpace).value_or(!has_merges);
  if (prefix) definition.normalizers.push_back(prepend_mark());
  definition.normalizers.push_back(mark_spaces());
  definition.fallback = {.bytes = std::ranges::count(metadata.integers(kTypes), Byte) > 0,
                         .unknown = definition.unknown,
                         .fuse_unknown = true};
  definition.decoding = {.space_marks = true, .bytes = true, .strip_space = prefix};
  if (has_merges) return read_merges(metadata, definition);

  const std::size_t tokens = metadata.texts(kTokens).size();
  for (const double score : per_token(metadata.numbers(kScores), 0.0, tokens, metadata, kScores)) {
    if (std::isnan(score)) refuse_key(metadata, kScores, "has a value that is not a number");
    definition.scores.push_back(static_cast<float>(score));
  }
  MergeReader(definition, metadata.source()).add_from_scores();
}

void read_word_pieces(const GgufMetadata& metadata, Definition& definition) {
  bool has_capitals = false;
  for (std::int32_t id = 0; id < std::ssize(definition.spellings); ++id) {
    std::string& spelling = definition.spellings[id];
    const bool is_first = spelling.starts_with(kSpaceMark);
    // Older converters leave the marks such as "[CLS]" and "[unused0]" as they are.
    const bool is_mark = spelling.size() > 2 && spelling.front() == '[' && spelling.back() == ']';
    if (spelling.empty() || (!is_first && (is_mark || definition.added_token(id)))) continue;
    spelling = is_first ? spelling.substr(kSpaceMark.size()) : concat(kContinuation, spelling);
    has_capitals |= spelling == "A";
  }
  for (AddedToken& token : definition.added) token.text = definition.spellings[token.id];
  make_word_pieces(definition, metadata.source());
  const bool lowercases = metadata.flag(kLowercase).value_or(!has_capitals);
  definition.normalizers =
      bert_normalizers(lowercases, metadata.flag(kStripAccents).value_or(lowercases));
}

/// What llama.cpp makes of the keys.
Definition read_standard_keys(const GgufMetadata& metadata) {
  const std::string model = metadata.text(kModel).value_or("");
  if (model != kByteLevel && model != kSentencePiece && model != kMergedCharacters &&
      model != kWordPieces) {
    refuse_value(metadata, kModel, model);
  }
  Definition definition;
  read_tokens(metadata, definition);
  if (model == kWordPieces) {
    read_word_pieces(metadata, definition);
    return definition;
  }
  if (model == kByteLevel) {
    read_byte_level(metadata, definition);
  } else {
    read_sentence_piece(metadata, definition);
  }
  definition.add_begin_of_text =
      definition.begin_of_text && metadata.flag(kAddBegin).value_or(definition.add_begin_of_text);
  make_ends_special(definition);
  read_templates(metadata, definition);
  return definition;
}

// Writing.

void expect_writable(bool holds, std::string_view feature) {
  if (holds) return;
  fail(ErrorKind::Unsupported, "GGUF cannot describe a tokenizer with ", feature,
       "; keep this model as a Hugging Face folder.");
}

/// Whether all normalisers are among `allowed`, or are NFC, which leaves most text as it is.
bool normalizes_only(const Definition& definition, std::initializer_list<Normalizer> allowed) {
  return std::ranges::all_of(definition.normalizers, [&](const Normalizer& step) {
    return step.kind == Normalizer::Kind::Nfc || std::ranges::count(allowed, step) > 0;
  });
}

/// GGUF's only kind of character tokenizer is SentencePiece's, which must spell spaces as marks.
Definition with_marked_spaces(Definition definition) {
  if (definition.alphabet != Alphabet::Characters || definition.mark_spaces ||
      std::ranges::count(definition.normalizers, mark_spaces()) > 0) {
    return definition;
  }
  for (std::string& spelling : definition.spellings) {
    expect_writable(spelling.find(kSpaceMark) == std::string::npos, "both spaces and U+2581");
    spelling = replace_all(spelling, " ", kSpaceMark);
  }
  definition.normalizers.push_back(mark_spaces());
  definition.decoding.space_marks = true;
  return definition;
}

TokenType type_of(std::int32_t id, const Definition& definition) {
  if (id == definition.fallback.unknown) return Unknown;
  if (const AddedToken* token = definition.added_token(id)) {
    return token->special ? Control : UserDefined;
  }
  if (definition.text_of(id).empty()) return Unused;
  return definition.fallback.bytes && named_byte(definition.text_of(id)) ? Byte : Normal;
}

void write_tokens(const Definition& definition, std::int64_t count, GgufMetadata& metadata) {
  std::vector<std::string> tokens;
  std::vector<std::int32_t> types;
  for (std::int32_t id = 0; id < count; ++id) {
    types.push_back(type_of(id, definition));
    tokens.push_back(types.back() == Unused ? concat("[PAD", id, "]")
                                            : std::string(definition.text_of(id)));
    if (definition.alphabet != Alphabet::WordPieces || types.back() != Normal) continue;
    std::string& text = tokens.back();
    text = text.starts_with(kContinuation) ? text.substr(kContinuation.size())
                                           : concat(kSpaceMark, text);
  }
  metadata.set_texts(kTokens, tokens);
  metadata.set_integers(kTypes, types);
}

void write_merges(const Definition& definition, GgufMetadata& metadata) {
  std::vector<std::string> merges;
  merges.reserve(definition.merges.size());
  for (const Merge& merge : definition.merges) {
    merges.push_back(
        concat(definition.spellings[merge.left], " ", definition.spellings[merge.right]));
  }
  metadata.set_texts(kMerges, merges);
}

void write_byte_level(const Definition& definition, GgufMetadata& metadata) {
  const WordRule* rule = word_rule_of(definition);
  expect_writable(rule != nullptr, "this split pattern");
  expect_writable(normalizes_only(definition, {}), "this normalizer");
  expect_writable(definition.prefix_space == PrefixSpace::Never, "add_prefix_space");
  metadata.set_text(kModel, kByteLevel);
  metadata.set_text(kWordRule, rule->name());
  write_merges(definition, metadata);
}

/// Whether llama.cpp treats the tokenizer rightly as Gemma's, which starts every text with BOS and
/// with no space.
bool is_like_gemma(const Definition& definition) {
  return definition.scores.empty() && !definition.merges.empty() && definition.fallback.bytes &&
         definition.add_begin_of_text && definition.normalizers == std::vector{mark_spaces()} &&
         definition.prefix_space == PrefixSpace::Never;
}

void write_sentence_piece(const Definition& definition, std::int64_t count,
                          GgufMetadata& metadata) {
  expect_writable(definition.split_patterns.empty(), "this split pattern");
  expect_writable(normalizes_only(definition, {prepend_mark(), mark_spaces()}), "this normalizer");
  expect_writable(!definition.whole_words, "ignore_merges");
  expect_writable(
      definition.fallback.bytes || definition.fallback.fuse_unknown || !definition.fallback.unknown,
      "neither byte_fallback nor fuse_unk");
  metadata.set_text(kModel, is_like_gemma(definition) ? kMergedCharacters : kSentencePiece);
  if (is_like_gemma(definition)) write_merges(definition, metadata);
  metadata.set_text(kWordRule, "default");
  metadata.set_flag(kAddSpace, definition.prefix_space != PrefixSpace::Never ||
                                   std::ranges::count(definition.normalizers, prepend_mark()) > 0);
  std::vector<float> scores = scores_of(definition);
  scores.resize(count);
  metadata.set_numbers(kScores, scores);
}

void write_word_pieces(const Definition& definition, GgufMetadata& metadata) {
  const auto has = [&](Normalizer::Kind kind) {
    return std::ranges::count(definition.normalizers, kind, &Normalizer::kind) > 0;
  };
  metadata.set_text(kModel, kWordPieces);
  metadata.set_flag(kLowercase, has(Normalizer::Kind::Lowercase));
  metadata.set_flag(kStripAccents, has(Normalizer::Kind::StripAccents));
  if (definition.appended) metadata.set_integer(kSeparator, *definition.appended);
}

void write_roles(const Definition& definition, GgufMetadata& metadata) {
  for (const Role& role : kRoles) {
    const std::optional<std::int32_t> id = definition.*role.id;
    // Without its key, SentencePiece has a default token for each role but padding.
    if (id || (definition.alphabet == Alphabet::Characters && role.id != &Definition::padding)) {
      metadata.set_integer(std::string(role.gguf_key), id ? *id : kNoToken);
    }
  }
  for (std::size_t i = 0; i < definition.ends_of_turn.size(); ++i) {
    metadata.set_integer(kEndsOfTurn.at(i), definition.ends_of_turn[i]);
  }
  metadata.set_flag(kAddBegin, definition.add_begin_of_text);
  if (definition.appended) metadata.set_integer(kAppended, *definition.appended);
  if (!definition.other_roles.empty()) {
    metadata.set_text(kOtherRoles, write_other_roles(definition).dump());
  }
}

/// Without normalisers it makes no difference whether a token is found before or after them.
Json effective_pipeline(Definition definition) {
  if (definition.normalizers.empty()) {
    for (AddedToken& token : definition.added) token.normalized = false;
  }
  return write_pipeline(definition);
}

GgufMetadata write_keys(const Definition& definition, std::int64_t count) {
  GgufMetadata metadata;
  write_tokens(definition, count, metadata);
  if (definition.alphabet == Alphabet::Bytes) {
    write_byte_level(definition, metadata);
  } else if (definition.alphabet == Alphabet::WordPieces) {
    write_word_pieces(definition, metadata);
  } else {
    write_sentence_piece(definition, count, metadata);
  }
  write_roles(definition, metadata);
  if (effective_pipeline(read_standard_keys(metadata)) != effective_pipeline(definition)) {
    metadata.set_text(kPipeline, write_pipeline(definition).dump());
  }
  return metadata;
}

}  // namespace
}  // namespace text

bool has_tokenizer(const GgufMetadata& metadata) {
  const std::string model = metadata.text(text::kModel).value_or("none");
  return model != "none" && model != "no_vocab";
}

std::optional<Tokenizer> tokenizer_from_gguf(const GgufMetadata& metadata) {
  if (!has_tokenizer(metadata)) return std::nullopt;
  text::Definition definition = text::read_standard_keys(metadata);
  if (const std::optional<std::string> pipeline = metadata.text(text::kPipeline)) {
    definition.added.clear();
    text::read_pipeline(Json::parse(*pipeline, metadata.source()), metadata.source(), definition);
  }
  if (const std::optional<std::string> roles = metadata.text(text::kOtherRoles)) {
    text::read_other_roles(Json::parse(*roles, metadata.source()), metadata.source(), definition);
  }
  return Tokenizer(std::move(definition));
}

void write_gguf_metadata(const Tokenizer& tokenizer, std::int64_t vocab_size,
                         GgufMetadata& metadata) {
  require(tokenizer.size() <= vocab_size, "The tokenizer has ", tokenizer.size(),
          " tokens, but the model only ", vocab_size, "; use the model's own tokenizer.");
  for (const char* key : {text::kPipeline, text::kOtherRoles, text::kAppended}) metadata.erase(key);
  metadata.merge(text::write_keys(text::with_marked_spaces(tokenizer.definition()), vocab_size));
  write_gguf_templates(tokenizer, metadata);
}

void write_gguf_templates(const Tokenizer& tokenizer, GgufMetadata& metadata) {
  const text::Definition& definition = tokenizer.definition();
  if (definition.chat_template.empty() && definition.named_templates.empty()) return;
  for (const std::string& key : metadata.keys()) {
    if (key.starts_with(text::kChatTemplate)) metadata.erase(key);
  }
  if (!definition.chat_template.empty()) {
    metadata.set_text(text::kChatTemplate, definition.chat_template);
  }
  std::vector<std::string> names;
  for (const auto& [name, source] : definition.named_templates) {
    metadata.set_text(concat(text::kNamedTemplate, name), source);
    names.push_back(name);
  }
  if (!names.empty()) metadata.set_texts(text::kTemplateNames, names);
}

}  // namespace weft
