#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/unicode.h"

namespace weft::text {

// The patterns of most models. Each takes linear time on any text.
inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kLlama3Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kQwen2Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kQwen35Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kGpt4oPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kTekkenPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
/// Every character of any text is in a match of each of these.
inline constexpr std::array kCoveringPatterns{kGpt2Pattern,   kLlama3Pattern, kQwen2Pattern,
                                              kQwen35Pattern, kGpt4oPattern,  kTekkenPattern};
inline constexpr std::string_view kMarkedWordPattern = "\u2581[^\u2581]*";
inline constexpr std::string_view kDigitPattern = R"(\p{N})";
inline constexpr std::string_view kNumberPattern = R"(\p{N}+)";

/// Cuts text into the words within which tokens merge.
class Splitter {
 public:
  using Visitor = unicode::Pattern::Visitor;

  /// The patterns are as tokenizer.json has them. Each splits the words of the one before, and
  /// with none the text stays whole.
  explicit Splitter(std::span<const std::string> patterns);

  /// The words are the matches, what lies between them, and the runs of invalid UTF-8. None is
  /// empty, and together they are the text.
  void split(std::string_view text, unicode::Effort& effort, const Visitor& visit) const;

 private:
  void split_from(std::size_t level, std::string_view valid, unicode::Effort& effort,
                  const Visitor& visit) const;

  std::vector<std::shared_ptr<const unicode::Pattern>> patterns_;
};

}  // namespace weft::text
