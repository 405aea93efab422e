#include <algorithm>

#include "base/fail.h"
#include "text/hugging_face.h"
#include "text/splitter.h"
#include "text/word_piece.h"

namespace weft::text {
namespace {

Json added_tokens(const Definition& definition) {
  Json tokens = Json::array();
  for (const AddedToken& token : definition.added) {
    tokens.push(Json::object({{"id", token.id},
                              {"content", token.text},
                              {"single_word", false},
                              {"lstrip", token.strip_left},
                              {"rstrip", token.strip_right},
                              {"normalized", token.normalized},
                              {"special", token.special}}));
  }
  return tokens;
}

Json stage(std::string_view type) { return Json::object({{"type", type}}); }

/// No stage, one, or a sequence of them under `key`.
Json sequence(std::string_view key, const std::vector<Json>& stages) {
  if (stages.size() > 1) return stage("Sequence").add(key, Json::array(stages));
  return stages.empty() ? Json() : stages.front();
}

Json replace(std::string_view from, std::string_view to) {
  return stage("Replace").add("pattern", Json::object({{"String", from}})).add("content", to);
}

Json normalizer(const Definition& definition) {
  std::vector<Json> stages;
  const auto bert_step = [&](std::string_view key) {
    if (stages.empty() || stages.back().at("type") != Json("BertNormalizer")) {
      stages.push_back(stage("BertNormalizer"));
      for (const char* own : {"clean_text", "handle_chinese_chars", "strip_accents", "lowercase"}) {
        stages.back().add(own, false);
      }
    }
    stages.back().set(key, true);
  };
  for (const auto& [kind, from, to] : definition.normalizers) {
    switch (kind) {
      case Normalizer::Kind::Nfc: stages.push_back(stage("NFC")); break;
      case Normalizer::Kind::Prepend: stages.push_back(stage("Prepend").add("prepend", to)); break;
      case Normalizer::Kind::Replace: stages.push_back(replace(from, to)); break;
      case Normalizer::Kind::Clean: bert_step("clean_text"); break;
      case Normalizer::Kind::SpaceIdeographs: bert_step("handle_chinese_chars"); break;
      case Normalizer::Kind::StripAccents: bert_step("strip_accents"); break;
      case Normalizer::Kind::Lowercase: bert_step("lowercase"); break;
    }
  }
  return sequence("normalizers", stages);
}

/// `ByteLevel` has GPT-2's pattern built in.
bool byte_level_splits(const Definition& definition) {
  return definition.alphabet == Alphabet::Bytes && !definition.split_patterns.empty() &&
         definition.split_patterns.back() == kGpt2Pattern;
}

/// The pre-tokenizer and the decoder have the same fields.
Json byte_level(const Definition& definition) {
  return stage("ByteLevel")
      .add("add_prefix_space", definition.prefix_space != PrefixSpace::Never)
      .add("trim_offsets", true)
      .add("use_regex", byte_level_splits(definition));
}

Json pre_tokenizer(const Definition& definition) {
  if (definition.alphabet == Alphabet::WordPieces) return stage("BertPreTokenizer");
  std::vector<Json> stages;
  if (definition.mark_spaces) {
    stages.push_back(stage("Metaspace")
                         .add("replacement", kSpaceMark)
                         .add("prepend_scheme", prepend_scheme(definition.prefix_space))
                         .add("split", false));
  }
  for (const std::string& pattern : definition.split_patterns) {
    stages.push_back(stage("Split")
                         .add("pattern", Json::object({{"Regex", pattern}}))
                         .add("behavior", "Isolated")
                         .add("invert", false));
  }
  if (byte_level_splits(definition)) stages.pop_back();
  if (definition.alphabet == Alphabet::Bytes) stages.push_back(byte_level(definition));
  return sequence("pretokenizers", stages);
}

Json decoder(const Definition& definition) {
  if (definition.alphabet == Alphabet::Bytes) return byte_level(definition);
  if (definition.alphabet == Alphabet::WordPieces) {
    return stage("WordPiece").add("prefix", kContinuation).add("cleanup", false);
  }
  std::vector<Json> stages;
  if (definition.decoding.space_marks) stages.push_back(replace(kSpaceMark, " "));
  if (definition.decoding.bytes) stages.push_back(stage("ByteFallback"));
  stages.push_back(stage("Fuse"));
  if (definition.decoding.strip_space) {
    stages.push_back(stage("Strip").add("content", " ").add("start", 1).add("stop", 0));
  }
  return sequence("decoders", stages);
}

Json post_processor(const Definition& definition) {
  const auto before = definition.add_begin_of_text ? definition.begin_of_text : std::nullopt;
  if (!before && !definition.appended) return {};
  Json tokens = Json::object();
  const auto part = [](std::string_view kind, std::string_view id, int type) {
    return Json::object({{kind, Json::object({{"id", id}, {"type_id", type}})}});
  };
  const auto special = [&](std::int32_t id, int type) {
    const std::string_view name = definition.text_of(id);
    tokens.set(name, Json::object({{"id", name},
                                   {"ids", Json::array().push(id)},
                                   {"tokens", Json::array().push(name)}}));
    return part("SpecialToken", name, type);
  };
  const auto with_text = [&](Json parts, std::string_view name, int type) {
    // BERT begins a pair only once.
    if (before && (type == 0 || definition.alphabet != Alphabet::WordPieces))
      parts.push(special(*before, type));
    parts.push(part("Sequence", name, type));
    if (definition.appended) parts.push(special(*definition.appended, type));
    return parts;
  };
  const Json single = with_text(Json::array(), "A", 0);
  const Json pair = with_text(single, "B", 1);
  return stage("TemplateProcessing")
      .add("single", single)
      .add("pair", pair)
      .add("special_tokens", tokens);
}

/// One template is a text, and several are a list with their names.
Json chat_templates(const Definition& definition) {
  if (definition.named_templates.empty()) return definition.chat_template;
  Json list = Json::array();
  const auto add = [&](std::string_view name, std::string_view source) {
    list.push(Json::object({{"name", name}, {"template", source}}));
  };
  if (!definition.chat_template.empty()) add("default", definition.chat_template);
  for (const auto& [name, source] : definition.named_templates) add(name, source);
  return list;
}

Json model(const Definition& definition) {
  const auto& spellings = definition.spellings;
  Json vocabulary = Json::object();
  for (std::size_t id = 0; id < spellings.size(); ++id) {
    if (!spellings[id].empty()) vocabulary.add(spellings[id], id);
  }
  if (definition.alphabet == Alphabet::WordPieces) {
    return stage("WordPiece")
        .add("unk_token", definition.text_of(definition.unknown.value()))
        .add("continuing_subword_prefix", kContinuation)
        .add("max_input_chars_per_word", kLongestWord)
        .add("vocab", std::move(vocabulary));
  }
  Json merges = Json::array();
  for (const Merge& merge : definition.merges) {
    const std::string& left = spellings[merge.left];
    const std::string& right = spellings[merge.right];
    // Every version of the library reads "left right", but only bytes are spelled without spaces.
    merges.push(definition.alphabet == Alphabet::Bytes ? Json(concat(left, " ", right))
                                                       : Json::array({left, right}));
  }
  const Fallback& fallback = definition.fallback;
  Json result = stage("BPE");
  if (fallback.unknown) result.add("unk_token", spellings[*fallback.unknown]);
  result.add("fuse_unk", fallback.fuse_unknown).add("byte_fallback", fallback.bytes);
  result.add("ignore_merges", definition.whole_words);
  result.add("vocab", std::move(vocabulary)).add("merges", std::move(merges));
  return result;
}

}  // namespace

Json write_pipeline(const Definition& definition) {
  return Json::object({{"added_tokens", added_tokens(definition)},
                       {"normalizer", normalizer(definition)},
                       {"pre_tokenizer", pre_tokenizer(definition)},
                       {"decoder", decoder(definition)}});
}

Json write_tokenizer(const Definition& definition) {
  Json result = write_pipeline(definition);
  result.add("version", "1.0").add("truncation", nullptr).add("padding", nullptr);
  result.add("post_processor", post_processor(definition)).add("model", model(definition));
  return result;
}

Json write_other_roles(const Definition& definition) {
  Json roles = Json::object();
  Json extra = Json::object();
  for (const auto& [name, id] : definition.other_roles) {
    (name.ends_with("_token") ? roles : extra).add(name, definition.text_of(id));
  }
  if (!extra.members().empty()) roles.add("extra_special_tokens", extra);
  return roles;
}

Json write_config(const Definition& definition) {
  // This class takes tokenizer.json as it is. Left to itself it would also return token type ids,
  // which GPT-2 would add to the embeddings.
  Json config = Json::object({{"tokenizer_class", "PreTrainedTokenizerFast"},
                              {"model_input_names", Json::array({"input_ids", "attention_mask"})},
                              {"clean_up_tokenization_spaces", false}});
  if (definition.alphabet == Alphabet::WordPieces) {
    config.set("model_input_names", Json::array({"input_ids", "token_type_ids", "attention_mask"}));
  }
  if (definition.alphabet == Alphabet::Bytes) {
    config.add("add_prefix_space", definition.prefix_space != PrefixSpace::Never);
  }
  // Naming an ordinary token would make it special.
  for (const Role& role : kRoles) {
    const AddedToken* token = definition.added_token((definition.*role.id).value_or(-1));
    if (token) config.add(role.name, token->text);
  }
  const Json other_roles = write_other_roles(definition);
  for (const Json& role : other_roles.members()) config.add(role.key(), role);
  // A GGUF file names these, and transformers has no key for them.
  if (!definition.ends_of_turn.empty())
    config.add("end_of_turn_ids", Json::array(definition.ends_of_turn));
  if (const Json templates = chat_templates(definition); templates != Json("")) {
    config.add("chat_template", templates);
  }
  return config;
}

}  // namespace weft::text
