#include "formats/gguf.h"

#include <weft/generate.h>
#include <weft/tokenizer.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "formats/safetensors.h"
#include "models/convert.h"
#include "models/gguf_config.h"
#include "models/quantization.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

using Scaling = RopeConfig::Scaling;

ModelConfig tiny(const std::string& architecture, std::int64_t width = 32) {
  ModelConfig config{.architecture = architecture,
                     .layers = 2,
                     .heads = 4,
                     .width = width,
                     .hidden = 2 * width,
                     .context = 64,
                     .vocabulary = 40,
                     .eos_ids = {3, 5}};
  if (architecture != "gpt2") config.kv_heads = 2;
  if (architecture == "qwen3") config.head_size = 16;
  if (architecture == "mistral") config.window = 5;
  config.tied_head = architecture != "mistral";
  return config;
}

/// Large weights, and biases and gains that differ, so that every row out of place shows.
LanguageModel lively(const ModelConfig& config) {
  std::uint32_t seed = 0;
  const auto source = [&](const nn::ParameterSpec& spec) {
    return random_tensor(spec.held_shape(), ++seed, device(), spec.mean - 0.3F, spec.mean + 0.3F);
  };
  return {config, source, device()};
}

Tensor logits(const LanguageModel& model) {
  return model.logits(random_ids({1, 48}, 40, 1, device()));
}

LanguageModel load(const Path& path, const ModelOptions& options = {}) {
  return LanguageModel::load(path.string(), device(), options);
}

class GgufModel : public testing::Test {
 protected:
  /// Saves the model as a folder, and converts that.
  Path convert(const LanguageModel& model, const ModelOptions& weights = {}) const {
    model.save(folder.string());
    models::convert(folder, gguf, {.weights = weights});
    return gguf;
  }

  struct Contents {
    GgufMetadata metadata;
    std::vector<StoredTensor> tensors;

    StoredTensor& at(std::string_view name) {
      return *std::ranges::find(tensors, name, &StoredTensor::name);
    }
  };

  /// A copy of the converted file, as `edit` changes it.
  Path edited(const std::function<void(Contents&)>& edit,
              std::string_view name = "edited.gguf") const {
    const Gguf file = Gguf::open(gguf);
    Contents contents{file.metadata(), file.tensors()};
    edit(contents);
    std::vector<GgufWriter::Entry> entries;
    entries.reserve(contents.tensors.size());
    for (const StoredTensor& t : contents.tensors) entries.push_back({t.name, t.type, t.shape});
    GgufWriter writer(temp / name, contents.metadata, entries);
    for (const StoredTensor& tensor : contents.tensors) writer.write(tensor.bytes);
    writer.commit();
    return temp / name;
  }

  testing::AssertionResult refuses(const std::function<void(Contents&)>& edit, ErrorKind kind,
                                   std::initializer_list<std::string_view> words) const {
    return fails([&] { std::ignore = load(edited(edit)); }, kind, words);
  }

  const TempFolder temp;
  const Path folder = temp / "folder";
  const Path gguf = temp / "model.gguf";
};

TEST_F(GgufModel, HasItsRopeDivisorsWhereTheFileIsNotInMemory) {
  ModelConfig config = tiny("llama");
  config.rope.divisors = {1, 2, 3, 5};
  models::write_random(config, 1, gguf);
  const std::string bytes = read_file(gguf);
  const InputFile unmapped(bytes.size(), [&](std::uint64_t offset, std::span<std::byte> part) {
    std::ranges::copy(bytes_of(bytes).subspan(offset, part.size()), part.begin());
  });
  EXPECT_EQ(models::config_from_gguf(Gguf::from_file(unmapped, "m.gguf")).rope, config.rope);
}

TEST_F(GgufModel, RefusesWrongSamplingAndAttentionThatIsNotCausal) {
  models::write_random(tiny("llama"), 1, gguf);
  EXPECT_TRUE(refuses([](Contents& c) { c.metadata.set_number("general.sampling.temp", NAN); },
                      ErrorKind::InvalidFile, {"temperature"}));
  EXPECT_TRUE(refuses([](Contents& c) { c.metadata.set_flag("llama.attention.causal", false); },
                      ErrorKind::Unsupported, {"attention.causal"}));
}

class EachArchitecture : public GgufModel, public testing::WithParamInterface<std::string> {};

TEST_P(EachArchitecture, GivesEqualLogitsInBothFormatsAndConvertsBackToTheBit) {
  const LanguageModel model = lively(tiny(GetParam()));
  const LanguageModel converted = load(convert(model));
  EXPECT_EQ(converted.config().architecture, GetParam());
  EXPECT_EQ(converted.config().eos_ids, model.config().eos_ids);
  EXPECT_TRUE(all_close(logits(converted), logits(model)));
  EXPECT_TRUE(all_close(logits(load(gguf, {.for_training = true})), logits(model)));

  models::convert(gguf, temp / "back");
  EXPECT_TRUE(read_file(temp / "back/model.safetensors") ==
              read_file(folder / "model.safetensors"));
  EXPECT_TRUE(all_close(logits(load(temp / "back")), logits(model)));
}

TEST_P(EachArchitecture, QuantisesAlikeOnLoadAndIntoAFile) {
  const LanguageModel model = lively(tiny(GetParam(), 256));
  const ModelOptions options{.quantization = Quantization::Q4_K_M};
  const LanguageModel packed = load(convert(model, options));
  for (const nn::Parameter& parameter : packed.parameters().list()) {
    const bool is_matrix = parameter.spec.shape.size() == 2;
    EXPECT_EQ(parameter.block_type.has_value(),
              is_matrix && parameter.spec.name != "transformer.wpe.weight")
        << parameter.spec.name;
  }
  EXPECT_TRUE(all_close(logits(packed), logits(load(folder, options)), 0));

  models::convert(gguf, temp / "decoded", {.weights = {.dtype = DType::F32}});
  EXPECT_TRUE(all_close(logits(load(temp / "decoded")), logits(load(gguf, {.dtype = DType::F32}))));
}

TEST_P(EachArchitecture, QuantisedWeightsStayNearTheirValues) {
  const LanguageModel model = lively(tiny(GetParam()));
  const LanguageModel packed = load(convert(model, {.quantization = Quantization::Q8_0}));
  const std::vector<nn::Parameter>& exact = model.parameters().list();
  for (std::size_t i = 0; i < exact.size(); ++i) {
    const Tensor decoded = packed.parameters().list()[i].value().dense();
    // One step of a block whose largest weight is 0.3.
    EXPECT_TRUE(all_close(decoded, exact[i].value().dense(), 0.3 / 127)) << exact[i].spec.name;
  }
}

INSTANTIATE_TEST_SUITE_P(, EachArchitecture,
                         testing::Values("llama", "mistral", "qwen2", "qwen3", "gpt2"),
                         [](const auto& info) { return info.param; });

TEST_F(GgufModel, InterleavesTheQueryAndKeyRowsOfLlamaAlone) {
  const auto row = [](const StoredTensor& tensor, std::size_t index) {
    return text_of(tensor.bytes).substr(index * 32 * sizeof(float), 32 * sizeof(float));
  };
  for (const std::string architecture : {"llama", "qwen2"}) {
    const Gguf file = Gguf::open(convert(lively(tiny(architecture))));
    const Safetensors original = Safetensors::open(folder);
    for (const char part : {'q', 'k', 'v'}) {
      const StoredTensor& ours = file.at(concat("blk.1.attn_", part, ".weight"));
      const auto& theirs = original.at(concat("model.layers.1.self_attn.", part, "_proj.weight"));
      const std::array<std::size_t, 8> second_head{8, 12, 9, 13, 10, 14, 11, 15};
      for (std::size_t i = 0; i < second_head.size(); ++i) {
        const bool moves = architecture == "llama" && part != 'v';
        EXPECT_TRUE(row(ours, 8 + i) == row(theirs, moves ? second_head[i] : 8 + i)) << ours.name;
      }
    }
  }
}

TEST_F(GgufModel, KeepsEachRopeScaling) {
  ModelConfig config = tiny("llama", 64);
  config.attention_bias = true;
  const Tensor plain = logits(lively(config));
  for (const RopeConfig& rope :
       std::vector<RopeConfig>{{.theta = 500},
                               {.scaling = Scaling::Linear, .factor = 4},
                               {.scaling = Scaling::Llama3, .factor = 8, .original_context = 32},
                               {.scaling = Scaling::Yarn, .factor = 4, .original_context = 16},
                               {.scaling = Scaling::Yarn,
                                .factor = 4,
                                .original_context = 16,
                                .attention_factor = 2}}) {
    config.rope = rope;
    const LanguageModel model = lively(config);
    EXPECT_FALSE(all_close(logits(model), plain));
    EXPECT_TRUE(all_close(logits(load(convert(model))), logits(model)));
    models::convert(gguf, temp / "back");
    const LanguageModel back = load(temp / "back");
    EXPECT_EQ(back.config().rope.scaling, rope.scaling);
    EXPECT_TRUE(all_close(logits(back), logits(model)));
  }
}

TEST_F(GgufModel, DividesFrequenciesByRopeFreqs) {
  ModelConfig config = tiny("llama");
  convert(lively(config));
  const std::vector<float> divisors(4, 2.0F);
  const Path path = edited([&](Contents& file) {
    file.tensors.push_back({"rope_freqs.weight", "F32", {4}, std::as_bytes(std::span(divisors))});
  });
  config.rope = {.scaling = Scaling::Linear, .factor = 2};
  EXPECT_TRUE(all_close(logits(load(path)), logits(lively(config))));
  models::convert(path, temp / "back");
  EXPECT_TRUE(all_close(logits(load(temp / "back")), logits(lively(config))));
}

TEST_F(GgufModel, LoadsFromMemoryAndFromParts) {
  const LanguageModel model = lively(tiny("llama"));
  const LanguageModel copy =
      LanguageModel::from_memory(bytes_of(read_file(convert(model))), device());
  EXPECT_TRUE(all_close(logits(copy), logits(model)));

  Path part;
  for (const int number : {1, 0}) {
    const auto split = [&](Contents& file) {
      if (number > 0) file.metadata = GgufMetadata();
      file.metadata.set_integer("split.no", number);
      file.metadata.set_integer("split.count", 2);
      std::erase_if(file.tensors, [&](const StoredTensor& tensor) {
        return tensor.name.starts_with("blk.1.") == (number == 0);
      });
    };
    part = edited(split, concat("m-0000", number + 1, "-of-00002.gguf"));
  }
  EXPECT_TRUE(all_close(logits(load(part)), logits(model)));
  models::convert(part, temp / "joined.gguf");
  EXPECT_TRUE(read_file(temp / "joined.gguf") == read_file(gguf));
}

TEST_F(GgufModel, RefusesByNameWhatItCannotRun) {
  constexpr ErrorKind kUnsupported = ErrorKind::Unsupported;
  convert(lively(tiny("llama")));
  EXPECT_TRUE(refuses([](Contents& f) { f.metadata.set_text("general.architecture", "mamba"); },
                      kUnsupported, {"mamba"}));
  EXPECT_TRUE(
      refuses([](Contents& f) { f.metadata.set_text("llama.rope.scaling.type", "longrope"); },
              kUnsupported, {"longrope"}));
  EXPECT_TRUE(refuses([](Contents& f) { f.metadata.set_integer("llama.expert_count", 8); },
                      kUnsupported, {"expert_count"}));
  EXPECT_TRUE(refuses([](Contents& f) { f.metadata.set_integer("llama.rope.dimension_count", 4); },
                      kUnsupported, {"dimension_count"}));
  EXPECT_TRUE(refuses([](Contents& f) { f.tensors.push_back({"blk.0.ffn_up.bias", "F32", {0}}); },
                      kUnsupported, {"blk.0.ffn_up.bias"}));
  const auto retype = [](Contents& file) {
    StoredTensor& tensor = file.at("token_embd.weight");
    tensor = {tensor.name, "I8", tensor.shape, tensor.bytes.first(std::size_t{40} * 32)};
  };
  EXPECT_TRUE(refuses(retype, kUnsupported, {"token_embd.weight", "I8"}));
}

TEST_F(GgufModel, NamesWhatIsMissingOrAtOdds) {
  constexpr ErrorKind kInvalid = ErrorKind::InvalidFile;
  convert(lively(tiny("llama")));
  const auto refuses_value = [&](const std::string& key, std::int64_t value,
                                 std::string_view word) {
    return refuses([&](Contents& f) { f.metadata.set_integer(key, value); }, kInvalid, {word});
  };
  EXPECT_TRUE(refuses([](Contents& f) { f.metadata.erase("llama.block_count"); }, kInvalid,
                      {"llama.block_count"}));
  EXPECT_TRUE(refuses_value("llama.block_count", 3, "blk.2."));
  EXPECT_TRUE(refuses_value("llama.block_count", 0xFFFFFFFF, "layers"));
  EXPECT_TRUE(refuses_value("llama.attention.head_count", 0, "heads"));
  EXPECT_TRUE(refuses_value("llama.feed_forward_length", 1 << 20, "ffn_gate"));
  const std::vector<float> short_list(3, 2.0F);
  const auto add_divisors = [&](Contents& file) {
    file.tensors.push_back({"rope_freqs.weight", "F32", {3}, std::as_bytes(std::span(short_list))});
  };
  EXPECT_TRUE(refuses(add_divisors, kInvalid, {"edited.gguf"}));
}

TEST_F(GgufModel, AFailedConversionLeavesTheOldFile) {
  WEFT_NEEDS_POSIX("limit on a file's size");
  const std::string before = read_file(convert(lively(tiny("llama"))));
  const FullDisk full(before.size() / 4);
  EXPECT_TRUE(fails([&] { models::write_random(tiny("qwen3"), 0, gguf); }, ErrorKind::Io));
  EXPECT_TRUE(read_file(gguf) == before);
}

TEST_F(GgufModel, RandomBlocksAreTheSameInAFileAndOnADevice) {
  const ModelConfig config = tiny("qwen3", 256);
  const ModelOptions options{.quantization = Quantization::Q4_K_M};
  models::write_random(config, 7, gguf, {.weights = options});
  EXPECT_EQ(Gguf::open(gguf).metadata().text("tokenizer.ggml.model"), "no_vocab");
  EXPECT_TRUE(all_close(logits(load(gguf)),
                        logits(LanguageModel::random(config, 7, device(), options)), 0));
}

// The types are those that llama-quantize gives models of these shapes.
TEST(Recipe, GivesEachTensorTheTypeThatLlamaCppDoes) {
  ModelConfig config{.architecture = "llama", .layers = 16, .heads = 4, .width = 256};
  const auto type = [&](const std::string& name, std::int64_t width, Quantization quantization) {
    return models::stored_type_of(
        models::quantized_encoding({name + ".weight", {8, width}}, config, quantization));
  };
  std::string favoured;
  for (int layer = 0; layer < 16; ++layer) {
    const std::string block = concat("model.layers.", layer, '.');
    const std::string down = type(block + "mlp.down_proj", 256, Quantization::Q4_K_M);
    EXPECT_EQ(type(block + "self_attn.v_proj", 256, Quantization::Q4_K_M), down);
    EXPECT_EQ(type(block + "self_attn.k_proj", 256, Quantization::Q4_K_M), "Q4_K");
    favoured += down[1];
  }
  EXPECT_EQ(favoured, "6644644644644666");
  EXPECT_EQ(type("model.embed_tokens", 256, Quantization::Q4_0), "Q6_K");
  EXPECT_EQ(type("model.embed_tokens", 576, Quantization::Q4_0), "Q8_0");
  EXPECT_EQ(type("model.layers.0.mlp.up_proj", 576, Quantization::Q4_K_M), "Q5_0");
  EXPECT_EQ(type("model.layers.0.mlp.down_proj", 172, Quantization::Q8_0), "F16");
  config.tied_head = false;
  EXPECT_EQ(type("model.embed_tokens", 256, Quantization::Q4_0), "Q4_0");
  EXPECT_EQ(type("lm_head", 256, Quantization::Q4_0), "Q6_K");
}

Generation continue_story(const Path& path, const GenerateOptions& options) {
  const Tokenizer tokenizer = Tokenizer::load(path.string());
  return Generator(load(path), tokenizer)
      .generate(tokenizer.encode_prompt("Once upon a time"), options);
}

TEST_F(GgufModel, Stories260KGivesItsAuthorsTextInEitherFormat) {
  WEFT_NEEDS_TEST_DATA();
  const std::string expected = read_file(data_path("stories260K.greedy.txt"));
  models::convert(data_path("stories260K.gguf"), folder);
  models::convert(folder, gguf);
  for (const Path& path : {data_path("stories260K.gguf"), folder, gguf}) {
    const Generation story = continue_story(path, {.max_tokens = 252, .temperature = 0});
    EXPECT_EQ("Once upon a time" + story.text + '\n', expected) << path;
  }
}

TEST(Stories260K, StopsAtAStringThatSpansTokens) {
  WEFT_NEEDS_TEST_DATA();
  const Generation story =
      continue_story(data_path("stories260K.gguf"), {.temperature = 0, .stop = {"girl named"}});
  EXPECT_EQ(story.text, ", there was a little ");
  EXPECT_EQ(story.finish_reason, FinishReason::Stop);
}

}  // namespace
}  // namespace weft::test
