#include "text/end_tokens.h"

#include <algorithm>
#include <array>

#include "base/utf8.h"
#include "text/byte_spelling.h"

namespace weft::text {
namespace {

constexpr auto kEndTexts = std::to_array<std::string_view>({kEndOfText,
                                                            "<|end_of_text|>",
                                                            "</s>",
                                                            "<eos>",
                                                            "[EOS]",
                                                            "<｜end▁of▁sentence｜>",
                                                            "<|eot_id|>",
                                                            "<|eom_id|>",
                                                            "<|eot|>",
                                                            "<EOT>",
                                                            "_<EOT>",
                                                            "[EOT]",
                                                            "<|im_end|>",
                                                            "<|end|>",
                                                            "<|return|>",
                                                            "<|call|>",
                                                            "<end_of_turn>",
                                                            "<turn|>",
                                                            "<|tool_response>",
                                                            "<end_of_utterance>"});

bool is_named_end(const Definition& definition, std::int32_t id) {
  return id == definition.end_of_text || std::ranges::count(definition.ends_of_turn, id) > 0;
}

/// Whether encoding can give this token without looking for it as a whole.
bool is_ordinary(const Definition& definition, std::int32_t id) {
  const std::string_view spelling = definition.spellings[id];
  return utf8::first_character(spelling).size == spelling.size() || named_byte(spelling) ||
         std::ranges::count(definition.merges, id, &Merge::merged) > 0;
}

}  // namespace

bool is_end_text(std::string_view text) {
  return std::ranges::find(kEndTexts, text) != kEndTexts.end();
}

std::vector<std::int32_t> end_ids_of(const Definition& definition) {
  const auto has = [&](std::string_view text) {
    return std::ranges::count(definition.added, text, &AddedToken::text) > 0;
  };
  // In OpenAI's Harmony format, "<|end|>" ends one message of a turn that has several.
  const bool is_harmony = has("<|return|>") && has("<|call|>");
  std::vector<std::int32_t> ids = definition.ends_of_turn;
  if (definition.end_of_text) ids.push_back(*definition.end_of_text);
  for (const AddedToken& token : definition.added) {
    if (is_harmony && token.text == "<|end|>") continue;
    if (token.special && is_end_text(token.text)) ids.push_back(token.id);
  }
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
  return ids;
}

void make_ends_special(Definition& definition) {
  // Gemma ends a text with "<eos>", and has "</s>" as a tag of HTML.
  const bool has_html =
      definition.end_of_text != definition.find("</s>") && definition.find("<eos>");
  for (std::int32_t id = 0; id < std::ssize(definition.spellings); ++id) {
    const bool is_named = is_named_end(definition, id);
    const std::string_view spelling = definition.spellings[id];
    const bool has_text = is_end_text(spelling) && !(has_html && spelling == "</s>");
    if (!is_named && !has_text) continue;
    if ((is_named && has_text) || definition.added_token(id) || !is_ordinary(definition, id)) {
      definition.make_special(id);
    }
  }
}

}  // namespace weft::text
