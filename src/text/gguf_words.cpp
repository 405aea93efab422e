#include "text/gguf_words.h"

#include "base/ascii.h"
#include "text/splitter.h"

namespace weft::text {
namespace {

constexpr std::array<WordRule, 7> kRules{{
    {"gpt-2 phi-2 mpt olmo", {kGpt2Pattern}},
    {"llama-bpe llama3 llama-v3 falcon3", {kLlama3Pattern}, true, true},
    {"smaug-bpe dbrx", {kLlama3Pattern}},
    {"qwen2 deepseek-r1-qwen stablelm2", {kQwen2Pattern}},
    {"smollm starcoder refact command-r codeshell exaone", {kDigitPattern, kGpt2Pattern}},
    {"tekken", {kTekkenPattern}, true, true},
    {"default", {R"([\p{P}$+<=>^~|]+)", kGpt2Pattern, kNumberPattern, "[0-9][0-9][0-9]"}},
}};

std::vector<std::string> patterns_of(const WordRule& rule) {
  return {rule.patterns.begin(), std::ranges::find(rule.patterns, std::string_view())};
}

}  // namespace

void WordRule::apply(Definition& definition) const {
  definition.split_patterns = patterns_of(*this);
  definition.whole_words = whole_words;
  definition.add_begin_of_text = add_begin_of_text;
}

const WordRule* word_rule_named(std::string_view name) {
  for (const WordRule& rule : kRules) {
    for (std::string_view names = rule.names; !names.empty();) {
      if (ascii::take_until(names, ' ') == name) return &rule;
    }
  }
  return nullptr;
}

const WordRule* word_rule_of(const Definition& definition) {
  for (const WordRule& rule : kRules) {
    if (rule.whole_words == definition.whole_words &&
        patterns_of(rule) == definition.split_patterns) {
      return &rule;
    }
  }
  return nullptr;
}

}  // namespace weft::text
