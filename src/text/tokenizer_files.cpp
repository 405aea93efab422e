#include "text/tokenizer_files.h"

#include <weft/tokenizer.h>

#include <algorithm>
#include <array>

#include "base/encoding.h"
#include "base/fail.h"
#include "base/file.h"
#include "formats/diagnose.h"
#include "formats/gguf.h"
#include "formats/hub.h"
#include "formats/json_file.h"
#include "formats/limits.h"
#include "formats/model_folder.h"
#include "text/gguf_tokenizer.h"
#include "text/hugging_face.h"
#include "text/limits.h"
#include "text/sentence_piece.h"

namespace weft {
namespace {

using text::Definition;

constexpr const char* kTokenizerFile = "tokenizer.json";
constexpr const char* kConfigFile = "tokenizer_config.json";
constexpr const char* kVocabularyFile = "vocab.json";
constexpr const char* kMergesFile = "merges.txt";
constexpr const char* kAddedTokensFile = "added_tokens.json";
constexpr const char* kRolesFile = "special_tokens_map.json";
constexpr const char* kTemplateFile = "chat_template.jinja";
constexpr const char* kTemplatesFolder = "additional_chat_templates";
constexpr const char* kSentencePieceFile = "tokenizer.model";
constexpr const char* kWordListFile = "vocab.txt";
constexpr const char* kModelConfigFile = "config.json";

/// The files that hold a vocabulary: first those that Weft reads, and then other libraries'.
constexpr std::array kVocabularyFiles{
    kTokenizerFile,   kVocabularyFile, kMergesFile,          kSentencePieceFile,
    kWordListFile,    "tekken.json",   "spiece.model",       "sentencepiece.bpe.model",
    "tiktoken.model", "qwen.tiktoken", "tokenizer.model.v3", "tokenizer.model.v7"};

/// As with `read_json_file`, a file that is too large, or is a pipe or a device, is refused unread.
Path within_limit(const Path& path) {
  require_at_most(limits::kHeaderBytes, InputFile(path).size(), path.string(), "bytes");
  return path;
}

Json read_json_or_empty(const Path& path) {
  return is_file(path) ? read_json_file(path) : Json::object();
}

/// Older folders name the special tokens in a file of their own.
Json read_settings(const Path& folder) {
  Json config = read_json_or_empty(folder / kConfigFile);
  const Json roles = read_json_or_empty(folder / kRolesFile);
  require_at_most(text::kMostNames, roles.members().size(), (folder / kRolesFile).string(), "keys");
  for (const Json& role : roles.members()) {
    if (!config.find(role.key())) config.set(role.key(), role);
  }
  return config;
}

/// Newer folders have a file for each template, and those replace all of the config's.
std::vector<Path> template_files_in(const Path& folder) {
  std::vector<Path> files;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder / kTemplatesFolder, absent)) {
    if (entry.path().extension() == ".jinja") files.push_back(entry.path());
  }
  if (is_file(folder / kTemplateFile)) files.push_back(folder / kTemplateFile);
  return files;
}

void read_template_files(const Path& folder, Definition& definition) {
  const std::vector<Path> files = template_files_in(folder);
  if (files.empty()) return;
  require_at_most(text::kMostNames, files.size(), folder.string(), "chat templates");
  definition.named_templates.clear();
  for (const Path& file : files) {
    const bool is_default = file == folder / kTemplateFile || file.stem() == "default";
    (is_default ? definition.chat_template : definition.named_templates[file.stem().string()]) =
        read_text(within_limit(file));
  }
}

/// From the files that came before tokenizer.json, which leave more to `config`.
Definition read_older_files(const Path& file, Json& config) {
  const Path folder = file.parent_path();
  const Json model = read_json_or_empty(folder / kModelConfigFile);
  const std::string source = (folder / kConfigFile).string();
  Definition definition;
  if (file.extension() == ".model") {
    definition = text::read_sentence_piece(read_file(within_limit(file)), file.string());
    text::apply_sentence_piece_class(config, model, source, definition);
  } else if (file.filename() == kWordListFile) {
    definition = text::read_word_list(read_text(within_limit(file)), config, file.string());
  } else {
    const Path merges = folder / kMergesFile;
    definition = text::read_merges(read_json_file(folder / kVocabularyFile),
                                   read_text(within_limit(merges)), merges.string());
    text::apply_byte_level_class(config, model, source, definition);
  }
  text::read_added_tokens(read_json_or_empty(folder / kAddedTokensFile), config, definition);
  return definition;
}

Definition read_tokenizer_json(const Path& file) {
  // A glance first, since the path may be that of a whole model.
  constexpr std::uint64_t kGlance = 64;
  refuse_lookalike(text_of(InputFile(file).part(0, kGlance).bytes()), file.string());
  return text::read_tokenizer(read_json_file(file), file.string());
}

/// `file` is a tokenizer.json by any name, or one of the files that came before that format.
Definition read_definition(const Path& file) {
  const Path folder = file.parent_path();
  const bool is_older = file.filename() == kVocabularyFile || file.filename() == kMergesFile ||
                        file.filename() == kWordListFile || file.extension() == ".model";
  Json config = read_settings(folder);
  Definition definition = is_older ? read_older_files(file, config) : read_tokenizer_json(file);
  text::read_config(config, (folder / kConfigFile).string(), definition);
  // Where there is a tokenizer.json, its post-processor alone says this.
  if (is_older && config.get("add_eos_token", false)) definition.appended = definition.end_of_text;
  read_template_files(folder, definition);
  return definition;
}

/// The file from which a folder's tokenizer is read, if it has all that this needs.
std::optional<Path> tokenizer_file_in(const Path& folder) {
  if (is_file(folder / kTokenizerFile)) return folder / kTokenizerFile;
  if (is_file(folder / kVocabularyFile) && is_file(folder / kMergesFile)) {
    return folder / kVocabularyFile;
  }
  if (is_file(folder / kSentencePieceFile)) return folder / kSentencePieceFile;
  if (is_file(folder / kWordListFile)) return folder / kWordListFile;
  return std::nullopt;
}

Tokenizer load_folder(const Path& folder) {
  if (const std::optional<Path> file = tokenizer_file_in(folder)) {
    return Tokenizer(read_definition(*file));
  }
  fail(ErrorKind::Io, folder, " has no tokenizer",
       text::has_tokenizer_files(folder) ? " that Weft can read" : "", "; it needs ",
       kTokenizerFile, ", ", kSentencePieceFile, ", or ", kVocabularyFile, " and ", kMergesFile,
       '.');
}

Tokenizer load_gguf(const Path& path) {
  const std::optional<Tokenizer> tokenizer = tokenizer_from_gguf(Gguf::open(path).metadata());
  if (!tokenizer) {
    fail(ErrorKind::InvalidFile, path, " has no tokenizer; use a GGUF file with a vocabulary.");
  }
  return *tokenizer;
}

}  // namespace

bool text::has_tokenizer_files(const Path& folder) {
  return std::ranges::any_of(kVocabularyFiles,
                             [&](const char* name) { return is_file(folder / name); });
}

Tokenizer Tokenizer::load(const std::string& source) {
  const Path path = resolve_model(source, {.files = ModelFiles::Tokenizer});
  if (is_folder(path)) return load_folder(path);
  return is_gguf(path) ? load_gguf(path) : Tokenizer(read_definition(path));
}

bool Tokenizer::is_in(const std::string& source) {
  const Path path = source;
  if (is_file(path)) return is_gguf(path) && has_tokenizer(Gguf::open(path).metadata());
  return tokenizer_file_in(path).has_value();
}

Tokenizer Tokenizer::from_json(std::string_view tokenizer, std::string_view config) {
  Definition definition =
      text::read_tokenizer(Json::parse(tokenizer, kTokenizerFile), kTokenizerFile);
  text::read_config(config.empty() ? Json::object() : Json::parse(config, kConfigFile), kConfigFile,
                    definition);
  return Tokenizer(std::move(definition));
}

Tokenizer Tokenizer::from_merges(std::string_view vocabulary, std::string_view merges) {
  Definition definition = text::read_merges(Json::parse(vocabulary, kVocabularyFile),
                                            to_utf8(std::string(merges), kMergesFile), kMergesFile);
  text::read_config(Json::object(), kConfigFile, definition);
  return Tokenizer(std::move(definition));
}

void Tokenizer::save(const std::string& folder) const {
  constexpr int kIndent = 2;
  const Path path = folder;
  create_folder(path);
  write_file(path / kTokenizerFile, text::write_tokenizer(definition()).dump(kIndent) + '\n');
  write_file(path / kConfigFile, text::write_config(definition()).dump(kIndent) + '\n');
  // What an earlier tokenizer has left in these would override or add to the config.
  remove_entry(path / kRolesFile);
  for (const Path& file : template_files_in(path)) remove_entry(file);
}

}  // namespace weft
