#include <algorithm>

#include "base/fail.h"
#include "formats/diagnose.h"
#include "text/hugging_face.h"
#include "text/limits.h"
#include "text/normalizer.h"
#include "text/splitter.h"
#include "text/word_piece.h"

namespace weft::text {
namespace {

std::string_view type_of(const Json& stage) { return stage.get<std::string_view>("type"); }

/// The stages under one key of tokenizer.json, with those of any `Sequence` in line.
class Stages {
 public:
  Stages(const Json& tokenizer, std::string_view key, std::string_view list_key,
         std::string_view source)
      : key_(key), source_(source) {
    if (const Json* stage = tokenizer.find(key)) add(*stage, list_key);
  }

  [[nodiscard]] auto begin() const { return stages_.begin(); }
  [[nodiscard]] auto end() const { return stages_.end(); }

  /// Refuses `stage` unless it is `supported`. `how` says in what way it is used.
  void expect(bool supported, const Json& stage, std::string_view how = "") const {
    if (!supported) refuse_feature(source_, concat("the ", key_, " ", type_of(stage), how));
  }

 private:
  void add(const Json& stage, std::string_view list_key) {
    if (type_of(stage) == "Sequence") {
      for (const Json& part : stage.at(list_key).items()) add(part, list_key);
    } else {
      stages_.push_back(&stage);
      require_at_most(kMostStages, stages_.size(), source_, concat("stages in its ", key_));
    }
  }

  std::string_view key_;
  std::string_view source_;
  std::vector<const Json*> stages_;
};

Normalizer read_replace(const Stages& stages, const Json& stage) {
  std::string from = stage.at("pattern").get("String", std::string());
  stages.expect(!from.empty(), stage, " with a pattern that is not a plain string");
  return {Normalizer::Kind::Replace, std::move(from), stage.get<std::string>("content")};
}

std::vector<Normalizer> read_normalizers(const Stages& stages) {
  std::vector<Normalizer> steps;
  for (const Json* stage : stages) {
    const std::string_view type = type_of(*stage);
    if (type == "Prepend") {
      steps.push_back(
          {.kind = Normalizer::Kind::Prepend, .to = stage->get<std::string>("prepend")});
    } else if (type == "Replace") {
      steps.push_back(read_replace(stages, *stage));
    } else if (type == "BertNormalizer") {
      const bool lowercases = stage->get("lowercase", true);
      std::ranges::copy(bert_normalizers(lowercases, stage->get("strip_accents", lowercases),
                                         stage->get("handle_chinese_chars", true),
                                         stage->get("clean_text", true)),
                        std::back_inserter(steps));
    } else {
      stages.expect(type == "NFC", *stage);
      steps.push_back({.kind = Normalizer::Kind::Nfc});
    }
  }
  return steps;
}

/// Of a `Metaspace`, whether it is a pre-tokenizer or a decoder.
PrefixSpace read_prepend_scheme(const Stages& stages, const Json& stage) {
  stages.expect(stage.get("replacement", kSpaceMark) == kSpaceMark, stage,
                " with another replacement than U+2581");
  if (!stage.get("add_prefix_space", true)) return PrefixSpace::Never;
  const auto scheme = stage.get<std::string_view>("prepend_scheme", "always");
  for (const PrefixSpace prefix : {PrefixSpace::Never, PrefixSpace::First, PrefixSpace::Always}) {
    if (scheme == prepend_scheme(prefix)) return prefix;
  }
  stage.at("prepend_scheme").reject("always, first or never");
}

std::string read_split(const Stages& stages, const Json& stage) {
  const Json* pattern = stage.at("pattern").find("Regex");
  stages.expect(pattern != nullptr, stage, " with a pattern that is not a Regex");
  const auto behavior = stage.get<std::string_view>("behavior");
  // Phi-4 removes what lies between the matches, which is nothing.
  const bool keeps_matches = behavior == "Removed" && stage.get("invert", false) &&
                             std::ranges::count(kCoveringPatterns, pattern->as<std::string_view>());
  stages.expect(behavior == "Isolated" || keeps_matches, stage,
                concat(" with the behavior ", behavior));
  return pattern->as<std::string>();
}

/// Gemma splits at spaces after it has turned them all into marks.
bool splits_nothing(const Json& stage, const Definition& definition) {
  return stage.at("pattern").get<std::string_view>("String", "") == " " &&
         !stage.get("invert", false) && definition.normalizers == std::vector{mark_spaces()};
}

void read_pre_tokenizers(const Stages& stages, Definition& definition) {
  auto& patterns = definition.split_patterns;
  for (const Json* stage : stages) {
    const std::string_view type = type_of(*stage);
    const bool first = stage == *stages.begin();
    stages.expect(definition.alphabet != Alphabet::Bytes, *stage, " after ByteLevel");
    if (type == "Split") {
      if (!splits_nothing(*stage, definition)) patterns.push_back(read_split(stages, *stage));
    } else if (type == "Digits") {
      patterns.emplace_back(stage->get("individual_digits", false) ? kDigitPattern
                                                                   : kNumberPattern);
    } else if (type == "Metaspace") {
      stages.expect(first, *stage, " after another");
      definition.mark_spaces = true;
      definition.prefix_space = read_prepend_scheme(stages, *stage);
      if (stage->get("split", true)) patterns.emplace_back(kMarkedWordPattern);
    } else {
      stages.expect(type == "ByteLevel", *stage);
      stages.expect(!definition.mark_spaces, *stage, " after Metaspace");
      definition.alphabet = Alphabet::Bytes;
      if (stage->get("add_prefix_space", true)) {
        stages.expect(first, *stage, " with add_prefix_space after another");
        definition.prefix_space = PrefixSpace::Always;
      }
      if (stage->get("use_regex", true)) patterns.emplace_back(kGpt2Pattern);
    }
  }
}

Decoding read_decoders(const Stages& stages, Alphabet alphabet) {
  Decoding decoding;
  bool fused = false;
  for (const Json* stage : stages) {
    const std::string_view type = type_of(*stage);
    if (type == "Fuse") {
      fused = true;
    } else if (alphabet == Alphabet::Bytes) {
      stages.expect(type == "ByteLevel", *stage);
    } else if (type == "Metaspace") {
      decoding.space_marks = true;
      decoding.strip_space = read_prepend_scheme(stages, *stage) != PrefixSpace::Never;
    } else if (type == "Replace") {
      const Normalizer step = read_replace(stages, *stage);
      stages.expect(step.from == kSpaceMark && step.to == " ", *stage, " for more than spaces");
      decoding.space_marks = true;
    } else if (type == "Strip") {
      stages.expect(fused && stage->get<std::string_view>("content") == " " &&
                        stage->get<int>("start") == 1 && stage->get<int>("stop") == 0,
                    *stage, " for more than a text's first space");
      decoding.strip_space = true;
    } else {
      stages.expect(type == "ByteFallback", *stage);
      decoding.bytes = true;
    }
  }
  return decoding;
}

/// A `TemplateProcessing` may put one token before a single text, and one after it.
void read_template(const Stages& stages, const Json& stage, Definition& definition) {
  const auto id_of = [&](const Json& part) {
    const auto name = part.at("SpecialToken").get<std::string_view>("id");
    const Json& listed = stage.at("special_tokens").at(name).at("ids");
    const auto ids = listed.as<std::vector<std::int32_t>>();
    if (ids.size() != 1 || definition.text_of(ids.front()).empty()) listed.reject("one token's id");
    return ids.front();
  };
  const std::vector<Json>& parts = stage.at("single").items();
  const auto text =
      std::ranges::find_if(parts, [](const Json& part) { return part.find("Sequence"); });
  stages.expect(text != parts.end() && text - parts.begin() <= 1 && parts.end() - text <= 2, stage,
                " for more than one token on either side of the text");
  if (text != parts.begin()) definition.begin_of_text = id_of(parts.front());
  if (text + 1 != parts.end()) definition.appended = id_of(parts.back());
  definition.add_begin_of_text = definition.begin_of_text.has_value();
}

void read_bert_marks(const Json& stage, Definition& definition) {
  const auto id_of = [&](const Json& pair) {
    const std::int32_t id = pair.items().size() == 2 ? pair.items()[1].as<std::int32_t>() : -1;
    if (definition.text_of(id).empty()) pair.reject("a token and its id");
    return id;
  };
  definition.begin_of_text = id_of(stage.at("cls"));
  definition.appended = id_of(stage.at("sep"));
  definition.add_begin_of_text = true;
}

}  // namespace

void refuse_feature(std::string_view source, std::string_view feature) {
  fail(ErrorKind::Unsupported, source, " uses ", feature,
       ", which is not supported; use a BPE tokenizer like GPT-2's, Llama's or Qwen's, or BERT's "
       "WordPiece.");
}

void read_stages(const Json& tokenizer, std::string_view source, Definition& definition) {
  definition.normalizers = read_normalizers({tokenizer, "normalizer", "normalizers", source});
  if (definition.alphabet == Alphabet::WordPieces) {
    const Json* splitter = tokenizer.find("pre_tokenizer");
    if (!splitter || type_of(*splitter) != "BertPreTokenizer") {
      refuse_feature(source, "WordPiece without the BertPreTokenizer");
    }
    definition.decoding.strip_space = true;
    return;
  }
  definition.alphabet = Alphabet::Characters;
  definition.prefix_space = PrefixSpace::Never;
  definition.mark_spaces = false;
  definition.split_patterns.clear();
  read_pre_tokenizers({tokenizer, "pre_tokenizer", "pretokenizers", source}, definition);
  definition.decoding =
      read_decoders({tokenizer, "decoder", "decoders", source}, definition.alphabet);
}

void read_post_processor(const Json& tokenizer, std::string_view source, Definition& definition) {
  const Stages stages(tokenizer, "post_processor", "processors", source);
  for (const Json* stage : stages) {
    if (type_of(*stage) == "ByteLevel") continue;  // It only adjusts offsets.
    const bool adds_tokens = definition.add_begin_of_text || definition.appended;
    if (type_of(*stage) == "BertProcessing" && !adds_tokens) {
      read_bert_marks(*stage, definition);
      continue;
    }
    stages.expect(type_of(*stage) == "TemplateProcessing" && !adds_tokens, *stage);
    read_template(stages, *stage, definition);
  }
}

}  // namespace weft::text
