#include <algorithm>
#include <unordered_map>

#include "base/ascii.h"
#include "base/fail.h"
#include "formats/diagnose.h"
#include "text/hugging_face.h"
#include "text/splitter.h"

namespace weft::text {
namespace {

/// Ids may leave gaps, but not so many that a small file could ask for a huge table.
constexpr std::int64_t kMostUnusedIds = 1 << 16;

[[noreturn]] void refuse(std::string_view source, std::string_view feature) {
  fail(ErrorKind::Unsupported, source, " uses ", feature,
       ", which is not supported; use a byte-level BPE tokenizer like GPT-2's.");
}

[[noreturn]] void refuse_stage(std::string_view source, const Json& stage) {
  refuse(source, concat("the ", stage.key(), " ", stage.get<std::string_view>("type")));
}

/// Refuses the first of `options` that is set to anything but nothing, false or zero.
void refuse_options(std::string_view source, const Json& settings,
                    std::initializer_list<std::string_view> options) {
  for (const std::string_view option : options) {
    const Json* value = settings.find(option);
    if (value && *value != Json(false) && *value != Json(0) && *value != Json("")) {
      refuse(source, option);
    }
  }
}

/// Reads a vocabulary and then its merges.
class ModelReader {
 public:
  ModelReader(const Json& vocabulary, std::string_view source, Definition& definition)
      : source_(source), definition_(definition) {
    const std::vector<Json>& entries = vocabulary.members();
    if (entries.empty()) vocabulary.reject("a vocabulary with at least one token");
    auto& spellings = definition.spellings;
    ids_.reserve(entries.size());
    for (const Json& entry : entries) {
      const auto id = entry.as<std::int32_t>();
      const std::int64_t limit = std::ssize(entries) + kMostUnusedIds;
      if (id < 0 || id >= limit) entry.reject(concat("an id between 0 and ", limit - 1));
      if (id >= std::ssize(spellings)) spellings.resize(id + 1);
      if (!spellings[id].empty() || !ids_.emplace(entry.key(), id).second) {
        entry.reject("the one id of this token, and of no other");
      }
      spellings[id] = entry.key();
    }
  }

  /// From "left right".
  void add_merge(std::string_view pair) {
    const std::size_t space = pair.find(' ');
    if (space == std::string_view::npos) refuse_merge("is not two tokens");
    add_merge(pair.substr(0, space), pair.substr(space + 1));
  }

  void add_merge(std::string_view left, std::string_view right) {
    definition_.merges.push_back({id_of(left), id_of(right), id_of(concat(left, right))});
  }

 private:
  [[nodiscard]] std::int32_t id_of(std::string_view spelling) const {
    const auto found = ids_.find(spelling);
    if (found == ids_.end()) refuse_merge("needs a token that the vocabulary lacks");
    return found->second;
  }

  [[noreturn]] void refuse_merge(std::string_view fault) const {
    fail(ErrorKind::InvalidFile, "Merge ", definition_.merges.size() + 1, " of ", source_, " ",
         fault, "; get a fresh copy of the tokenizer's files.");
  }

  std::string_view source_;
  Definition& definition_;
  std::unordered_map<std::string_view, std::int32_t> ids_;
};

void read_model(const Json& model, std::string_view source, Definition& definition) {
  // The oldest files leave the type out.
  if (model.find("type") && model.get<std::string_view>("type") != "BPE")
    refuse_stage(source, model);
  refuse_options(source, model,
                 {"byte_fallback", "ignore_merges", "dropout", "continuing_subword_prefix",
                  "end_of_word_suffix"});
  ModelReader reader(model.at("vocab"), source, definition);
  for (const Json& merge : model.at("merges").items()) {
    if (merge.is_string()) {
      reader.add_merge(merge.as<std::string_view>());
      continue;
    }
    const auto pair = merge.as<std::vector<std::string_view>>();
    if (pair.size() != 2) merge.reject("two tokens");
    reader.add_merge(pair[0], pair[1]);
  }
}

void read_pre_tokenizer(const Json& stage, std::string_view source, Definition& definition) {
  if (stage.get<std::string_view>("type") != "ByteLevel") refuse_stage(source, stage);
  definition.alphabet = Alphabet::Bytes;
  definition.add_prefix_space = stage.get("add_prefix_space", true);
  if (stage.get("use_regex", true)) definition.split_pattern = kGpt2Pattern;
}

/// Those that add no token are harmless: they only adjust offsets and type ids.
void check_post_processor(const Json& stage, std::string_view source) {
  const auto type = stage.get<std::string_view>("type");
  if (type == "Sequence") {
    for (const Json& part : stage.at("processors").items()) check_post_processor(part, source);
  } else if (type == "TemplateProcessing") {
    if (stage.at("single").items().size() != 1) refuse_stage(source, stage);
  } else if (type != "ByteLevel") {
    refuse_stage(source, stage);
  }
}

void check_decoder(const Json& stage, std::string_view source, Alphabet alphabet) {
  if (stage.get<std::string_view>("type") != decoder_for(alphabet)) refuse_stage(source, stage);
}

/// Adds a token, or replaces the one with its id. Errors point at `entry`.
void add_token(AddedToken token, const Json& entry, Definition& definition) {
  auto& added = definition.added;
  const std::int64_t limit = std::ssize(definition.spellings) + kMostUnusedIds;
  if (token.id < 0 || token.id >= limit || token.text.empty()) {
    entry.reject(concat("a token with some text and an id between 0 and ", limit - 1));
  }
  const auto place = std::ranges::lower_bound(added, token.id, {}, &AddedToken::id);
  if (place != added.end() && place->id == token.id) {
    *place = std::move(token);
  } else {
    added.insert(place, std::move(token));
  }
}

void read_added_token(std::int32_t id, const Json& entry, std::string_view source,
                      Definition& definition) {
  refuse_options(source, entry, {"single_word", "lstrip", "rstrip"});
  add_token({id, entry.get<std::string>("content"), entry.get("special", false)}, entry,
            definition);
}

std::optional<std::int32_t> find_token(std::string_view text, const Definition& definition) {
  const auto added = std::ranges::find(definition.added, text, &AddedToken::text);
  if (added != definition.added.end()) return added->id;
  const auto& spellings = definition.spellings;
  const auto listed = std::ranges::find(spellings, text);
  if (text.empty() || listed == spellings.end()) return std::nullopt;
  return static_cast<std::int32_t>(listed - spellings.begin());
}

void read_end_of_text(const Json& config, Definition& definition) {
  const Json* named = config.find("eos_token");
  if (named && named->is_object()) named = &named->at("content");
  const std::string text(named ? named->as<std::string_view>() : kEndOfText);
  definition.end_of_text = find_token(text, definition);
  if (definition.end_of_text) add_token({*definition.end_of_text, text, true}, config, definition);
}

}  // namespace

Definition read_tokenizer(const Json& tokenizer, std::string_view source) {
  Definition definition{.alphabet = Alphabet::Characters};
  if (const Json* stage = tokenizer.find("normalizer")) refuse_stage(source, *stage);
  if (const Json* stage = tokenizer.find("pre_tokenizer")) {
    read_pre_tokenizer(*stage, source, definition);
  }
  read_model(tokenizer.at("model"), source, definition);
  if (const Json* stage = tokenizer.find("post_processor")) check_post_processor(*stage, source);
  if (const Json* stage = tokenizer.find("decoder"))
    check_decoder(*stage, source, definition.alphabet);
  if (const Json* added = tokenizer.find("added_tokens")) {
    for (const Json& entry : added->items()) {
      read_added_token(entry.get<std::int32_t>("id"), entry, source, definition);
    }
  }
  return definition;
}

Definition read_merges(const Json& vocabulary, std::string_view merges, std::string_view source) {
  refuse_lookalike(merges, source);
  Definition definition{.split_pattern = std::string(kGpt2Pattern)};
  ModelReader reader(vocabulary, source, definition);
  for (bool first = true; !merges.empty(); first = false) {
    const std::string_view line = ascii::trim(ascii::take_until(merges, '\n'));
    if (!line.empty() && !(first && line.starts_with("#version"))) reader.add_merge(line);
  }
  return definition;
}

void read_added_tokens(const Json& tokens, Definition& definition) {
  for (const Json& entry : tokens.members()) {
    add_token({entry.as<std::int32_t>(), entry.key(), false}, entry, definition);
  }
}

void read_config(const Json& config, std::string_view source, Definition& definition) {
  refuse_options(source, config, {"add_bos_token", "add_eos_token"});
  if (definition.alphabet == Alphabet::Bytes) {
    definition.add_prefix_space = config.get("add_prefix_space", definition.add_prefix_space);
  }
  if (const Json* added = config.find("added_tokens_decoder")) {
    for (const Json& entry : added->members()) {
      read_added_token(ascii::parse<std::int32_t>(entry.key()).value_or(-1), entry, source,
                       definition);
    }
  }
  read_end_of_text(config, definition);
}

}  // namespace weft::text
