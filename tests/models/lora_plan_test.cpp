// What the compiler makes of a step of LoRA, on a null device. The speed and memory targets rest on
// these.

#include <gtest/gtest.h>
#include <weft/language_model.h>
#include <weft/optim.h>

#include <iostream>
#include <optional>

#include "compiler/formula.h"
#include "models/quantization.h"
#include "ops/matmul.h"
#include "ops/packed.h"
#include "quant/types.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

constexpr double kGiB = 1 << 30;

struct Plan {
  std::int64_t tasks = 0;
  std::int64_t unpacks = 0;
  double product_flops = 0;
  double traffic_gibibytes = 0;  ///< If each task moved each of its operands once.
  double peak_gibibytes = 0;     ///< With the weights and the optimiser's state.
  /// What the products of the frozen matrices take, forward and back to their inputs.
  double frozen_flops = 0;

  void add(const compiler::Task& task) {
    ++tasks;
    compiler::for_each_view(task, [&](const compiler::View& view, compiler::Role /*role*/) {
      auto bytes = static_cast<double>(size_of(view.dtype));
      for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
        if (view.strides[axis] != 0) bytes *= static_cast<double>(view.shape[axis]);
      }
      traffic_gibibytes += bytes / kGiB;
    });
    if (!task.op) return;
    if (task.op->as<ops::Unpack>()) ++unpacks;
    if (task.op->as<ops::Matmul>() || task.op->as<ops::PackedMatmul>() ||
        task.op->as<ops::PackedMatmulGradient>()) {
      product_flops +=
          2.0 * static_cast<double>(task.outputs[0].count() * task.inputs[0].shape.back());
    }
  }
};

/// A step at rank 16 in mixed precision, over f16 or quantised weights.
Plan plan(std::string_view preset, std::optional<Quantization> quantization, const Shape& batch,
          bool recompute = false) {
  SpyDevice spy({.computes = false});
  const Device& device = spy.device();
  const ModelConfig config = ModelConfig::preset(preset);
  const auto source = [&](const nn::ParameterSpec& spec) -> nn::Weight {
    const Shape& shape = spec.shape;
    if (models::is_kept_exact(spec, config)) return zeros(shape, DType::F32, device);
    if (!quantization) return zeros(shape, DType::F16, device);
    const auto type = std::get<BlockType>(models::quantized_encoding(spec, config, *quantization));
    const Shape words{element_count(shape) / shape.back(), quant::row_words(type, shape.back())};
    return QuantizedMatrix(zeros(words, DType::U32, device), type, shape.back());
  };
  const LanguageModel model = LanguageModel(config, source, device).with_lora({.rank = 16});
  const optim::TrainingStep step(model.parameters().trainable(),
                                 [&](const Tensors& x) {
                                   return model.loss(x[0], x[1], {.recompute = recompute}) /
                                          x[0].count();
                                 },
                                 {.clip = 1, .precision = Precision::Mixed});
  const Tensors ids(2, zeros(batch, DType::I32, device));

  spy.take_tasks();
  static_cast<void>(step.planned_bytes(ids, 1));
  Plan result{.frozen_flops =
                  4.0 * static_cast<double>(config.parameter_count() * element_count(batch))};
  for (const compiler::Task& task : spy.take_tasks()) result.add(task);
  step({ids}, 1e-3);
  result.peak_gibibytes = static_cast<double>(device.stats().peak_bytes) / kGiB;
  std::cout << result.tasks << " tasks, " << result.product_flops / 1e12 << " TFLOP in products, "
            << result.traffic_gibibytes << " GiB moved, " << result.peak_gibibytes << " GiB held\n";
  return result;
}

// Gradients for the frozen matrices would add half to the products.
TEST(LoraPlan, OfSmolLm2TakesFewTasksAndNoGradientOfItsBase) {
  const Plan step = plan("smollm2-135m", {}, {8, 512});
  EXPECT_LT(step.product_flops, 1.06 * step.frozen_flops);
  EXPECT_LE(step.tasks, 30 * 54) << "a cast for each matrix would make that 63 a layer";
}

TEST(LoraPlan, OfLlama1bNeitherCastsNorDifferentiatesItsBase) {
  const Plan step = plan("llama-3.2-1b", {}, {4, 1024});
  EXPECT_LT(step.product_flops, 1.02 * step.frozen_flops);
  EXPECT_LT(step.traffic_gibibytes, 57);
}

TEST(LoraPlan, OfLlama1bOverQ4KMFitsThreeGibibytes) {
  const Plan step = plan("llama-3.2-1b", Quantization::Q4_K_M, {1, 1024});
  EXPECT_LT(step.peak_gibibytes, 3);
  EXPECT_EQ(step.unpacks, 1) << "only the tokens' embeddings are decoded apart from a product";
}

TEST(LoraPlan, Of35BillionParametersInExpertsFitsACardOf24Gigabytes) {
  EXPECT_LT(plan("qwen3.5-35b-a3b", Quantization::Q4_K_M, {1, 2048}, true).peak_gibibytes, 23);
}

}  // namespace
}  // namespace weft::test
