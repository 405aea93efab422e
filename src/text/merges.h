#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/definition.h"
#include "text/hash.h"

namespace weft::text {

/// Adds merges to a definition whose spellings are complete and distinct.
class MergeReader {
 public:
  /// `source` names the file in errors.
  MergeReader(Definition& definition, std::string_view source);

  /// From "left right".
  void add(std::string_view pair);
  void add(std::string_view left, std::string_view right);

  /// SentencePiece joins the neighbours whose union has the best score. So every way to cut a token
  /// into two others is a merge, and the definition's scores order them.
  void add_from_scores();

 private:
  [[nodiscard]] std::int32_t id_of(std::string_view spelling) const;
  [[noreturn]] void refuse(std::string_view fault) const;

  Definition& definition_;
  std::string_view source_;
  std::unordered_map<std::string_view, std::int32_t, KeyedHash> ids_;
};

/// The definition's scores, or else scores that order the tokens as its merges do.
[[nodiscard]] std::vector<float> scores_of(const Definition& definition);

}  // namespace weft::text
