#pragma once

#include <weft/tokenizer.h>

#include <string>
#include <string_view>
#include <vector>

namespace weft::test {

using Ids = std::vector<std::int32_t>;

struct TokenizerCase {
  std::string text;
  Ids ids;
};

/// llama.cpp's cases for a vocabulary such as "gpt-2".
[[nodiscard]] std::vector<TokenizerCase> llama_cpp_cases(std::string_view vocabulary);

/// Checks that each text gives its ids, and that the ids give it back.
void expect_cases(const Tokenizer& tokenizer, const std::vector<TokenizerCase>& cases);

/// The tokenizer after saving and loading it.
[[nodiscard]] Tokenizer through_folder(const Tokenizer& tokenizer);

/// The tokenizer after a conversion to GGUF's metadata, with some unused ids, and back.
[[nodiscard]] Tokenizer through_gguf(const Tokenizer& tokenizer);

}  // namespace weft::test
