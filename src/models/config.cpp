#include <weft/language_model.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "models/limits.h"
#include "models/llama_config.h"

namespace weft {
namespace {

struct Preset {
  std::string_view name;
  ModelConfig config;
};

ModelConfig gpt2(std::int64_t layers, std::int64_t heads, std::int64_t width) {
  constexpr std::int32_t kEndOfText = 50256;
  return {.layers = layers,
          .heads = heads,
          .width = width,
          .context = 1024,
          .vocabulary = 50257,
          .bos_id = kEndOfText,
          .eos_ids = {kEndOfText}};
}

ModelConfig llama3(std::int64_t layers, std::int64_t width, std::int64_t hidden, bool tied_head,
                   double stretch) {
  return {.architecture = "llama",
          .layers = layers,
          .heads = 32,
          .width = width,
          .hidden = hidden,
          .context = 131072,
          .vocabulary = 128256,
          .tied_head = tied_head,
          .bos_id = 128000,
          .eos_ids = {128001},
          .kv_heads = 8,
          .rope = {.theta = 500000,
                   .scaling = RopeConfig::Scaling::Llama3,
                   .factor = stretch,
                   .original_context = 8192}};
}

std::vector<Preset> presets() {
  return {
      {"gpt2", gpt2(12, 12, 768)},
      {"gpt2-medium", gpt2(24, 16, 1024)},
      {"gpt2-large", gpt2(36, 20, 1280)},
      {"gpt2-xl", gpt2(48, 25, 1600)},
      {"char", {.layers = 6, .heads = 6, .width = 384, .context = 256, .vocabulary = 65}},
      {"char-small", {.layers = 4, .heads = 4, .width = 128, .context = 64, .vocabulary = 65}},
      // Qwen3 is the Llama that normalises its queries and keys.
      {"modern",
       {.architecture = "qwen3",
        .layers = 6,
        .heads = 6,
        .width = 384,
        .hidden = 1024,
        .context = 256,
        .vocabulary = 65,
        .zero_init_outputs = true}},
      {"smollm2-135m",
       {.architecture = "llama",
        .layers = 30,
        .heads = 9,
        .width = 576,
        .hidden = 1536,
        .context = 8192,
        .vocabulary = 49152,
        .bos_id = 0,
        .eos_ids = {0},
        .kv_heads = 3,
        .rope = {.theta = 100000}}},
      {"llama-3.2-1b", llama3(16, 2048, 8192, true, 32)},
      {"llama-3.1-8b", llama3(32, 4096, 14336, false, 8)},
  };
}

void require_size(std::string_view name, std::int64_t size, std::int64_t limit) {
  require(size >= 1 && size <= limit, "A model's ", name, " must be from 1 to ", limit, ", not ",
          size, '.');
}

void require_above(std::string_view name, double value, double bound) {
  require(std::isfinite(value) && value > bound, "A model's ", name, " must be above ", bound,
          ", not ", value, '.');
}

void require_within(std::string_view name, double value, double low, double high) {
  require(value >= low && value <= high, "A model's ", name, " must be from ", low, " to ", high,
          ", not ", value, '.');
}

void validate_generation(const ModelConfig& config) {
  const SamplingDefaults& sampling = config.sampling;
  require_within("temperature", sampling.temperature, 0, 100);
  require_within("top_p", sampling.top_p, 0, 1);
  require_within("min_p", sampling.min_p, 0, 1);
  require_within("repetition_penalty", sampling.repeat_penalty, 0.01F, 100);
  require(std::ssize(config.eos_ids) <= limits::kEndIds, "A model has at most ", limits::kEndIds,
          " end-of-text ids, not ", config.eos_ids.size(), '.');
}

void validate_rope(const RopeConfig& rope, std::int64_t head_size) {
  require(head_size % 2 == 0, "RoPE turns pairs, so a model's head size cannot be ", head_size,
          '.');
  require_above("RoPE theta", rope.theta, 1);
  require_above("RoPE factor", rope.factor, 0);
  if (rope.attention_factor != 0) require_above("RoPE attention factor", rope.attention_factor, 0);
  if (rope.scaling == RopeConfig::Scaling::Llama3 || rope.scaling == RopeConfig::Scaling::Yarn) {
    require_size("original context", rope.original_context, limits::kContext);
    require_above("high frequency factor", rope.high_frequency_factor, rope.low_frequency_factor);
    require_above("slow beta", rope.beta_slow, 0);
    require_above("fast beta", rope.beta_fast, 0);
  }
  require(rope.divisors.empty() || std::ssize(rope.divisors) == head_size / 2, "A head of size ",
          head_size, " has ", head_size / 2, " RoPE frequencies, not ", rope.divisors.size(), '.');
  for (const float divisor : rope.divisors) require_above("RoPE divisors", divisor, 0);
  // Settings that are each in range may still overflow together.
  require_within("RoPE attention factor", rope.magnitude(), 0, limits::kFactor);
  for (const double frequency : rope.frequencies(head_size)) {
    require_within("scaled RoPE frequencies", frequency, 0, limits::kFactor);
  }
}

void validate_llama(const ModelConfig& config) {
  require(config.kv_heads >= 0 && config.heads % config.kv_head_count() == 0, "A model's ",
          config.heads, " heads must be a multiple of its ", config.kv_heads,
          " heads of keys and values.");
  require_size("head size", config.head_size != 0 ? config.head_size : config.head_width(),
               limits::kHeadSize);
  if (config.window != 0) require_size("window", config.window, INT32_MAX);
  require(config.first_windowed_layer >= 0, "A model's first layer with a window cannot be ",
          config.first_windowed_layer, '.');
  require(std::ssize(config.unwindowed_layers) <= config.layers, "A model of ", config.layers,
          " layers cannot have ", config.unwindowed_layers.size(), " without a window.");
  for (const std::int64_t layer : config.unwindowed_layers) {
    require(layer >= 0 && layer < config.layers, "A model of ", config.layers,
            " layers has no layer ", layer, " to leave without a window.");
  }
  // Beyond these, transformers would read another model from the config.
  const std::string& type = config.architecture;
  require(type != "llama" || config.window == 0,
          "A llama model has no window; use the architecture mistral.");
  require(type == "llama" || type == "qwen3" || !config.attention_bias, "A ", type,
          " model has no bias on its attention's output; use llama or qwen3.");
  validate_rope(config.rope, config.head_width());
}

std::int64_t linear_size(std::int64_t in, std::int64_t out, bool bias) {
  return (in + (bias ? 1 : 0)) * out;
}

std::int64_t gpt2_body_size(const ModelConfig& config) {
  const std::int64_t width = config.width;
  const std::int64_t norm = 2 * width;
  const std::int64_t block =
      norm + linear_size(width, 3 * width, true) + linear_size(width, width, true) + norm +
      linear_size(width, config.mlp_width(), true) + linear_size(config.mlp_width(), width, true);
  return config.context * width + config.layers * block + norm;
}

std::int64_t llama_body_size(const ModelConfig& config) {
  const std::int64_t width = config.width;
  const std::int64_t head = config.head_width();
  const std::int64_t attention =
      linear_size(width, (config.heads + 2 * config.kv_head_count()) * head,
                  models::has_qkv_bias(config)) +
      linear_size(config.heads * head, width, config.attention_bias) +
      (models::has_qk_norm(config) ? 2 * head : 0);
  return config.layers * (width + attention + width + 3 * width * config.mlp_width()) + width;
}

}  // namespace

ModelConfig ModelConfig::preset(std::string_view name) {
  std::string names;
  for (const Preset& preset : presets()) {
    if (preset.name == name) return preset.config;
    names += concat(names.empty() ? "" : ", ", preset.name);
  }
  fail(ErrorKind::InvalidArgument, "There is no preset \"", name, "\"; choose one of ", names, '.');
}

std::vector<std::string> ModelConfig::preset_names() {
  std::vector<std::string> names;
  for (const Preset& preset : presets()) names.emplace_back(preset.name);
  return names;
}

void ModelConfig::validate() const {
  constexpr std::array<std::string_view, 5> kKnown{"gpt2", "llama", "mistral", "qwen2", "qwen3"};
  if (std::ranges::count(kKnown, architecture) == 0) {
    fail(ErrorKind::Unsupported, "Weft has no architecture \"", architecture,
         "\"; use gpt2, llama, mistral, qwen2 or qwen3.");
  }
  require_size("number of layers", layers, limits::kLayers);
  require_size("number of heads", heads, limits::kHeads);
  require_size("width", width, limits::kWidth);
  if (hidden != 0) require_size("MLP width", hidden, limits::kMlpWidth);
  require_size("context", context, limits::kContext);
  require_size("vocabulary", vocabulary, limits::kVocabulary);
  require(head_size != 0 || width % heads == 0, "A model's width, ", width,
          ", must be a multiple of its ", heads, " heads.");
  require(std::isfinite(norm_epsilon) && norm_epsilon > 0,
          "A model's norm epsilon must be positive, not ", norm_epsilon, '.');
  validate_generation(*this);
  if (architecture != "gpt2") {
    validate_llama(*this);
    return;
  }
  require(kv_head_count() == heads && head_width() * heads == width && !attention_bias &&
              window == 0 && rope == RopeConfig() && !zero_init_outputs,
          "GPT-2 has no grouped heads, head size, optional bias, window, RoPE or outputs that "
          "start at zero; use the architecture llama.");
}

std::int64_t ModelConfig::parameter_count() const {
  return (tied_head ? 1 : 2) * vocabulary * width +
         (architecture == "gpt2" ? gpt2_body_size(*this) : llama_body_size(*this));
}

}  // namespace weft
