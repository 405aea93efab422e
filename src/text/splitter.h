#pragma once

#include <functional>
#include <memory>
#include <string_view>

namespace weft::text {

/// GPT-2's rule, with `\s` spelled out, since PCRE2's own also matches U+180E.
inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\p{White_Space}\p{L}\p{N}]+)"
    R"(|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+)";

/// Cuts text into the words within which tokens merge.
class Splitter {
 public:
  using Visitor = std::function<void(std::string_view word)>;

  /// An empty pattern leaves the text whole.
  explicit Splitter(std::string_view pattern);

  /// The words are the matches, what lies between them, and the runs of invalid UTF-8. None is
  /// empty, and together they are the text.
  void split(std::string_view text, const Visitor& visit) const;

 private:
  class Pattern;

  std::shared_ptr<const Pattern> pattern_;
};

}  // namespace weft::text
