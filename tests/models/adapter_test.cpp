#include <weft/optim.h>
#include <weft/transforms.h>

#include <limits>
#include <tuple>

#include "base/fail.h"
#include "formats/adapter_folder.h"
#include "formats/hub.h"
#include "formats/safetensors.h"
#include "generate/decoder.h"
#include "models/architecture.h"
#include "models/convert.h"
#include "oracle/answers.h"
#include "oracle/tiny_llama.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

/// One of the adapters of adapters.py, as PEFT saved it.
struct PeftAdapter {
  explicit PeftAdapter(std::string_view name)
      : expected(answers("adapters").at(name)), config(expected.at("config")) {
    for (const Json& shape : expected.at("shapes").members()) {
      weights.push_back(formula(shape.key(), shape.as<Shape>()));
    }
  }

  [[nodiscard]] LanguageModel base(const ModelOptions& options = {}) const {
    const auto name = expected.get<std::string>("base");
    return name == "gpt2" ? tiny_model(device(), options)
                          : tiny_llama(llama_config(name), device(), options);
  }

  [[nodiscard]] LanguageModel on(const LanguageModel& model) const {
    return model.with_adapter(config.dump(), bytes_of(safetensors_of(weights)));
  }

  [[nodiscard]] testing::AssertionResult is_in(const LanguageModel& model,
                                               double tolerance = 1e-4) const {
    return all_close(slice(model.logits(row(tiny_ids, model.device())), 1, 7, 8),
                     expected.get<std::vector<double>>("last_logits"), tolerance);
  }

  void expect_pefts_run(const LanguageModel& model, Precision precision, bool recompute,
                        double tolerance) const {
    const optim::TrainingStep step(
        model.parameters().trainable(),
        [&](const Tensors& batch) {
          return model.loss(batch[0], batch[1], {.recompute = recompute}) / 32;
        },
        {.optimizer = optim::AdamW{.beta2 = 0.99, .weight_decay = 0.1},
         .clip = 1,
         .precision = precision,
         .loss_scale = {.initial = 1024}});
    const auto losses = expected.get<std::vector<double>>("training_losses");
    const auto norms = expected.get<std::vector<double>>("training_norms");
    for (int i = 0; i < std::ssize(losses); ++i) {
      Ids ids;
      Ids targets;
      for (int r = 0; r < 4; ++r) {
        const Ids text = tiny_tokens(9, (4 * (i % 2)) + r);
        ids.insert(ids.end(), text.begin(), text.end() - 1);
        targets.insert(targets.end(), text.begin() + 1, text.end());
      }
      const Tensors batch{tensor(ids, {4, 8}, model.device()),
                          tensor(targets, {4, 8}, model.device())};
      const optim::StepReport report = step({batch}, 0.01).report();
      EXPECT_NEAR(report.loss, losses[i], tolerance) << "step " << i;
      EXPECT_NEAR(report.gradient_norm / norms[i], 1, tolerance) << "step " << i;
    }
  }

  Json expected;
  Json config;
  std::vector<Weight> weights;
};

class Adapters : public testing::TestWithParam<std::string> {
 protected:
  [[nodiscard]] std::string path(std::string_view name) const { return (temp / name).string(); }

  static LanguageModel load(const std::string& source, const ModelOptions& options = {}) {
    return LanguageModel::load(source, device(), options);
  }

  const PeftAdapter peft{GetParam()};
  const TempFolder temp;
};

TEST_P(Adapters, GivePeftsLogitsInEitherLayoutAndThroughTheCache) {
  EXPECT_FALSE(peft.is_in(peft.base(), 1e-2));
  EXPECT_TRUE(peft.is_in(peft.on(peft.base({.for_training = true}))));
  const LanguageModel model = peft.on(peft.base());
  EXPECT_TRUE(peft.is_in(model));
  const inference::Decoder decoder(model, 31, {.chunk = 7});
  EXPECT_TRUE(all_close(model.architecture().logits(decoder.prefill(tiny_ids), 31),
                        peft.expected.get<std::vector<double>>("last_logits")));
}

TEST_P(Adapters, TrainAsPeftsDo) {
  peft.expect_pefts_run(peft.on(peft.base()), Precision::F32, false, 1e-3);
  peft.expect_pefts_run(peft.on(peft.base()), Precision::F32, true, 1e-3);
  peft.expect_pefts_run(peft.on(peft.base({.dtype = DType::F16})), Precision::Mixed, false, 3e-2);
}

// GGUF orders a llama's queries and keys differently, which must not reach the adapter.
TEST_P(Adapters, AreSavedAsPeftSavesThemEvenFromAGguf) {
  peft.base().save(path("base"));
  models::convert(path("base"), path("base.gguf"));
  const LanguageModel model = peft.on(load(path("base.gguf")));
  EXPECT_TRUE(peft.is_in(model));
  model.save(path("lora"));

  const Safetensors saved = Safetensors::open(temp / "lora" / kAdapterWeights);
  EXPECT_EQ(saved.tensors().size(), peft.weights.size());
  for (const Weight& weight : peft.weights) {
    EXPECT_EQ(saved.at(weight.name).shape, weight.shape);
    EXPECT_TRUE(text_of(saved.at(weight.name).bytes) ==
                text_of(std::as_bytes(std::span(weight.values))));
  }
  EXPECT_EQ(resolve_base(temp / "lora"), temp / "base.gguf");
  EXPECT_TRUE(peft.is_in(load(path("lora"))));
  EXPECT_TRUE(peft.is_in(load(path("base"), {.adapter = path("lora")})));
}

TEST_P(Adapters, AreMergedInTheTypeOfTheirBase) {
  peft.base().save(path("base"));
  peft.on(load(path("base"))).save(path("lora"));
  for (const char* name : {"merged", "merged.gguf"}) {
    models::convert(path("lora"), path(name));
    EXPECT_FALSE(load(path(name)).parameters().lora());
    EXPECT_TRUE(peft.is_in(load(path(name)))) << name;
  }
  models::convert(path("base"), path("half-base"), {.weights = {.dtype = DType::F16}});
  models::convert(path("half-base"), path("half"), {.weights = {.adapter = path("lora")}});
  for (const Safetensors half = Safetensors::open(path("half"));
       const StoredTensor& tensor : half.tensors()) {
    EXPECT_EQ(tensor.type, tensor.shape.size() == 2 ? "F16" : "F32");
  }
  EXPECT_TRUE(peft.is_in(load(path("half")), 2e-2));
}

INSTANTIATE_TEST_SUITE_P(, Adapters,
                         testing::Values("gpt2", "llama3", "qwen2", "llama2", "one_layer",
                                         "pattern"),
                         [](const auto& test) { return test.param; });

TEST(Adapter, IsFreshOnEveryMatrixOfTheBlocksAndChangesNothing) {
  for (const char* name : {"gpt2", "llama3"}) {
    const PeftAdapter peft(name);
    const LanguageModel base = peft.base();
    const LanguageModel model = base.with_lora({.rank = 2});
    EXPECT_EQ(model.parameters().trainable_count(), peft.on(base).parameters().trainable_count());
    EXPECT_EQ(base.parameters().trainable_count(), base.config().parameter_count());
    const Tensor ids = row(tiny_ids, device());
    EXPECT_TRUE(all_close(model.logits(ids), base.logits(ids), 1e-6));
  }
}

TEST(Adapter, NamesItsTargetsSoThatPeftFindsJustThose) {
  const auto saved_targets = [](const std::vector<std::string>& targets) {
    const TempFolder folder;
    tiny_model(device()).with_lora({.targets = targets}).save(folder.path().string());
    return Json::parse(read_text(folder / kAdapterConfig), "test").at("target_modules");
  };
  EXPECT_EQ(saved_targets({}), Json::array({"c_attn", "c_fc", "c_proj"}));
  EXPECT_EQ(saved_targets({"h.1.mlp"}),
            Json::array({"transformer.h.1.mlp.c_fc", "transformer.h.1.mlp.c_proj"}));
}

TEST(Adapter, RefusesBadOptions) {
  const LanguageModel base = tiny_model(device());
  const auto refused = [](const LanguageModel& model, const nn::LoraConfig& config,
                          const char* word) {
    return fails([&] { std::ignore = model.with_lora(config); }, ErrorKind::InvalidArgument,
                 {word});
  };
  EXPECT_TRUE(refused(base, {.rank = 0}, "rank"));
  EXPECT_TRUE(refused(base, {.alpha = -1}, "alpha"));
  EXPECT_TRUE(refused(base, {.targets = {"c_attn", "q_proj"}}, "\"q_proj\""));
  EXPECT_TRUE(refused(base, {.targets = {"wpe"}}, "transformer.h.1.mlp.c_proj"));
  EXPECT_TRUE(refused(base.with_lora({}), {}, "already"));
}

TEST(Adapter, RefusesPeftsOtherSettingsByName) {
  const Json settings = Json::parse(
      R"({"use_dora": true, "bias": "all", "lora_bias": true,
          "rank_pattern": {"c_fc": 4}, "alpha_pattern": {"c_fc": 4}, "peft_type": "IA3",
          "init_lora_weights": "pissa", "task_type": "SEQ_CLS", "layer_replication": [[0, 2]],
          "use_next_years_variant": true})",
      "test");
  for (const Json& setting : settings.members()) {
    PeftAdapter peft("gpt2");
    peft.config.set(setting.key(), setting);
    EXPECT_TRUE(fails([&] { std::ignore = peft.on(peft.base()); }, ErrorKind::Unsupported,
                      {setting.key()}));
  }
  PeftAdapter peft("gpt2");
  peft.weights.push_back(formula("base_model.model.score.lora_A.weight", {2, 16}));
  EXPECT_TRUE(
      fails([&] { std::ignore = peft.on(peft.base()); }, ErrorKind::Unsupported, {"score"}));
  peft.weights.pop_back();
  peft.config.set("modules_to_save", Json::array({"lm_head"}));
  EXPECT_TRUE(
      fails([&] { std::ignore = peft.on(peft.base()); }, ErrorKind::InvalidFile, {"lm_head"}));
}

TEST(Adapter, TakesTargetsAsPeftDoesAndNeedsNoDropoutToRun) {
  PeftAdapter peft("gpt2");
  peft.config.set("lora_dropout", 0.5)
      .set("target_modules", Json::array({"c_fc", "*", "h", "c_fc", "c_proj", "attn.c_attn"}));
  const LanguageModel model = peft.on(peft.base());
  EXPECT_TRUE(peft.is_in(model));
  EXPECT_EQ(model.parameters().lora()->targets,
            (std::vector<std::string>{"c_fc", "c_proj", "attn.c_attn"}));
  peft.config.set("lora_alpha", 1e300);
  EXPECT_TRUE(
      fails([&] { std::ignore = peft.on(peft.base()); }, ErrorKind::InvalidFile, {"lora_alpha"}));
}

TEST(Adapter, RefusesABaseThatItDoesNotFit) {
  PeftAdapter peft("gpt2");
  const auto refused = [&](const ModelConfig& config, const char* word) {
    return fails([&] { std::ignore = peft.on(LanguageModel::random(config, 1, device())); },
                 ErrorKind::InvalidFile, {"does not fit", word});
  };
  ModelConfig config = tiny_config();
  config.layers = 3;
  EXPECT_TRUE(refused(config, "h.2.attn.c_attn"));
  config.layers = 1;
  EXPECT_TRUE(refused(config, "h.1.attn.c_attn"));
  config.width = 32;
  EXPECT_TRUE(refused(config, "[2, 32]"));
  EXPECT_TRUE(refused(llama_config("llama2"), "h.0.attn.c_attn"));

  peft.weights[0].values[0] = std::numeric_limits<float>::quiet_NaN();
  EXPECT_TRUE(
      fails([&] { std::ignore = peft.on(peft.base()); }, ErrorKind::InvalidFile, {"not finite"}));
}

TEST(Adapter, SaysWhatToDoWithoutItsBase) {
  const TempFolder temp;
  const std::string folder = (temp / "lora").string();
  const auto load = [&] { std::ignore = LanguageModel::load(folder, device()); };
  const LanguageModel base = tiny_model(device());
  base.with_lora({}).save(folder);
  EXPECT_TRUE(fails(load, ErrorKind::InvalidFile, {"names no base", "`adapter`"}));
  base.with_lora({.base = (temp / "gone").string()}).save(folder);
  EXPECT_TRUE(fails(load, ErrorKind::Io, {"gone", "`adapter`"}));
  base.with_lora({.base = folder}).save(folder);
  EXPECT_TRUE(fails(load, ErrorKind::Unsupported, {"another adapter"}));

  base.save(folder);
  EXPECT_FALSE(LanguageModel::load(folder, device()).parameters().lora());
}

TEST(Adapter, RecordsACachedBaseByItsNameOnTheHub) {
  const TempFolder temp;
  const Path file = temp.write("hub/models--owner--a-model/snapshots/0123/q4/m.gguf", "");
  EXPECT_EQ(lasting_name(file.string()), "owner/a-model:q4/m.gguf");
  EXPECT_EQ(lasting_name(file.parent_path().parent_path().string()), "owner/a-model");
  EXPECT_EQ(lasting_name(std::filesystem::proximate(temp.path()).string()),
            temp.path().generic_string());
}

// As in Q4_K_M, the values have a type of their own. The head is quantised too.
TEST(Adapter, HasTheSameGradientsOverQuantisedWeightsAsOverDecodedOnes) {
  const ModelConfig config{.architecture = "llama",
                           .layers = 1,
                           .heads = 2,
                           .width = 32,
                           .hidden = 32,
                           .context = 16,
                           .vocabulary = 31};
  const auto loss_and_gradients = [&](bool decoded) {
    const auto source = [&](const nn::ParameterSpec& spec) -> nn::Weight {
      const Tensor dense = tensor(formula(spec.name, spec.shape).values, spec.shape, device());
      if (dense.rank() < 2) return dense;
      const bool is_value = spec.name.find("v_proj") != std::string::npos;
      const nn::Weight packed = quantize(dense, is_value ? BlockType::Q8_0 : BlockType::Q4_0);
      return decoded ? packed.dense() : packed;
    };
    const LanguageModel model = LanguageModel(config, source, device()).with_lora({.rank = 4});
    std::uint32_t seed = 0;
    for (const Variable& matrix : model.parameters().trainable()) {
      matrix.assign(random_tensor(matrix.value().shape(), ++seed, device(), -0.2F, 0.2F));
    }
    auto [loss, results] = value_and_grad(
        [&] { return model.loss(row(tiny_ids, device()), row(tiny_targets, device())) / 8; },
        model.parameters().trainable());
    results.push_back(loss);
    evaluate(results);
    return results;
  };
  const Tensors expected = loss_and_gradients(true);
  const Tensors actual = loss_and_gradients(false);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(all_close(actual[i], expected[i])) << i;
  }
}

}  // namespace
}  // namespace weft::test
