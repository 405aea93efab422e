// What the compiler makes of a Llama's decoding step, on a null device.

#include <gtest/gtest.h>
#include <weft/generate.h>

#include <algorithm>

#include "quant/types.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

using Names = std::vector<std::string>;

/// Expects Llama-3.2-1B to decode a token by the tasks `step`, `layer` 16 times, and its head.
void expect_step(const std::function<std::optional<BlockType>(const std::string&)>& type_of,
                 Names step, const Names& layer, const std::string& head) {
  SpyDevice spy({.computes = false});
  const auto source = [&](const nn::ParameterSpec& spec) -> nn::Weight {
    if (spec.shape.size() < 2) return zeros(spec.shape, DType::F32, spy.device());
    const std::optional<BlockType> type = type_of(spec.name);
    if (!type) return zeros(spec.shape, DType::F16, spy.device());
    const Shape words{spec.shape[0], quant::row_words(*type, spec.shape[1])};
    return QuantizedMatrix(zeros(words, DType::U32, spy.device()), *type, spec.shape[1]);
  };
  Generator generator(LanguageModel(ModelConfig::preset("llama-3.2-1b"), source, spy.device()));
  generator.start(std::vector<std::int32_t>(100, 1), {.max_tokens = 5});
  generator.next();
  spy.take_names();
  generator.next();

  for (int i = 0; i < 16; ++i) step.insert(step.end(), layer.begin(), layer.end());
  step.insert(std::ranges::find(step, "cached_attention"), "map");  // The rotation, for all layers.
  step.insert(step.end(), {head, "sample", "map"});
  EXPECT_EQ(spy.take_names(), step);
}

TEST(Llama, DecodesWithFiveTasksToALayer) {
  expect_step([](const std::string&) { return std::nullopt; }, {"take_rows"},
              {"norm+matmul", "cached_attention", "matmul", "norm+matmul", "map+matmul"},
              "norm+matmul");
}

TEST(Llama, DecodesWithOneMoreTaskWhereTheValuesHaveTheirOwnType) {
  const auto type_of = [](const std::string& name) {
    return name.ends_with("v_proj.weight") ? BlockType::Q6_K : BlockType::Q4_K;
  };
  expect_step(type_of, {"take_rows", "unpack"},
              {"norm+packed_matmul", "norm+packed_matmul", "cached_attention", "packed_matmul",
               "norm+packed_matmul", "map+packed_matmul"},
              "norm+packed_matmul");
}

}  // namespace
}  // namespace weft::test
