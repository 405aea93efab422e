#include "base/fail.h"
#include "text/hugging_face.h"

namespace weft::text {
namespace {

Json added_tokens(const Definition& definition) {
  Json tokens = Json::array();
  for (const auto& [id, text, special] : definition.added) {
    tokens.push(Json::object({{"id", id},
                              {"content", text},
                              {"single_word", false},
                              {"lstrip", false},
                              {"rstrip", false},
                              {"normalized", false},
                              {"special", special}}));
  }
  return tokens;
}

/// The pre-tokenizer and the decoder of a byte-level tokenizer have the same fields.
Json byte_level(const Definition& definition) {
  return Json::object({{"type", decoder_for(Alphabet::Bytes)},
                       {"add_prefix_space", definition.add_prefix_space},
                       {"trim_offsets", true},
                       {"use_regex", !definition.split_pattern.empty()}});
}

Json model(const Definition& definition) {
  const auto& spellings = definition.spellings;
  Json vocabulary = Json::object();
  for (std::size_t id = 0; id < spellings.size(); ++id) {
    if (!spellings[id].empty()) vocabulary.add(spellings[id], id);
  }
  Json merges = Json::array();
  for (const Merge& merge : definition.merges) {
    const std::string& left = spellings[merge.left];
    const std::string& right = spellings[merge.right];
    // Every version of the library reads "left right", but only bytes are spelled without spaces.
    merges.push(definition.alphabet == Alphabet::Bytes ? Json(concat(left, " ", right))
                                                       : Json::array({left, right}));
  }
  Json result = Json::object({{"type", "BPE"}});
  result.add("vocab", std::move(vocabulary)).add("merges", std::move(merges));
  return result;
}

}  // namespace

Json write_tokenizer(const Definition& definition) {
  const bool bytes = definition.alphabet == Alphabet::Bytes;
  const Json decoder =
      bytes ? byte_level(definition) : Json::object({{"type", decoder_for(definition.alphabet)}});
  Json result = Json::object({{"version", "1.0"},
                              {"truncation", nullptr},
                              {"padding", nullptr},
                              {"added_tokens", added_tokens(definition)},
                              {"normalizer", nullptr},
                              {"pre_tokenizer", bytes ? byte_level(definition) : Json()},
                              {"post_processor", nullptr},
                              {"decoder", decoder}});
  result.add("model", model(definition));
  return result;
}

Json write_config(const Definition& definition) {
  // This class takes tokenizer.json as it is. Left to itself it would also return token type ids,
  // which GPT-2 would add to the embeddings.
  Json config = Json::object({{"tokenizer_class", "PreTrainedTokenizerFast"},
                              {"model_input_names", Json::array({"input_ids", "attention_mask"})},
                              {"add_prefix_space", definition.add_prefix_space},
                              {"clean_up_tokenization_spaces", false}});
  for (const AddedToken& token : definition.added) {
    if (token.id == definition.end_of_text) config.add("eos_token", token.text);
  }
  return config;
}

}  // namespace weft::text
