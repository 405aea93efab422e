#pragma once

#include <span>
#include <string>
#include <string_view>

#include "text/definition.h"
#include "text/trust.h"

namespace weft::text {

/// Applies the steps in order, and moves `trust` along with the text. Empty text stays empty, and
/// invalid UTF-8 stays as it is. Throws if the text grows beyond `kMostGrowth`.
[[nodiscard]] std::string normalize(std::span<const Normalizer> steps, std::string_view text,
                                    Trust* trust = nullptr);

/// SentencePiece's way to spell spaces.
[[nodiscard]] inline Normalizer mark_spaces() {
  return {Normalizer::Kind::Replace, " ", std::string(kSpaceMark)};
}

/// `from` must not be empty.
[[nodiscard]] std::string replace_all(std::string_view text, std::string_view from,
                                      std::string_view to);

}  // namespace weft::text
