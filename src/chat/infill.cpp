#include "chat/infill.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "text/definition.h"

namespace weft::chat {
namespace {

/// The tokens before the prefix, the suffix and the gap.
using Markers = std::array<std::string_view, 3>;

constexpr auto kMarkers = std::to_array<Markers>({
    {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"},  // Qwen and CodeGemma.
    {"<fim_prefix>", "<fim_suffix>", "<fim_middle>"},        // StarCoder and Granite.
    {"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"},  // DeepSeek.
    {"▁<PRE>", "▁<SUF>", "▁<MID>"},                          // Code Llama.
});

constexpr auto kEnds = std::to_array<std::string_view>(
    {"<|fim_pad|>", "<fim_pad>", "<|file_sep|>", "<file_sep>", "<|file_separator|>", "▁<EOT>"});

}  // namespace

InfillPrompt infill_prompt(const Tokenizer& tokenizer, std::string_view prefix,
                           std::string_view suffix) {
  const text::Definition& definition = tokenizer.definition();
  const auto markers = std::ranges::find_if(kMarkers, [&](const Markers& own) {
    return std::ranges::all_of(own, [&](auto text) { return definition.find(text).has_value(); });
  });
  if (markers == kMarkers.end()) {
    fail(ErrorKind::Unsupported, "This model has no tokens for filling in the middle, such as ",
         kMarkers[0][0], "; leave the suffix out, or use a model for code.");
  }
  InfillPrompt prompt{tokenizer.encode_prompt(""), {}};
  const std::array texts{tokenizer.encode(prefix), tokenizer.encode_continuation(suffix),
                         std::vector<std::int32_t>()};
  for (std::size_t i = 0; i < texts.size(); ++i) {
    const std::int32_t id = *definition.find((*markers)[i]);
    prompt.ids.push_back(id);
    prompt.ids.insert(prompt.ids.end(), texts[i].begin(), texts[i].end());
    prompt.end_ids.push_back(id);
  }
  for (const std::string_view text : kEnds) {
    if (const auto id = definition.find(text)) prompt.end_ids.push_back(*id);
  }
  return prompt;
}

}  // namespace weft::chat
