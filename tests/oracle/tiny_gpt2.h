#pragma once

// The tiny GPT-2 of tiny_gpt2.py, with the same weights and inputs.

#include <weft/language_model.h>

#include <string>
#include <vector>

#include "base/file.h"

namespace weft::test {

using Ids = std::vector<std::int32_t>;

inline const Ids tiny_ids{1, 7, 30, 4, 4, 19, 2, 11};
inline const Ids tiny_targets{7, 30, 4, 4, 19, 2, 11, 5};

struct Weight {
  std::string name;
  Shape shape;
  std::vector<float> values;
};

/// Values that depend on the name, as the oracle scripts compute them.
[[nodiscard]] Weight formula(const std::string& name, const Shape& shape);

/// 2 layers, 2 heads, width 16, context 16, vocabulary 31.
[[nodiscard]] ModelConfig tiny_config();
/// The tensors that transformers would save for `config`, filled by the formula.
[[nodiscard]] std::vector<Weight> formula_weights(const ModelConfig& config = tiny_config());
/// The bytes of a safetensors file.
[[nodiscard]] std::string safetensors_of(const std::vector<Weight>& weights);
[[nodiscard]] LanguageModel tiny_model(const Device& device, const ModelOptions& options = {},
                                       const ModelConfig& config = tiny_config());

[[nodiscard]] Ids tiny_tokens(int count, int salt);
/// `ids` as i32 [1, T].
[[nodiscard]] Tensor row(const Ids& ids, const Device& device);
/// The numbers under `key` in tiny_gpt2.json.
[[nodiscard]] std::vector<double> tiny_answer(std::string_view key);

}  // namespace weft::test
