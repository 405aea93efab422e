#pragma once

#include <string_view>

#include "formats/json.h"
#include "text/definition.h"

// Hugging Face's tokenizer files. A part that would change the ids, and that `Definition` cannot
// express, is refused by name.

namespace weft::text {

[[nodiscard]] constexpr std::string_view prepend_scheme(PrefixSpace prefix) {
  if (prefix == PrefixSpace::Never) return "never";
  return prefix == PrefixSpace::First ? "first" : "always";
}

[[noreturn]] void refuse_feature(std::string_view source, std::string_view feature);

/// From `tokenizer.json`. `source` names it in errors.
[[nodiscard]] Definition read_tokenizer(const Json& tokenizer, std::string_view source);

/// Applies the parts of `tokenizer.json` that `write_pipeline` writes.
void read_pipeline(const Json& tokenizer, std::string_view source, Definition& definition);

/// Applies its normaliser, pre-tokenizer and decoder.
void read_stages(const Json& tokenizer, std::string_view source, Definition& definition);

/// Applies its post-processor, once all tokens are known.
void read_post_processor(const Json& tokenizer, std::string_view source, Definition& definition);

/// From `vocab.json` and `merges.txt`. `source` names the latter in errors.
[[nodiscard]] Definition read_merges(const Json& vocabulary, std::string_view merges,
                                     std::string_view source);

/// From BERT's vocab.txt and its tokenizer_config.json.
[[nodiscard]] Definition read_word_list(std::string_view lines, const Json& config,
                                        std::string_view source);

/// Applies `added_tokens.json`, which older folders have in place of `tokenizer.json`'s list. Those
/// that `config`, from `tokenizer_config.json`, lists as special are special.
void read_added_tokens(const Json& tokens, const Json& config, Definition& definition);

/// Applies the `added_tokens_decoder` of `tokenizer_config.json`.
void read_added_tokens_decoder(const Json& tokens, std::string_view source, Definition& definition);

// The older files hold only tokens and merges. All else is in the code of a class of transformers,
// so these two do what that class does, and refuse any other class.
// `model` is the folder's `config.json` or an empty object, and `source` names `config`'s file.

/// For `vocab.json` and `merges.txt`. It gives `config` the class's default tokens.
void apply_byte_level_class(Json& config, const Json& model, std::string_view source,
                            Definition& definition);
/// For `tokenizer.model`.
void apply_sentence_piece_class(const Json& config, const Json& model, std::string_view source,
                                Definition& definition);

/// Applies `tokenizer_config.json`, or an empty object in its place. It comes last.
void read_config(const Json& config, std::string_view source, Definition& definition);

/// Applies the keys of `tokenizer_config.json` that `write_other_roles` writes.
void read_other_roles(const Json& config, std::string_view source, Definition& definition);

/// The texts that `tokenizer_config.json` lists as special without giving them a role.
[[nodiscard]] std::vector<std::string_view> listed_special_tokens(const Json& config);

/// Tokens with a role beyond the usual four, as keys of `tokenizer_config.json`.
[[nodiscard]] Json write_other_roles(const Definition& definition);

/// The added tokens, normaliser, pre-tokenizer and decoder of `tokenizer.json`.
[[nodiscard]] Json write_pipeline(const Definition& definition);

/// `tokenizer.json`.
[[nodiscard]] Json write_tokenizer(const Definition& definition);

/// `tokenizer_config.json`.
[[nodiscard]] Json write_config(const Definition& definition);

}  // namespace weft::text
