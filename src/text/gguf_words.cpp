#include "text/gguf_words.h"

#include "base/ascii.h"
#include "text/splitter.h"

namespace weft::text {
namespace {

// DeepSeek's tokenizers spell out their classes of characters.
constexpr std::string_view kLineEnd = "[\r\n]";
constexpr std::string_view kEastAsian = "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+";
constexpr std::string_view kJapanese = "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+";
constexpr std::string_view kSigns =
    "\\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+";
constexpr std::string_view kCasedLetters =
    "\\s?[A-Za-z\u00B5\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u01BA\u01BC-\u01BF\u01C4-\u0293\u0295-"
    "\u02AF\u0370-\u0373\u0376\u0377\u037B-\u037D\u037F\u0386\u0388-\u038A\u038C\u038E-\u03A1"
    "\u03A3-\u03F5\u03F7-\u0481\u048A-\u052F\u0531-\u0556\u10A0-\u10C5\u13A0-\u13F5\u13F8-\u13FD"
    "\u1C90-\u1CBA\u1CBD-\u1CBF\u1D00-\u1D2B\u1D6B-\u1D77\u1D79-\u1D9A\u1E00-\u1F15\u1F18-\u1F1D"
    "\u1F20-\u1F45\u1F48-\u1F4D\u1F50-\u1F57\u1F59\u1F5B\u1F5D\u1F5F-\u1F7D\u1F80-\u1FB4\u1FB6-"
    "\u1FBC\u1FBE\u1FC2-\u1FC4\u1FC6-\u1FCC\u1FD0-\u1FD3\u1FD6-\u1FDB\u1FE0-\u1FEC\u1FF2-\u1FF4"
    "\u1FF6-\u1FFC\u2102\u2107\u210A-\u2113\u2115\u2119-\u211D\u2124\u2126\u2128\u212A-\u212D"
    "\u212F-\u2134\u2139\u213C-\u213F\u2145-\u2149\u214E\u2183\u2184\u2C00-\u2C7B\u2C7E-\u2CE4"
    "\u2CEB-\u2CEE\u2CF2\u2CF3\uA640-\uA66D\uA680-\uA69B\uA722-\uA76F\uA771-\uA787\uA78B-\uA78E"
    "\uAB70-\uABBF\uFB00-\uFB06\uFB13-\uFB17\uFF21-\uFF3A\uFF41-\uFF5A\U00010400-\U0001044F"
    "\U000104B0-\U000104D3\U000104D8-\U000104FB\U00010C80-\U00010CB2\U00010CC0-\U00010CF2"
    "\U000118A0-\U000118DF\U0001E900-\U0001E943]+";
constexpr std::string_view kDeepSeek3Pattern =
    R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+)"
    "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+"
    R"(|\s+(?!\S)|\s+)";

constexpr std::array<WordRule, 13> kRules{{
    {"gpt-2 phi-2 mpt olmo", {kGpt2Pattern}},
    {"llama-bpe llama3 llama-v3 falcon3 lfm2", {kLlama3Pattern}, true, true},
    {"smaug-bpe dbrx", {kLlama3Pattern}},
    {"qwen2 deepseek-r1-qwen stablelm2", {kQwen2Pattern}},
    {"qwen35", {kQwen35Pattern}},
    {"gpt-4o llama4", {kGpt4oPattern}},
    // llama.cpp reads this name as the first rule, and tokenizer.json has the second.
    {"deepseek-llm", {kLineEnd, kCasedLetters, kSigns, R"(\s+$)", kEastAsian, kNumberPattern}},
    {"deepseek-llm", {kLineEnd, kCasedLetters, kSigns, R"(\s+$)", kEastAsian, kDigitPattern}},
    {"deepseek-coder", {kLineEnd, R"(\s?\p{L}+)", R"(\s?\p{P}+)", kEastAsian, kDigitPattern}},
    {"deepseek-v3", {R"(\p{N}{1,3})", kJapanese, kDeepSeek3Pattern}},
    {"smollm starcoder refact command-r codeshell exaone", {kDigitPattern, kGpt2Pattern}},
    {"tekken pixtral", {kTekkenPattern}, true, true},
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
  // GPT-4o's vocabulary is published with and without whole words, which its merges reach anyway.
  const WordRule* nearest = nullptr;
  for (const WordRule& rule : kRules) {
    if (patterns_of(rule) != definition.split_patterns) continue;
    if (rule.whole_words == definition.whole_words) return &rule;
    if (rule.patterns[0] == kGpt4oPattern) nearest = &rule;
  }
  return nearest;
}

}  // namespace weft::text
