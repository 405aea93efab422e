// Sequences that span several tiles of queries, blocks of keys and threads' parts.

#include <weft/ops.h>
#include <weft/transforms.h>

#include <vector>

#include "support/devices.h"
#include "support/simd_test.h"

namespace weft::cpu {
namespace {

constexpr std::int64_t kTokens = 275;
constexpr std::int64_t kWidth = 10;

/// In f64, attention is its definition in simpler ops.
class LongAttention : public test::SimdTest {
 protected:
  [[nodiscard]] Tensors operands(DType dtype) const {
    const auto heads = [&](std::int64_t count, std::uint32_t seed) {
      return cast(test::random_tensor({1, kTokens, count, kWidth}, seed, cpu) * 3, dtype);
    };
    return {heads(2, 1), heads(1, 2), heads(1, 3)};
  }

  Device cpu = Device::open("cpu", {.threads = 3});
};

TEST_P(LongAttention, MatchesItsDefinition) {
  const Tensor ids = reshape(arange(kTokens, DType::I32, cpu) / 130, {1, kTokens});
  const Tensor key = full({}, 7, DType::U32, cpu);
  for (const AttentionOptions& options :
       {AttentionOptions{.causal = false}, AttentionOptions{.window = 101},
        AttentionOptions{.sequence_ids = ids, .dropout = 0.25F, .dropout_key = key}}) {
    const auto attend = [&](const Tensors& x) { return attention(x[0], x[1], x[2], options); };
    const auto loss = [&](const Tensors& x) { return sum(sin(attend(x))); };
    EXPECT_TRUE(test::all_close(attend(operands(DType::F32)), attend(operands(DType::F64)), 1e-4));
    const Tensors actual = grad(loss, operands(DType::F32));
    const Tensors expected = grad(loss, operands(DType::F64));
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(test::all_close(actual[i], expected[i], 1e-3)) << i;
  }
}

TEST_P(LongAttention, IsTheSameThroughACache) {
  const Tensors x = operands(DType::F32);
  const Tensors wide = operands(DType::F64);
  const Tensor blocks = tensor(std::vector<std::int32_t>{3, 0, 5, 1, 4, 2}, {1, 6}, cpu);
  for (const std::int64_t window : {0, 150}) {
    const Tensor expected = attention(wide[0], wide[1], wide[2], {.window = window});
    const Variable cache(zeros({6, 48, 2, 1, kWidth}, DType::F32, cpu));
    std::int32_t first = 0;
    for (const std::int32_t count : {3, 271, 1}) {
      const auto part = [&](const Tensor& all) { return slice(all, 1, first, first + count); };
      const CacheLayout layout{tensor(std::vector{first, count}, {1, 2}, cpu), blocks};
      EXPECT_TRUE(test::all_close(
          cached_attention(part(x[0]), part(x[1]), part(x[2]), cache, layout, window),
          part(expected), 1e-4))
          << count << " tokens, window " << window;
      first += count;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, LongAttention, test::simd_targets(), test::simd_target_name);

}  // namespace
}  // namespace weft::cpu
