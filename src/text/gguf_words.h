#pragma once

#include <array>
#include <string_view>

#include "text/definition.h"

// GGUF does not store how a byte-level tokenizer splits its text, only a name for that.

namespace weft::text {

struct WordRule {
  std::string_view names;  ///< Values of `tokenizer.ggml.pre`, with spaces between them.
  std::array<std::string_view, 6> patterns;
  bool whole_words = false;
  bool add_begin_of_text = false;  ///< Unless the file says otherwise.

  /// The one to write.
  [[nodiscard]] std::string_view name() const { return names.substr(0, names.find(' ')); }
  void apply(Definition& definition) const;
};

/// Null if there is none.
[[nodiscard]] const WordRule* word_rule_named(std::string_view name);
[[nodiscard]] const WordRule* word_rule_of(const Definition& definition);

}  // namespace weft::text
