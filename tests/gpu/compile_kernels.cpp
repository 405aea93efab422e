// compile_kernels [WORK...]
//
// Compiles every variant that the tuner could choose for decoding, prefill and training, on the
// first GPU of `vulkan`, and prints what each takes. It fails if one spills. Nothing is allocated
// or run, so the GPU may be a stub in front of a real compiler; see tools/gpus.

#include <weft/convolution.h>
#include <weft/generate.h>
#include <weft/ops.h>
#include <weft/transforms.h>

#include <algorithm>
#include <iostream>
#include <mutex>

#include "api/open.h"
#include "base/fail.h"
#include "generate/decoder.h"
#include "gpu/backend.h"
#include "gpu/drivers/drivers.h"
#include "models/quantization.h"
#include "quant/types.h"
#include "train/stepper.h"
#include "train/trained_model.h"

namespace weft::test {
namespace {

struct Tally {
  int kernels = 0;
  int spilling = 0;
};

/// A driver that compiles with another, reports on each shader, and does nothing else.
class CompilingDriver final : public gpu::Driver {
 public:
  CompilingDriver(std::unique_ptr<gpu::Driver> real, Tally& tally)
      : real_(std::move(real)), tally_(tally) {}

  [[nodiscard]] const DeviceInfo& info() const override { return real_->info(); }
  [[nodiscard]] const gpu::Capabilities& capabilities() const override {
    return real_->capabilities();
  }
  [[nodiscard]] DeviceStats stats() const override { return {}; }

  std::unique_ptr<gpu::Pipeline> compile(const gpu::Shader& shader) override {
    auto counts = real_->compile(shader)->statistics();
    // The first name of each pair is AMD's, and the second Intel's.
    require(counts.contains("Spilled VGPRs") || counts.contains("Spill Count"),
            "This compiler does not tell of spills.");
    const std::uint64_t spills = counts["Spilled VGPRs"] + counts["Spill Count"];
    const std::uint64_t registers = counts["VGPRs"] + counts["Max live registers"];
    const std::scoped_lock lock(mutex_);
    ++tally_.kernels;
    tally_.spilling += spills > 0 ? 1 : 0;
    std::cout << (spills > 0 ? "SPILLS " : "fits ") << spills << '\t' << registers << " registers\t"
              << shader.name << '\t' << shader.variant << '\n';
    return std::make_unique<gpu::Pipeline>();
  }

  std::unique_ptr<gpu::Buffer> allocate(std::uint64_t /*bytes*/) override {
    return std::make_unique<gpu::Buffer>();
  }
  std::unique_ptr<gpu::Buffer> allocate_on_host(std::uint64_t bytes) override {
    return allocate(bytes);
  }
  std::unique_ptr<gpu::Recording> record(std::span<const gpu::Dispatch> /*dispatches*/) override {
    return std::make_unique<gpu::Recording>();
  }
  void write(const gpu::Buffer& /*buffer*/, std::uint64_t /*offset*/,
             std::span<const std::byte> /*bytes*/) override {}
  void copy(const gpu::BufferRange& /*from*/, const gpu::Buffer& /*to*/,
            std::uint64_t /*offset*/) override {}
  std::unique_ptr<gpu::Readback> read(const gpu::BufferRange& /*range*/) override {
    return std::make_unique<Zeros>();
  }
  void run(const gpu::Recording& /*recording*/) override {}
  std::vector<double> run_timed(const gpu::Recording& /*recording*/) override { return {}; }
  void submit() override {}
  void wait() override {}

 private:
  struct Zeros final : gpu::Readback {
    void finish(std::span<std::byte> bytes) override { std::ranges::fill(bytes, std::byte{}); }
  };

  std::unique_ptr<gpu::Driver> real_;
  Tally& tally_;
  std::mutex mutex_;
};

Device open_compiling_device(Tally& tally) {
  auto driver = gpu::open_driver("vulkan", {.cache_folder = "", .keeps_statistics = true});
  gpu::BackendOptions options{.capabilities = driver->capabilities(), .only_compiles = true};
  options.capabilities.memory_bytes = 0;
  options.least_tuned_work = 0x1p28;
  return api::make_device(
      gpu::make_backend(std::make_unique<CompilingDriver>(std::move(driver), tally), options));
}

/// One layer of a preset. Without a `dense` type, its matrices are those of Q4_K_M.
LanguageModel one_layer(const std::string& preset, const Device& device,
                        std::optional<DType> dense = {}) {
  ModelConfig config = ModelConfig::preset(preset);
  config.layers = 1;
  const auto source = [&](const nn::ParameterSpec& spec) -> nn::Weight {
    if (models::is_kept_exact(spec, config)) return zeros(spec.held_shape(), DType::F32, device);
    if (dense) return zeros(spec.held_shape(), *dense, device);
    const bool is_finer =
        spec.name.ends_with("down_proj.weight") || spec.shape[0] == config.vocabulary;
    const BlockType type = is_finer ? BlockType::Q6_K : BlockType::Q4_K;
    const Shape words{element_count(spec.shape) / spec.shape.back(),
                      quant::row_words(type, spec.shape.back())};
    return QuantizedMatrix(zeros(words, DType::U32, device), type, spec.shape.back());
  };
  return {config, source, device};
}

void generate(const LanguageModel& model, std::int64_t prompt, std::optional<KvType> kv_type = {}) {
  Generator(model, {.kv_type = kv_type})
      .generate(std::vector<std::int32_t>(prompt, 1),
                {.max_tokens = 2, .eos_ids = std::vector<std::int32_t>{}});
}

void check_guesses(const LanguageModel& model) {
  const inference::Decoder decoder(model, model.config().vocabulary, {});
  std::ignore = decoder.feed_guesses(std::vector{1, 2, 3, 4, 5}, 5, 0, 0);
}

void train_step(const LanguageModel& model, Precision precision, std::int64_t batch) {
  constexpr std::int64_t kContext = 1024;
  const train::Stepper stepper(model,
                               {.batch = batch, .context = kContext, .precision = precision});
  std::ignore =
      stepper.start(data::Batch::random(batch, kContext, model.config().vocabulary), 1, 0);
}

/// The first convolution of a ResNet and two later ones, with their gradients.
void convolve(const Device& device) {
  const PrecisionScope scope(device.fastest_precision());
  const auto loss = [](const Tensors& x) {
    Tensor image = x[0];
    for (const int i : {1, 2, 3})
      image = relu(conv2d(image, x[i], {.stride = i == 2 ? 1 : 2, .padding = 1}));
    return sum(image);
  };
  Tensors inputs;
  for (const Shape& shape :
       {Shape{16, 3, 128, 128}, {64, 3, 7, 7}, {64, 64, 3, 3}, {256, 64, 3, 3}})
    inputs.push_back(zeros(shape, device));
  evaluate(inputs);
  evaluate(grad(loss, inputs));
}

int compile_all(const std::vector<std::string>& chosen) {
  Tally tally;
  const Device device = open_compiling_device(tally);
  std::cout << device.info().name << '\n';
  const auto lora = [&](const char* preset) {
    train_step(one_layer(preset, device).with_lora({.rank = 16}, 0), Precision::MixedBf16, 1);
  };
  const std::vector<std::pair<std::string, std::function<void()>>> works{
      {"1b-q4", [&] { generate(one_layer("llama-3.2-1b", device), 512); }},
      {"8b-q4", [&] { generate(one_layer("llama-3.1-8b", device), 512, KvType::Q8_0); }},
      {"guesses", [&] { check_guesses(one_layer("llama-3.1-8b", device)); }},
      {"1b-bf16", [&] { generate(one_layer("llama-3.2-1b", device, DType::BF16), 512); }},
      {"experts", [&] { generate(one_layer("qwen3.5-35b-a3b", device), 512); }},
      {"lora-experts", [&] { lora("qwen3.5-35b-a3b"); }},
      {"lora-1b", [&] { lora("llama-3.2-1b"); }},
      {"lora-8b", [&] { lora("llama-3.1-8b"); }},
      {"convolution", [&] { convolve(device); }},
      {"gpt2",
       [&] { train_step(one_layer("gpt2", device, DType::F32), device.fastest_precision(), 4); }},
  };
  for (const auto& [name, work] : works) {
    if (chosen.empty() || std::ranges::count(chosen, name) > 0) work();
  }
  std::cout << tally.spilling << " of " << tally.kernels << " kernels spill\n";
  return tally.kernels > 0 && tally.spilling == 0 ? 0 : 1;
}

}  // namespace
}  // namespace weft::test

int main(int count, char** arguments) {
  try {
    return weft::test::compile_all({arguments + 1, arguments + count});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
