#include "suggestions.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/ascii.h"
#include "base/fail.h"

namespace weft::cli {
namespace {

/// Other programs' words, between spaces, and what does their job here.
constexpr auto kSynonyms = std::to_array<std::pair<std::string_view, std::string_view>>({
    {" merge fuse ", "convert --model BASE --adapter LORA --out FOLDER"},
    {" quantize quantise ", "convert --model MODEL --type q4_k_m --out FILE.gguf"},
    {" export ", "convert"},
    {" run talk ask ", "chat"},
    {" finetune fine-tune tune lora sft ", "train"},
    {" download get fetch ", "pull"},
    {" ls models ", "list"},
    {" remove delete del ", "rm"},
    {" show info ", "inspect"},
    {" server api ", "serve"},
    {" complete completion ", "generate"},
    {" perplexity ppl ", "score"},
    {" embedding embeddings ", "embed"},
    {" rerank ", "embed --query TEXT"},
    {" benchmark ", "bench"},
    {" gpus ", "devices"},
    {" version ", "--version"},
});

/// The fewest insertions, deletions and replacements that turn one into the other.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = std::exchange(row[j + 1], std::min({replaced, row[j] + 1, row[j + 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string suggestion_for(std::string_view typed, const std::vector<std::string>& names) {
  const std::string word = ascii::lower(typed);
  for (const auto& [words, command] : kSynonyms) {
    if (words.find(concat(' ', word, ' ')) != std::string_view::npos)
      return concat("use `weft ", command, '`');
  }
  const auto distance = [&](const std::string& name) { return edit_distance(word, name); };
  const std::string& nearest = *std::ranges::min_element(names, {}, distance);
  if (distance(nearest) > std::min<std::size_t>(2, nearest.size() / 2))
    return "`weft --help` lists them";
  return concat("did you mean `weft ", nearest, "`?");
}

}  // namespace weft::cli
