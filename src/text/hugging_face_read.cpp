#include <unordered_set>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/utf8.h"
#include "formats/diagnose.h"
#include "text/hash.h"
#include "text/hugging_face.h"
#include "text/limits.h"
#include "text/merges.h"
#include "text/splitter.h"
#include "text/word_piece.h"

namespace weft::text {
namespace {

/// Refuses the first of `options` that is set to anything but nothing, false or zero.
void refuse_options(std::string_view source, const Json& settings,
                    std::initializer_list<std::string_view> options) {
  for (const std::string_view option : options) {
    const Json* value = settings.find(option);
    if (value && *value != Json(false) && *value != Json(0) && *value != Json("")) {
      refuse_feature(source, option);
    }
  }
}

std::vector<std::string> read_vocabulary(const Json& vocabulary) {
  const std::vector<Json>& entries = vocabulary.members();
  if (entries.empty()) vocabulary.reject("a vocabulary with at least one token");
  require_at_most(kMostTokens, entries.size(), "The tokenizer", "tokens");
  std::vector<std::string> spellings;
  std::unordered_set<std::string_view, KeyedHash> seen(entries.size());
  for (const Json& entry : entries) {
    const auto id = entry.as<std::int32_t>();
    const auto limit = static_cast<std::int64_t>(entries.size() + kMostUnusedIds);
    if (id < 0 || id >= limit) entry.reject(concat("an id between 0 and ", limit - 1));
    if (id >= std::ssize(spellings)) spellings.resize(id + 1);
    if (!spellings[id].empty() || !seen.insert(entry.key()).second) {
      entry.reject("the one id of this token, and of no other");
    }
    spellings[id] = entry.key();
  }
  return spellings;
}

void read_word_pieces(const Json& model, std::string_view source, Definition& definition) {
  if (model.get("continuing_subword_prefix", kContinuation) != kContinuation ||
      model.get("max_input_chars_per_word", kLongestWord) != kLongestWord) {
    refuse_feature(source, "WordPiece with other settings than BERT's");
  }
  definition.alphabet = Alphabet::WordPieces;
  definition.spellings = read_vocabulary(model.at("vocab"));
  definition.unknown = definition.find(model.get<std::string_view>("unk_token"));
  if (!definition.unknown) model.at("unk_token").reject("a token of the vocabulary");
  definition.fallback.unknown = definition.unknown;
}

void read_model(const Json& model, std::string_view source, Definition& definition) {
  // The oldest files leave the type out.
  const auto type = model.get<std::string_view>(
      "type", model.find("max_input_chars_per_word") ? "WordPiece" : "BPE");
  if (type == "WordPiece") return read_word_pieces(model, source, definition);
  if (type != "BPE") refuse_feature(source, concat("the model ", type));
  refuse_options(source, model, {"dropout", "continuing_subword_prefix", "end_of_word_suffix"});
  definition.spellings = read_vocabulary(model.at("vocab"));
  definition.whole_words = model.get("ignore_merges", false);
  definition.unknown = definition.find(model.get<std::string_view>("unk_token", ""));
  definition.fallback = {.bytes = model.get("byte_fallback", false),
                         .unknown = definition.unknown,
                         .fuse_unknown = model.get("fuse_unk", false)};
  MergeReader reader(definition, source);
  for (const Json& merge : model.at("merges").items()) {
    if (merge.is_string()) {
      reader.add(merge.as<std::string_view>());
      continue;
    }
    const auto pair = merge.as<std::vector<std::string_view>>();
    if (pair.size() != 2) merge.reject("two tokens");
    reader.add(pair[0], pair[1]);
  }
}

/// Adds the token that `read` makes of each entry.
void add_tokens(const std::vector<Json>& entries, Definition& definition, const auto& read) {
  const auto limit = static_cast<std::int64_t>(definition.size() + entries.size() + kMostUnusedIds);
  std::vector<AddedToken> tokens;
  for (const Json& entry : entries) {
    const AddedToken& token = tokens.emplace_back(read(entry));
    if (token.id < 0 || token.id >= limit || token.text.empty()) {
      entry.reject(concat("a token with some text and an id between 0 and ", limit - 1));
    }
  }
  definition.add(std::move(tokens));
}

AddedToken read_added_token(std::int32_t id, const Json& entry, std::string_view source) {
  refuse_options(source, entry, {"single_word"});
  const bool special = entry.get("special", false);
  return {.id = id,
          .text = entry.get<std::string>("content"),
          .special = special,
          .normalized = entry.get("normalized", !special),
          .strip_left = entry.get("lstrip", false),
          .strip_right = entry.get("rstrip", false)};
}

}  // namespace

Definition read_tokenizer(const Json& tokenizer, std::string_view source) {
  Definition definition;
  read_model(tokenizer.at("model"), source, definition);
  read_pipeline(tokenizer, source, definition);
  read_post_processor(tokenizer, source, definition);
  return definition;
}

void read_pipeline(const Json& tokenizer, std::string_view source, Definition& definition) {
  read_stages(tokenizer, source, definition);
  if (const Json* added = tokenizer.find("added_tokens")) {
    add_tokens(added->items(), definition, [&](const Json& entry) {
      return read_added_token(entry.get<std::int32_t>("id"), entry, source);
    });
  }
}

Definition read_merges(const Json& vocabulary, std::string_view merges, std::string_view source) {
  refuse_lookalike(merges, source);
  // UTF-16 without its byte order mark shows by its zero bytes.
  if (!utf8::is_valid(merges) || merges.find('\0') != std::string_view::npos) {
    fail(ErrorKind::InvalidFile, source, " is not UTF-8; save it as UTF-8, or get a fresh copy.");
  }
  Definition definition{.split_patterns = {std::string(kGpt2Pattern)},
                        .spellings = read_vocabulary(vocabulary)};
  MergeReader reader(definition, source);
  merges = ascii::trim(merges);
  if (merges.empty()) refuse_damaged(source, "it is empty");
  for (bool first = true; !merges.empty(); first = false) {
    const std::string_view line = merges.substr(0, merges.find_first_of("\r\n"));
    if (!first || !line.starts_with("#version")) reader.add(ascii::trim(line));
    merges = ascii::trim(merges.substr(line.size()));
  }
  return definition;
}

Definition read_word_list(std::string_view lines, const Json& config, std::string_view source) {
  refuse_lookalike(lines, source);
  Definition definition;
  while (!lines.empty() && definition.spellings.size() <= kMostTokens) {
    definition.spellings.emplace_back(ascii::trim(ascii::take_until(lines, '\n'), "\r"));
  }
  make_word_pieces(definition, source);
  const bool lowercases = config.get("do_lower_case", true);
  definition.normalizers = bert_normalizers(lowercases, config.get("strip_accents", lowercases),
                                            config.get("tokenize_chinese_chars", true));
  return definition;
}

void read_added_tokens(const Json& tokens, const Json& config, Definition& definition) {
  const std::vector<std::string_view> listed = listed_special_tokens(config);
  const std::unordered_set<std::string_view, KeyedHash> special(listed.begin(), listed.end());
  add_tokens(tokens.members(), definition, [&](const Json& entry) {
    return AddedToken{.id = entry.as<std::int32_t>(),
                      .text = entry.key(),
                      .special = special.contains(entry.key())};
  });
}

void read_added_tokens_decoder(const Json& tokens, std::string_view source,
                               Definition& definition) {
  add_tokens(tokens.members(), definition, [&](const Json& entry) {
    return read_added_token(ascii::parse<std::int32_t>(entry.key()).value_or(-1), entry, source);
  });
}

}  // namespace weft::text
