#include <weft/tokenizer.h>

#include <mutex>
#include <utility>

#include "base/fail.h"
#include "base/file.h"
#include "base/sha256.h"
#include "base/utf8.h"
#include "formats/diagnose.h"
#include "formats/hub.h"
#include "text/added_tokens.h"
#include "text/bpe.h"
#include "text/byte_spelling.h"
#include "text/hugging_face.h"
#include "text/splitter.h"

namespace weft {
namespace {

using text::Alphabet;
using text::Definition;

constexpr const char* kTokenizerFile = "tokenizer.json";
constexpr const char* kConfigFile = "tokenizer_config.json";
constexpr const char* kVocabularyFile = "vocab.json";
constexpr const char* kMergesFile = "merges.txt";
constexpr const char* kAddedTokensFile = "added_tokens.json";

Json read_json(const Path& path) { return Json::parse(read_text(path), path.string()); }

Json read_json_or_empty(const Path& path) {
  return is_file(path) ? read_json(path) : Json::object();
}

/// `file` is a tokenizer.json by any name, or one of the two files that came before that format.
Definition read_definition(const Path& file) {
  const Path folder = file.parent_path();
  Definition definition;
  if (file.filename() == kVocabularyFile || file.filename() == kMergesFile) {
    const Path merges = folder / kMergesFile;
    definition =
        text::read_merges(read_json(folder / kVocabularyFile), read_text(merges), merges.string());
    text::read_added_tokens(read_json_or_empty(folder / kAddedTokensFile), definition);
  } else {
    // A glance first, since the path may be that of a whole model.
    if (is_file(file)) refuse_lookalike(text_of(MappedFile(file).bytes()), file.string());
    definition = text::read_tokenizer(read_json(file), file.string());
  }
  const Path config = folder / kConfigFile;
  text::read_config(read_json_or_empty(config), config.string(), definition);
  return definition;
}

Path tokenizer_file_in(const Path& folder) {
  for (const char* name : {kTokenizerFile, kVocabularyFile}) {
    if (is_file(folder / name)) return folder / name;
  }
  fail(ErrorKind::Io, folder, " has no tokenizer; it needs ", kTokenizerFile, ", or ",
       kVocabularyFile, " and ", kMergesFile, ".");
}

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

std::vector<std::string> bytes_of_tokens(const Definition& definition) {
  std::vector<std::string> tokens = definition.spellings;
  if (definition.alphabet == Alphabet::Bytes) {
    for (std::string& token : tokens) token = text::spelled_bytes(token);
  }
  for (const text::AddedToken& added : definition.added) {
    if (added.id >= std::ssize(tokens)) tokens.resize(added.id + 1);
    tokens[added.id] = added.text;
  }
  return tokens;
}

}  // namespace

struct Tokenizer::State {
  explicit State(Definition given) : definition(std::move(given)) {}

  /// For text without added tokens.
  void encode(std::string_view plain, text::WordCache& words,
              std::vector<std::int32_t>& ids) const {
    if (definition.add_prefix_space && !plain.empty() && plain.front() != ' ') {
      return encode(concat(" ", plain), words, ids);
    }
    splitter.split(plain, [&](std::string_view word) { bpe.encode(word, words, ids); });
  }

  Definition definition;
  text::AddedTokens added{definition.added};
  text::Splitter splitter{definition.split_pattern};
  text::Bpe bpe{definition};
  std::vector<std::string> tokens = bytes_of_tokens(definition);

  mutable std::mutex cache_mutex;
  mutable text::WordCache cache;
};

Tokenizer::Tokenizer(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Tokenizer Tokenizer::load(const std::string& source) {
  const Path path = resolve_model(source, {.files = ModelFiles::Tokenizer});
  return Tokenizer(
      std::make_shared<State>(read_definition(is_folder(path) ? tokenizer_file_in(path) : path)));
}

bool Tokenizer::is_in(const std::string& folder) {
  const Path path = folder;
  return is_file(path / kTokenizerFile) ||
         (is_file(path / kVocabularyFile) && is_file(path / kMergesFile));
}

Tokenizer Tokenizer::from_json(std::string_view tokenizer, std::string_view config) {
  Definition definition =
      text::read_tokenizer(Json::parse(tokenizer, kTokenizerFile), kTokenizerFile);
  text::read_config(config.empty() ? Json::object() : Json::parse(config, kConfigFile), kConfigFile,
                    definition);
  return Tokenizer(std::make_shared<State>(std::move(definition)));
}

Tokenizer Tokenizer::from_merges(std::string_view vocabulary, std::string_view merges) {
  Definition definition =
      text::read_merges(Json::parse(vocabulary, kVocabularyFile),
                        utf8::from_saved_text(std::string(merges)), kMergesFile);
  text::read_config(Json::object(), kConfigFile, definition);
  return Tokenizer(std::make_shared<State>(std::move(definition)));
}

Tokenizer Tokenizer::characters(std::string_view text, bool end_of_text) {
  require(!text.empty(), "Cannot make a character tokenizer from empty text; give it some.");
  Definition definition{.alphabet = Alphabet::Characters, .spellings = distinct_characters(text)};
  if (end_of_text) {
    definition.end_of_text = static_cast<std::int32_t>(definition.spellings.size());
    definition.added.push_back({*definition.end_of_text, std::string(text::kEndOfText), true});
  }
  return Tokenizer(std::make_shared<State>(std::move(definition)));
}

void Tokenizer::save(const std::string& folder) const {
  constexpr int kIndent = 2;
  const Path path = folder;
  create_folder(path);
  write_file(path / kTokenizerFile, text::write_tokenizer(state_->definition).dump(kIndent) + '\n');
  write_file(path / kConfigFile, text::write_config(state_->definition).dump(kIndent) + '\n');
}

std::vector<std::int32_t> Tokenizer::encode(std::string_view text, SpecialTokens special) const {
  // A thread that finds the cache in use keeps its own, and does not wait.
  const std::unique_lock lock(state_->cache_mutex, std::try_to_lock);
  text::WordCache own_cache;
  text::WordCache& cache = lock ? state_->cache : own_cache;

  std::vector<std::int32_t> ids;
  while (true) {
    const auto [position, token] = state_->added.find(text, special);
    state_->encode(text.substr(0, position), cache, ids);
    if (!token) return ids;
    ids.push_back(token->id);
    text.remove_prefix(position + token->text.size());
  }
}

std::string Tokenizer::decode(std::span<const std::int32_t> ids) const {
  std::string text;
  for (const std::int32_t id : ids) text += token(id);
  return text;
}

std::string_view Tokenizer::token(std::int32_t id) const {
  require(id >= 0 && id < size(), "The tokenizer has no token ", id, "; its ids go from 0 to ",
          size() - 1, ".");
  return state_->tokens[id];
}

std::int32_t Tokenizer::size() const { return static_cast<std::int32_t>(state_->tokens.size()); }

std::optional<std::int32_t> Tokenizer::end_of_text() const {
  return state_->definition.end_of_text;
}

// Checkpoints hold fingerprints, so this must not depend on how files or patterns are spelled.
std::string Tokenizer::fingerprint() const {
  const Definition& definition = state_->definition;
  Sha256 hash;
  hash.add(concat(definition.alphabet == Alphabet::Bytes ? "bytes" : "characters",
                  definition.add_prefix_space ? ", prefix space" : "",
                  definition.split_pattern.empty() ? "" : ", split", ", end ",
                  definition.end_of_text.value_or(-1), "\n"));
  for (const std::string& token : state_->tokens) hash.add(concat(token.size(), ":", token));
  for (const text::Merge& merge : definition.merges)
    hash.add(concat("\n", merge.left, "+", merge.right));
  for (const text::AddedToken& token : definition.added) {
    hash.add(concat(token.special ? "\nspecial " : "\nadded ", token.id));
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
