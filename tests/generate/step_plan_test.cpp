// What a batch's step costs on a large GPU, planned on the null device, and its kernels' results.

#include <weft/ops.h>
#include <weft/quantized.h>

#include <algorithm>
#include <tuple>

#include "compiler/formula.h"
#include "generate/decoder.h"
#include "gpu/kernels/gemm.h"
#include "ops/matmul.h"
#include "oracle/tiny_llama.h"
#include "support/devices.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

const gpu::Capabilities h100{.threads = 1024,
                             .shared_bytes = 48 << 10,
                             .f16 = true,
                             .subgroup_size = 32,
                             .matrix_shapes = {{16, 16, 16}},
                             .compute_units = 132};

/// The tasks of a step of Llama-3.2-1B in f16 with that many of 32 sequences under way.
std::vector<compiler::Task> step_tasks(int active) {
  SpyDevice spy(
      {.computes = false, .kind = DeviceKind::DiscreteGpu, .fastest_precision = Precision::Mixed});
  const ModelConfig config = ModelConfig::preset("llama-3.2-1b");
  const auto source = [&](const nn::ParameterSpec& spec) {
    return zeros(spec.held_shape(), spec.shape.size() == 2 ? DType::F16 : DType::F32, spy.device());
  };
  inference::Decoder decoder({config, source, spy.device()}, config.vocabulary, {}, 32);
  const Tensor stream = decoder.prefill(Ids{1});
  for (int i = 0; i < active; ++i) std::ignore = decoder.join(i, stream, Ids{1}, {}, {});
  spy.take_tasks();
  std::ignore = decoder.step();
  return spy.take_tasks();
}

TEST(StepPlan, ABatchReadsEachWeightOnceOnMatrixUnitsAndFillsTheGpu) {
  for (const auto& [active, rows] : {std::pair{8, 16}, {32, 32}}) {
    const std::vector<compiler::Task> tasks = step_tasks(active);
    std::int64_t dispatches = std::ssize(tasks);
    std::int64_t weights = 0;
    for (const compiler::Task& task : tasks) {
      if (!task.op || !task.op->as<ops::Matmul>()) continue;
      const gpu::Product product(task);
      const gpu::GemmTiling tiling = gpu::gemm_tilings(product, h100).at(0);
      SCOPED_TRACE(product.describe() + ": " + tiling.describe());
      EXPECT_EQ(product.m, rows);
      EXPECT_EQ(tiling.method, gpu::Method::Tiles);
      EXPECT_EQ(tiling.m, rows);
      EXPECT_GE(product.n / tiling.n * tiling.splits, 1.5 * h100.compute_units);
      weights += product.n * product.k;
      dispatches += tiling.splits > 1 ? 1 : 0;
      if (product.n < 100'000) continue;
      for (const auto& store : task.epilogue->stores) EXPECT_EQ(store.view.dtype, DType::F32);
    }
    // All parameters but the gains of 33 norms.
    EXPECT_EQ(weights, ModelConfig::preset("llama-3.2-1b").parameter_count() - (33 * 2048));
    // To a layer: two norms, four products, three sums of splits, attention and the gate.
    EXPECT_LE(dispatches, (16 * 11) + 6);
  }
}

TEST(StepPlan, OneSequenceOfManyTakesTheSingleRowKernels) {
  const std::vector<compiler::Task> tasks = step_tasks(1);
  EXPECT_LE(tasks.size(), 85U);
  for (const compiler::Task& task : tasks) {
    if (task.op && task.op->as<ops::Matmul>()) {
      EXPECT_EQ(gpu::Product(task).m, 1);
    }
  }
}

/// Those of `wanted` that this build has drivers for.
std::vector<std::string> gpus_among(std::vector<std::string> wanted) {
  const std::vector<std::string> all = gpu_devices();
  std::erase_if(wanted,
                [&](const std::string& name) { return std::ranges::count(all, name) == 0; });
  return wanted;
}

using BatchOnGpu = DeviceTest;

TEST_P(BatchOnGpu, FewRowsByALargeMatrixAreTheCpus) {
  const auto products = [](const Device& where) {
    const PrecisionScope scope(Precision::Mixed);
    const Tensor x = random_tensor({13, 544}, 1, where);
    const Tensor weight = random_tensor({520, 544}, 2, where, -0.05F, 0.05F);
    return Tensors{linear(x, transpose(cast(weight, DType::F16))),
                   project(x, quantize(weight, BlockType::Q4_0))};
  };
  const Tensors actual = products(device());
  const Tensors expected = products(test::device());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(all_close(actual[i], expected[i], 3e-3)) << i;
  }
}

INSTANTIATE_TEST_SUITE_P(, BatchOnGpu, testing::ValuesIn(gpus_among({"baseline", "vulkan"})),
                         device_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(BatchOnGpu);

using BatchOnMatrixUnits = DeviceTest;

TEST_P(BatchOnMatrixUnits, MixedStepsPredictAsSingleOnesDo) {
  const auto model = [](const Device& where) {
    return tiny_llama(llama_config("llama2"), where, {.dtype = DType::F16});
  };
  // The bias dictates the text, so that rounding cannot change it.
  const GenerateOptions options{.max_tokens = 6, .logit_bias = {{5, 100}}, .logprobs = true};
  std::vector<Ids> prompts(5);
  for (int i = 0; i < 5; ++i) prompts[i] = tiny_tokens(2 + i, i);
  const auto logprobs = [&](BatchGenerator batch) {
    std::vector<float> all;
    for (const Generation& result : batch.generate(prompts, options)) {
      for (const Prediction& own : result.predictions) all.push_back(own.actual.logprob);
    }
    return tensor(all, {30}, test::device());
  };
  EXPECT_TRUE(all_close(logprobs({model(device()), 5, {.precision = Precision::Mixed}}),
                        logprobs({model(test::device()), 1}), 2e-2));
}

INSTANTIATE_TEST_SUITE_P(, BatchOnMatrixUnits, testing::ValuesIn(gpus_among({"vulkan"})),
                         device_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(BatchOnMatrixUnits);

}  // namespace
}  // namespace weft::test
