#include "text/merges.h"

#include <algorithm>
#include <tuple>

#include "base/fail.h"
#include "formats/diagnose.h"
#include "text/byte_spelling.h"
#include "text/limits.h"

namespace weft::text {

MergeReader::MergeReader(Definition& definition, std::string_view source)
    : definition_(definition), source_(source) {
  const auto& spellings = definition.spellings;
  ids_.reserve(spellings.size());
  for (std::int32_t id = 0; id < std::ssize(spellings); ++id) {
    if (!spellings[id].empty()) ids_.emplace(spellings[id], id);
  }
}

void MergeReader::add(std::string_view pair) {
  const std::size_t space = pair.find(' ');
  if (space == std::string_view::npos) refuse("is not two tokens");
  add(pair.substr(0, space), pair.substr(space + 1));
}

void MergeReader::add(std::string_view left, std::string_view right) {
  definition_.merges.push_back({id_of(left), id_of(right), id_of(concat(left, right))});
}

void MergeReader::add_from_scores() {
  const auto& spellings = definition_.spellings;
  for (std::int32_t id = 0; id < std::ssize(spellings); ++id) {
    const std::string_view spelling = spellings[id];
    if (definition_.added_token(id) || named_byte(spelling)) continue;
    require_at_most(kLongestScoredToken, spelling.size(), source_,
                    "bytes in a SentencePiece token");
    for (std::size_t cut = 1; cut < spelling.size(); ++cut) {
      const auto left = ids_.find(spelling.substr(0, cut));
      const auto right = left == ids_.end() ? left : ids_.find(spelling.substr(cut));
      if (right != ids_.end()) definition_.merges.push_back({left->second, right->second, id});
    }
  }
  // Of equal scores the leftmost pair wins, so a run of spaces grows from its start. tokenizer.json
  // has no ties, and gets the same effect from putting the longest left part first.
  const auto priority = [&](const Merge& merge) {
    return std::tuple(definition_.scores[merge.merged], spellings[merge.left].size(),
                      spellings[merge.right].size());
  };
  std::stable_sort(definition_.merges.begin(), definition_.merges.end(),
                   [&](const Merge& a, const Merge& b) { return priority(a) > priority(b); });
}

std::int32_t MergeReader::id_of(std::string_view spelling) const {
  const auto found = ids_.find(spelling);
  if (found == ids_.end()) refuse("needs a token that the vocabulary lacks");
  return found->second;
}

void MergeReader::refuse(std::string_view fault) const {
  fail(ErrorKind::InvalidFile, "Merge ", definition_.merges.size() + 1, " of ", source_, " ", fault,
       "; get a fresh copy of the tokenizer's files.");
}

std::vector<float> scores_of(const Definition& definition) {
  if (!definition.scores.empty()) return definition.scores;
  const auto& merges = definition.merges;
  std::vector<float> scores(definition.spellings.size(), -static_cast<float>(merges.size()));
  for (std::size_t rank = merges.size(); rank-- > 0;) {
    scores[merges[rank].merged] = -static_cast<float>(rank);
  }
  return scores;
}

}  // namespace weft::text
