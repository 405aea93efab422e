// What the tokenizer classes of transformers add to the files that came before tokenizer.json.

#include <algorithm>

#include "base/fail.h"
#include "base/utf8.h"
#include "text/hugging_face.h"
#include "text/splitter.h"

namespace weft::text {
namespace {

/// The class that either file names, without the "Fast" of its other name; or else `usual`.
std::string_view class_of(const Json& config, const Json& model, std::string_view usual) {
  constexpr std::string_view kFast = "Fast";
  std::string_view name = config.get("tokenizer_class", model.get("tokenizer_class", usual));
  if (name.ends_with(kFast)) name.remove_suffix(kFast.size());
  return name;
}

[[noreturn]] void refuse_class(std::string_view source, std::string_view name,
                               std::string_view files, std::string_view known) {
  fail(ErrorKind::Unsupported, source, " names ",
       name.empty() ? "no tokenizer_class" : "the tokenizer_class " + utf8::for_terminal(name),
       ", and Weft knows how text is split for ", files, " only under ", known,
       "; add the model's tokenizer.json, which transformers' save_pretrained writes.");
}

/// A key that is null has no default: it says that there is no such token.
void give_defaults(Json& config, std::initializer_list<std::string_view> roles) {
  for (const std::string_view role : roles) {
    if (std::ranges::count(config.members(), role, &Json::key) == 0) config.add(role, kEndOfText);
  }
}

}  // namespace

void apply_byte_level_class(Json& config, const Json& model, std::string_view source,
                            Definition& definition) {
  constexpr std::string_view kGpt2 = "GPT2Tokenizer";
  constexpr std::string_view kQwen2 = "Qwen2Tokenizer";
  const auto type = model.get<std::string_view>("model_type", "gpt2");
  const std::string_view usual = type == "gpt2" ? kGpt2 : type == "qwen3" ? kQwen2 : "";
  // Many models of the type qwen2 name the wrong class, so transformers overrides theirs.
  const std::string_view name = type == "qwen2" ? kQwen2 : class_of(config, model, usual);
  if (name == kGpt2) {
    if (definition.find(kEndOfText)) give_defaults(config, {"bos_token", "eos_token", "unk_token"});
    return;
  }
  if (name != kQwen2) refuse_class(source, name, "vocab.json", concat(kGpt2, " and ", kQwen2));
  if (config.get("add_prefix_space", false)) {
    refuse_feature(source, concat("add_prefix_space with ", kQwen2));
  }
  give_defaults(config, {"eos_token", "unk_token", "pad_token"});
  definition.normalizers = {{.kind = Normalizer::Kind::Nfc}};
  definition.split_patterns = {std::string(kQwen2Pattern)};
}

void apply_sentence_piece_class(const Json& config, const Json& model, std::string_view source,
                                Definition& definition) {
  constexpr std::string_view kLlama = "LlamaTokenizer";
  const std::string_view name = class_of(config, model, kLlama);
  if (name != kLlama) refuse_class(source, name, "tokenizer.model", kLlama);
  // The class would put a space before a text where SentencePiece itself would not.
  if (definition.prefix_space == PrefixSpace::Never && !config.find("add_prefix_space")) {
    fail(ErrorKind::InvalidFile, "tokenizer.model turns off add_dummy_prefix, which transformers ",
         "overrides; set \"add_prefix_space\" in ", source,
         " to false for SentencePiece's ids, or to true for those of transformers.");
  }
  const bool prefix = config.get("add_prefix_space", true);
  const PrefixSpace scheme = config.get("legacy", false) ? PrefixSpace::Always : PrefixSpace::First;
  definition.prefix_space = prefix ? scheme : PrefixSpace::Never;
  definition.decoding.strip_space = prefix;
}

}  // namespace weft::text
