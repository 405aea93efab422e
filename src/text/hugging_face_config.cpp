// Reads tokenizer_config.json: which token plays which role, and the chat templates.

#include <algorithm>
#include <unordered_set>

#include "base/fail.h"
#include "formats/diagnose.h"
#include "text/hash.h"
#include "text/hugging_face.h"
#include "text/limits.h"
#include "text/splitter.h"

namespace weft::text {
namespace {

/// A token is named by its text, or by an object that has it.
std::string_view content_of(const Json& token) {
  return (token.is_object() ? token.at("content") : token).as<std::string_view>();
}

/// A token with a role is special, whatever its entry says.
std::optional<std::int32_t> take_role(const Json& token, Definition& definition) {
  const std::optional<std::int32_t> id = definition.find(content_of(token));
  if (id) definition.make_special(*id);
  return id;
}

void read_roles(const Json& config, Definition& definition) {
  if (!config.find("eos_token")) {
    for (const std::string_view usual : {kEndOfText, {"<|end_of_text|>"}, {"</s>"}}) {
      if (!definition.end_of_text) definition.end_of_text = definition.find(usual);
    }
    // GPT-2 starts a text with the token that ends one.
    if (!definition.begin_of_text) definition.begin_of_text = definition.find(kEndOfText);
    if (definition.end_of_text) definition.make_special(*definition.end_of_text);
  }
  for (const Role& role : kRoles) {
    const Json* named = config.find(role.name);
    const std::optional<std::int32_t> id = named ? take_role(*named, definition) : std::nullopt;
    const bool settled = role.id == &Definition::begin_of_text && definition.add_begin_of_text;
    if (id && !settled) definition.*role.id = id;
  }
}

/// A listed token that has no entry of its own is in the vocabulary, and is found as a whole too.
void read_listed_tokens(const Json& config, Definition& definition) {
  const std::vector<std::string_view> texts = listed_special_tokens(config);
  if (texts.empty()) return;
  const std::unordered_set<std::string_view, KeyedHash> listed(texts.begin(), texts.end());
  std::vector<AddedToken> tokens;
  for (std::int32_t id = 0; id < std::ssize(definition.spellings); ++id) {
    const std::string& spelling = definition.spellings[id];
    if (spelling.empty() || !listed.contains(spelling) || definition.added_token(id)) continue;
    tokens.push_back({.id = id, .text = spelling, .special = true});
  }
  definition.add(std::move(tokens));
}

void read_ends_of_turn(const Json& ids, Definition& definition) {
  definition.ends_of_turn = ids.as<std::vector<std::int32_t>>();
  const auto is_unused = [&](std::int32_t id) { return definition.text_of(id).empty(); };
  if (definition.ends_of_turn.size() > kMostEndsOfTurn ||
      std::ranges::any_of(definition.ends_of_turn, is_unused)) {
    ids.reject(concat("at most ", kMostEndsOfTurn, " ids of tokens"));
  }
}

/// Whether `ByteLevel` is the only pre-tokenizer.
bool is_like_gpt2(const Definition& definition) {
  const auto& patterns = definition.split_patterns;
  return definition.alphabet == Alphabet::Bytes &&
         (patterns.empty() || (patterns.size() == 1 && patterns.front() == kGpt2Pattern));
}

/// There is one, or a list of them with names.
void read_chat_templates(const Json& templates, Definition& definition) {
  if (!templates.is_array()) {
    definition.chat_template = templates.as<std::string>();
    return;
  }
  for (const Json& entry : templates.items()) {
    const auto name = entry.get<std::string>("name");
    (name == "default" ? definition.chat_template : definition.named_templates[name]) =
        entry.get<std::string>("template");
  }
}

}  // namespace

std::vector<std::string_view> listed_special_tokens(const Json& config) {
  std::vector<std::string_view> texts;
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    const Json* list = config.find(key);
    if (!list || !list->is_array()) continue;
    for (const Json& token : list->items()) texts.push_back(content_of(token));
  }
  return texts;
}

void read_other_roles(const Json& config, std::string_view source, Definition& definition) {
  std::size_t count = 0;
  const auto take = [&](const Json& token) {
    if (!token.is_string() && !token.is_object()) return;  // "add_bos_token" is a switch.
    if (std::ranges::count(kRoles, token.key(), &Role::name) > 0) return;
    require_at_most(kMostNames, ++count, source, "tokens with a role");
    if (const auto id = take_role(token, definition)) definition.other_roles[token.key()] = *id;
  };
  for (const Json& member : config.members()) {
    if (member.key().ends_with("_token")) take(member);
    if (member.key() != "extra_special_tokens" || !member.is_object()) continue;
    for (const Json& token : member.members()) take(token);
  }
}

void read_config(const Json& config, std::string_view source, Definition& definition) {
  if (const Json* prefix = config.find("add_prefix_space"); prefix && is_like_gpt2(definition)) {
    definition.prefix_space = prefix->as<bool>() ? PrefixSpace::Always : PrefixSpace::Never;
  }
  if (const Json* added = config.find("added_tokens_decoder")) {
    read_added_tokens_decoder(*added, source, definition);
  }
  read_roles(config, definition);
  read_other_roles(config, source, definition);
  read_listed_tokens(config, definition);
  if (config.get("add_bos_token", false) && definition.begin_of_text) {
    definition.add_begin_of_text = true;
  }
  if (const Json* ids = config.find("end_of_turn_ids")) read_ends_of_turn(*ids, definition);
  if (const Json* templates = config.find("chat_template")) {
    read_chat_templates(*templates, definition);
  }
}

}  // namespace weft::text
