#pragma once

// The tiny models of families.py, one or two for each family.

#include <weft/language_model.h>

#include <string>
#include <vector>

#include "formats/json.h"

namespace weft::test {

[[nodiscard]] std::vector<std::string> family_names();

/// A model's folder. With the `suffix` ".gguf" it is what llama.cpp's converter made of that, and
/// with "-lora" an adapter that PEFT saved.
[[nodiscard]] std::string family_path(const std::string& name, std::string_view suffix = "");

/// The "embedder" or the "reranker" of tiny_bert.py.
[[nodiscard]] std::string bert_path(std::string_view name);

/// What transformers gave for the model.
[[nodiscard]] std::vector<double> family_answer(const std::string& name, std::string_view key);

[[nodiscard]] std::vector<std::int32_t> family_text(int count, int seed = 0);

/// ln p of each token of `family_text(count + 1)` after its first, without a cache.
[[nodiscard]] Tensor family_scores(const LanguageModel& model, int count);

/// The lengths of the texts whose scores are stored.
inline constexpr int kShortText = 20;
inline constexpr int kLongText = 150;

}  // namespace weft::test
