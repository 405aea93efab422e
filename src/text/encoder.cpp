#include "text/encoder.h"

#include <string>

#include "base/fail.h"
#include "text/normalizer.h"

namespace weft::text {
namespace {

/// Adds the ids of the tokens found in `text`, and calls `between` for each range around them.
void cut_at(const AddedTokens& tokens, std::string_view text, const Trust& trust,
            std::vector<std::int32_t>& ids, const auto& between) {
  for (std::size_t start = 0; start < text.size();) {
    const auto [range, id] = tokens.find(text, start, trust);
    if (range.begin > start) between(TextRange{start, range.begin});
    if (id) ids.push_back(*id);
    start = range.end;
  }
}

std::string_view part_of(std::string_view text, TextRange range) {
  return text.substr(range.begin, range.end - range.begin);
}

}  // namespace

Encoder::Encoder(const Definition& definition) : definition_(definition) {
  if (definition.alphabet == Alphabet::WordPieces) {
    word_piece_.emplace(definition);
  } else {
    bpe_.emplace(definition);
  }
}

std::vector<std::int32_t> Encoder::encode(std::string_view text, const Trust& trust,
                                          Start start) const {
  // A thread that finds the cache in use keeps its own, and does not wait.
  const std::unique_lock lock(cache_mutex_, std::try_to_lock);
  WordCache own_cache;
  Output output{.cache = lock ? cache_ : own_cache};
  cut_at(raw_tokens_, text, trust, output.ids, [&](TextRange range) {
    add_stretch(part_of(text, range), trust.within(range),
                range.begin == 0 ? start : Start::AfterToken, output);
  });
  return std::move(output.ids);
}

void Encoder::add_stretch(std::string_view stretch, Trust trust, Start start,
                          Output& output) const {
  std::string normalized;
  if (!definition_.normalizers.empty()) {
    std::vector<Normalizer> steps = definition_.normalizers;
    if (start == Start::WithinText) {
      std::erase_if(steps,
                    [](const Normalizer& step) { return step.kind == Normalizer::Kind::Prepend; });
    }
    normalized = normalize(steps, stretch, normalized_tokens_.has_special() ? &trust : nullptr);
    stretch = normalized;
  }
  cut_at(normalized_tokens_, stretch, trust, output.ids, [&](TextRange range) {
    add_normalized(part_of(stretch, range), range.begin == 0 ? start : Start::AfterToken, output);
  });
}

void Encoder::add_normalized(std::string_view text, Start start, Output& output) const {
  if (word_piece_) return word_piece_->encode(text, output.ids);
  std::string changed;
  if (definition_.mark_spaces) {
    changed = replace_all(text, " ", kSpaceMark);
    text = changed;
  }
  const std::string_view space = definition_.mark_spaces ? kSpaceMark : " ";
  const PrefixSpace prefix =
      start == Start::WithinText ? PrefixSpace::Never : definition_.prefix_space;
  if ((prefix == PrefixSpace::Always || (prefix == PrefixSpace::First && start == Start::OfText)) &&
      !text.starts_with(space)) {
    changed = concat(space, text);
    text = changed;
  }
  splitter_.split(text, output.effort,
                  [&](std::string_view word) { bpe_->encode(word, output.cache, output.ids); });
}

}  // namespace weft::text
