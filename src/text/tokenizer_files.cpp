#include <weft/tokenizer.h>

#include "base/fail.h"
#include "base/file.h"
#include "base/utf8.h"
#include "formats/diagnose.h"
#include "formats/gguf.h"
#include "formats/hub.h"
#include "formats/json_file.h"
#include "formats/limits.h"
#include "text/gguf_tokenizer.h"
#include "text/hugging_face.h"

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

/// As with `read_json_file`, a file that is too large, or is a pipe or a device, is refused unread.
std::string read_within_limit(const Path& path) {
  require_at_most(limits::kHeaderBytes, InputFile(path).size(), path.string(), "bytes");
  return read_text(path);
}

Json read_json_or_empty(const Path& path) {
  return is_file(path) ? read_json_file(path) : Json::object();
}

/// Older folders name the special tokens in a file of their own, and newer ones the template.
void read_settings(const Path& folder, Definition& definition) {
  Json config = read_json_or_empty(folder / kConfigFile);
  const Json roles = read_json_or_empty(folder / kRolesFile);
  for (const text::Role& role : text::kRoles) {
    const Json* token = roles.find(role.name);
    if (token && !config.find(role.name)) config.set(role.name, *token);
  }
  text::read_config(config, (folder / kConfigFile).string(), definition);
  if (is_file(folder / kTemplateFile))
    definition.chat_template = read_within_limit(folder / kTemplateFile);
}

/// `file` is a tokenizer.json by any name, or one of the two files that came before that format.
Definition read_definition(const Path& file) {
  const Path folder = file.parent_path();
  Definition definition;
  if (file.filename() == kVocabularyFile || file.filename() == kMergesFile) {
    const Path merges = folder / kMergesFile;
    definition = text::read_merges(read_json_file(folder / kVocabularyFile),
                                   read_within_limit(merges), merges.string());
    text::read_added_tokens(read_json_or_empty(folder / kAddedTokensFile), definition);
  } else {
    // A glance first, since the path may be that of a whole model.
    constexpr std::uint64_t kGlance = 64;
    refuse_lookalike(text_of(InputFile(file).part(0, kGlance).bytes()), file.string());
    definition = text::read_tokenizer(read_json_file(file), file.string());
  }
  read_settings(folder, definition);
  return definition;
}

Path tokenizer_file_in(const Path& folder) {
  for (const char* name : {kTokenizerFile, kVocabularyFile}) {
    if (is_file(folder / name)) return folder / name;
  }
  fail(ErrorKind::Io, folder, " has no tokenizer; it needs ", kTokenizerFile, ", or ",
       kVocabularyFile, " and ", kMergesFile, ".");
}

Tokenizer load_gguf(const Path& path) {
  const std::optional<Tokenizer> tokenizer = tokenizer_from_gguf(Gguf::open(path).metadata());
  if (!tokenizer) {
    fail(ErrorKind::InvalidFile, path, " has no tokenizer; use a GGUF file with a vocabulary.");
  }
  return *tokenizer;
}

}  // namespace

Tokenizer Tokenizer::load(const std::string& source) {
  const Path path = resolve_model(source, {.files = ModelFiles::Tokenizer});
  if (is_folder(path)) return Tokenizer(read_definition(tokenizer_file_in(path)));
  return is_gguf(path) ? load_gguf(path) : Tokenizer(read_definition(path));
}

bool Tokenizer::is_in(const std::string& source) {
  const Path path = source;
  if (is_file(path)) return is_gguf(path) && has_tokenizer(Gguf::open(path).metadata());
  return is_file(path / kTokenizerFile) ||
         (is_file(path / kVocabularyFile) && is_file(path / kMergesFile));
}

Tokenizer Tokenizer::from_json(std::string_view tokenizer, std::string_view config) {
  Definition definition =
      text::read_tokenizer(Json::parse(tokenizer, kTokenizerFile), kTokenizerFile);
  text::read_config(config.empty() ? Json::object() : Json::parse(config, kConfigFile), kConfigFile,
                    definition);
  return Tokenizer(std::move(definition));
}

Tokenizer Tokenizer::from_merges(std::string_view vocabulary, std::string_view merges) {
  Definition definition =
      text::read_merges(Json::parse(vocabulary, kVocabularyFile),
                        utf8::from_saved_text(std::string(merges)), kMergesFile);
  text::read_config(Json::object(), kConfigFile, definition);
  return Tokenizer(std::move(definition));
}

void Tokenizer::save(const std::string& folder) const {
  constexpr int kIndent = 2;
  const Path path = folder;
  create_folder(path);
  write_file(path / kTokenizerFile, text::write_tokenizer(definition()).dump(kIndent) + '\n');
  write_file(path / kConfigFile, text::write_config(definition()).dump(kIndent) + '\n');
  // Another tokenizer's would take precedence.
  if (is_file(path / kTemplateFile)) write_file(path / kTemplateFile, chat_template());
}

}  // namespace weft
