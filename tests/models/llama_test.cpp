#include <weft/generate.h>
#include <weft/optim.h>

#include <algorithm>

#include "generate/decoder.h"
#include "models/architecture.h"
#include "oracle/answers.h"
#include "oracle/tiny_llama.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

/// Whether the logits after the whole text, through the KV cache, are transformers'. Its last token
/// goes through alone, as a decoded one does.
testing::AssertionResult decodes_right(const LanguageModel& model, std::string_view name,
                                       double tolerance = 1e-4) {
  const inference::Decoder decoder(model, 31, {.chunk = 23});
  const std::vector<double> all = llama_logits(name);
  return all_close(model.architecture().logits(decoder.prefill(llama_text()), 31),
                   {all.end() - 31, all.end()}, tolerance);
}

using LlamaFamily = testing::TestWithParam<std::string>;

TEST_P(LlamaFamily, HasTransformersLogitsInEitherLayout) {
  const ModelConfig config = llama_config(GetParam());
  EXPECT_EQ(config.parameter_count(), answers("tiny_llama").at(GetParam()).get<int>("parameters"));
  for (const bool for_training : {false, true}) {
    const LanguageModel model = tiny_llama(config, device(), {.for_training = for_training});
    EXPECT_TRUE(all_close(stored_places(model), llama_logits(GetParam())));
    EXPECT_TRUE(decodes_right(model, GetParam()));
  }
}

TEST_P(LlamaFamily, IsSavedAndLoadedAsItWas) {
  ModelConfig config = llama_config(GetParam());
  config.sampling = {.temperature = 0.6F, .top_k = 20, .top_p = 0.9F, .repeat_penalty = 1.1F};
  config.eos_ids = {3, 5};
  const TempFolder folder;
  tiny_llama(config, device()).save((folder / "model").string());
  const LanguageModel loaded = LanguageModel::load((folder / "model").string(), device());
  EXPECT_TRUE(loaded.config() == config);
  EXPECT_TRUE(all_close(stored_places(loaded), llama_logits(GetParam())));
}

INSTANTIATE_TEST_SUITE_P(, LlamaFamily,
                         testing::Values("llama2", "linear", "llama3", "divisors", "mistral",
                                         "qwen2", "qwen3", "layer_types", "qwen_layer_types",
                                         "original_context"),
                         [](const auto& test) { return test.param; });

using TinyLlama = DeviceTest;

// This one has grouped heads, a window, QK norm and biases.
TEST_P(TinyLlama, DecodesAsTransformersDoes) {
  EXPECT_TRUE(decodes_right(tiny_llama(llama_config("qwen3"), device()), "qwen3"));
}

std::vector<std::string> main_devices() {
  std::vector<std::string> names = full_size_devices();
  std::erase(names, "baseline");
  return names;
}

INSTANTIATE_TEST_SUITE_P(, TinyLlama, testing::ValuesIn(main_devices()), device_name);

void expect_pytorchs_run(const ModelOptions& options, Precision precision, bool recompute,
                         double tolerance) {
  const LanguageModel model = tiny_llama(llama_config("qwen3"), device(), options);
  const optim::TrainingStep step(model.parameters().variables(),
                                 [&](const Tensors& batch) {
                                   return model.loss(batch[0], batch[1], {.recompute = recompute}) /
                                          32;
                                 },
                                 {.optimizer = optim::AdamW{.beta2 = 0.99, .weight_decay = 0.1},
                                  .clip = 1,
                                  .precision = precision,
                                  .loss_scale = {.initial = 1024}});
  const auto losses = answers("tiny_llama").get<std::vector<double>>("training_losses");
  const auto norms = answers("tiny_llama").get<std::vector<double>>("training_norms");
  for (int i = 0; i < std::ssize(losses); ++i) {
    Tensors rows;
    for (int r = 0; r < 4; ++r) rows.push_back(row(tiny_tokens(9, 4 * (i % 2) + r), device()));
    const Tensor batch = concatenate(rows, 0);
    const optim::StepReport report =
        step({{slice(batch, 1, 0, 8), slice(batch, 1, 1, 9)}}, 0.01).report();
    EXPECT_NEAR(report.loss, losses[i], tolerance) << "step " << i;
    EXPECT_NEAR(report.gradient_norm, norms[i], tolerance) << "step " << i;
  }
}

TEST(Llama, TrainsAsPyTorchDoes) {
  expect_pytorchs_run({.for_training = true}, Precision::F32, false, 1e-3);
  expect_pytorchs_run({.for_training = false}, Precision::F32, true, 1e-3);
  expect_pytorchs_run({.for_training = true}, Precision::Mixed, false, 2e-2);
}

TEST(Llama, StaysCloseWithF16WeightsAndCache) {
  const LanguageModel model = tiny_llama(llama_config("qwen3"), device(), {.dtype = DType::F16});
  EXPECT_EQ(model.dtype(), DType::F16);
  EXPECT_TRUE(decodes_right(model, "qwen3", 1e-2));
}

TEST(Llama, TakesItsRopeScalingUnderEitherNameOrAsDivisors) {
  Json json = answers("tiny_llama").at("llama3").at("config");
  const ModelConfig scaled = ModelConfig::from_json(json.dump());
  json.set("rope_parameters",
           Json(json.at("rope_scaling")).set("rope_theta", json.at("rope_theta")));
  EXPECT_TRUE(ModelConfig::from_json(json.set("rope_scaling", {}).set("rope_theta", {}).dump()) ==
              scaled);

  ModelConfig divided = scaled;
  divided.rope = {.theta = scaled.rope.theta};
  const std::vector<double> plain = divided.rope.frequencies(16);
  for (std::size_t i = 0; i < plain.size(); ++i) {
    divided.rope.divisors.push_back(static_cast<float>(plain[i] / scaled.rope.frequencies(16)[i]));
  }
  EXPECT_TRUE(all_close(stored_places(tiny_llama(divided, device())), llama_logits("llama3")));
}

TEST(Llama, RefusesSettingsByName) {
  const auto is_refused = [](std::string_view model, const char* text, ErrorKind kind,
                             const char* word) {
    Json config = answers("tiny_llama").at(model).at("config");
    const Json changes = Json::parse(text, "test");
    for (const Json& change : changes.members()) config.set(change.key(), change);
    return fails([&] { std::ignore = ModelConfig::from_json(config.dump()); }, kind, {word});
  };
  constexpr ErrorKind kUnsupported = ErrorKind::Unsupported;
  EXPECT_TRUE(
      is_refused("llama2", R"({"rope_scaling": {"type": "dynamic"}})", kUnsupported, "dynamic"));
  EXPECT_TRUE(is_refused("llama2", R"({"rope_parameters": {"rope_type": "longrope"}})",
                         kUnsupported, "longrope"));
  EXPECT_TRUE(is_refused("llama2", R"({"hidden_act": "gelu"})", kUnsupported, "hidden_act"));
  EXPECT_TRUE(is_refused("llama2", R"({"mlp_bias": true})", kUnsupported, "mlp_bias"));
  EXPECT_TRUE(is_refused("llama2", R"({"partial_rotary_factor": 0.5})", kUnsupported, "partial"));
  EXPECT_TRUE(is_refused("qwen3", R"({"layer_types": ["linear_attention", "full_attention"]})",
                         kUnsupported, "layer_types"));
  constexpr ErrorKind kInvalid = ErrorKind::InvalidFile;
  EXPECT_TRUE(is_refused("llama2", R"({"num_key_value_heads": 3})", kInvalid, "3 heads"));
  EXPECT_TRUE(is_refused("llama2", R"({"num_attention_heads": 0})", kInvalid, "heads"));
  EXPECT_TRUE(is_refused("llama2", R"({"head_dim": 7})", kInvalid, "head size"));
  EXPECT_TRUE(is_refused("linear", R"({"rope_scaling": {"type": "linear", "factor": 0}})", kInvalid,
                         "factor"));
}

TEST(Llama, NeedsAHeadUnlessItIsTied) {
  const auto load = [](const ModelConfig& config, const std::vector<Weight>& weights) {
    const std::string file = safetensors_of(weights);
    return LanguageModel::from_memory(config, bytes_of(file), device());
  };
  ModelConfig config = llama_config("llama3");
  std::vector<Weight> weights = llama_weights(config);
  weights.push_back(formula("model.layers.0.self_attn.rotary_emb.inv_freq", {8}));
  config.tied_head = false;
  EXPECT_TRUE(fails([&] { load(config, weights); }, ErrorKind::InvalidFile, {"lm_head.weight"}));

  config.tied_head = true;
  weights.push_back({"lm_head.weight", weights[0].shape, weights[0].values});
  EXPECT_TRUE(all_close(stored_places(load(config, weights)), llama_logits("llama3")));
  weights.erase(weights.begin());
  EXPECT_TRUE(all_close(stored_places(load(config, weights)), llama_logits("llama3")));
}

TEST(Llama, PresetsHaveThePublishedSizes) {
  EXPECT_EQ(ModelConfig::preset("smollm2-135m").parameter_count(), 134'515'008);
  EXPECT_EQ(ModelConfig::preset("llama-3.2-1b").parameter_count(), 1'235'814'400);
  EXPECT_EQ(ModelConfig::preset("llama-3.1-8b").parameter_count(), 8'030'261'248);
}

// The values have a type of their own, as in Q4_K_M, so they cannot join the queries and the keys.
TEST(QuantizedModel, ComputesWhatItsDecodedWeightsDo) {
  for (const char* architecture : {"gpt2", "qwen2"}) {
    const ModelConfig config{.architecture = architecture,
                             .layers = 2,
                             .heads = 2,
                             .width = 32,
                             .context = 16,
                             .vocabulary = 31};
    const auto model = [&](bool decoded, const Device& on) {
      const auto source = [&](const nn::ParameterSpec& spec) -> nn::Weight {
        const Tensor dense = tensor(formula(spec.name, spec.shape).values, spec.held_shape(), on);
        if (dense.rank() < 2) return dense;
        const bool is_value = spec.name.find("v_proj") != std::string::npos;
        const nn::Weight packed = quantize(dense, is_value ? BlockType::Q8_0 : BlockType::Q4_0);
        return decoded ? packed.dense() : packed;
      };
      return LanguageModel(config, source, on);
    };
    const LanguageModel quantized = model(false, device());
    EXPECT_EQ(quantized.dtype(), DType::BF16);
    const Tensor expected = model(true, device()).logits(row(tiny_ids, device()));
    // The CPU's kernel rounds activations to 16 bits, which tests/quant bounds. Its composite does
    // not, and so shows whether the model itself is exact.
    const Device& exact = device("composites");
    EXPECT_TRUE(all_close(model(false, exact).logits(row(tiny_ids, exact)), expected))
        << architecture;

    // The cache is f16.
    const inference::Decoder decoder(quantized, 31, {.chunk = 7});
    EXPECT_TRUE(all_close(quantized.architecture().logits(decoder.prefill(tiny_ids), 31),
                          reshape(slice(expected, 1, 7, 8), {1, 31}), 2e-2))
        << architecture;
  }
}

}  // namespace
}  // namespace weft::test
