#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "text/added_tokens.h"
#include "text/bpe.h"
#include "text/definition.h"
#include "text/splitter.h"
#include "text/trust.h"
#include "text/word_piece.h"

namespace weft::text {

/// Where a stretch of text begins, which decides whether a space goes before it.
enum class Start : std::uint8_t { OfText, AfterToken, WithinText };

/// A definition's pipeline from text to ids. Threads may share one.
class Encoder {
 public:
  /// `definition` must outlive this.
  explicit Encoder(const Definition& definition);

  [[nodiscard]] std::vector<std::int32_t> encode(std::string_view text, const Trust& trust,
                                                 Start start = Start::OfText) const;

 private:
  struct Output {
    WordCache& cache;
    std::vector<std::int32_t> ids;
    unicode::Effort effort{};
  };

  void add_stretch(std::string_view stretch, Trust trust, Start start, Output& output) const;
  void add_normalized(std::string_view text, Start start, Output& output) const;

  const Definition& definition_;
  AddedTokens raw_tokens_{definition_, false};
  AddedTokens normalized_tokens_{definition_, true};
  Splitter splitter_{definition_.split_patterns};
  std::optional<Bpe> bpe_;  ///< It has either this or the next.
  std::optional<WordPiece> word_piece_;

  mutable std::mutex cache_mutex_;
  mutable WordCache cache_;
};

}  // namespace weft::text
