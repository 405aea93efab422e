#include "text/cases.h"

#include <sstream>

#include "base/fail.h"
#include "support/files.h"
#include "text/gguf_tokenizer.h"

namespace weft::test {

std::vector<TokenizerCase> llama_cpp_cases(std::string_view vocabulary) {
  constexpr std::string_view kSeparator = "\n__ggml_vocab_test__\n";
  const std::string stem = concat("tokenizer-cases/ggml-vocab-", vocabulary, ".gguf");
  const std::string inputs = read_file(data_path(stem + ".inp"));
  std::istringstream outputs(read_file(data_path(stem + ".out")));
  std::vector<TokenizerCase> cases;
  std::size_t start = 0;
  for (std::string line; std::getline(outputs, line);) {
    auto& [text, ids] = cases.emplace_back();
    text = inputs.substr(start, inputs.find(kSeparator, start) - start);
    start += text.size() + kSeparator.size();
    std::istringstream numbers(line);
    for (std::int32_t id = 0; numbers >> id;) ids.push_back(id);
  }
  EXPECT_GE(cases.size(), 46);
  return cases;
}

void expect_cases(const Tokenizer& tokenizer, const std::vector<TokenizerCase>& cases) {
  for (const auto& [text, ids] : cases) {
    EXPECT_EQ(tokenizer.encode(text), ids) << text;
    EXPECT_EQ(tokenizer.decode(ids), text);
  }
}

Tokenizer through_folder(const Tokenizer& tokenizer) {
  const TempFolder folder;
  tokenizer.save(folder.path().string());
  return Tokenizer::load(folder.path().string());
}

Tokenizer through_gguf(const Tokenizer& tokenizer) {
  GgufMetadata metadata;
  write_gguf_metadata(tokenizer, tokenizer.size() + 3, metadata);
  return tokenizer_from_gguf(metadata).value();  // NOLINT(bugprone-unchecked-optional-access)
}

}  // namespace weft::test
