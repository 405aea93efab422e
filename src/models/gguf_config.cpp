#include "models/gguf_config.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "formats/diagnose.h"
#include "models/config_file.h"
#include "models/gguf_layout.h"
#include "models/limits.h"
#include "models/llama_config.h"
#include "text/end_tokens.h"

namespace weft::models {
namespace {

using Scaling = RopeConfig::Scaling;

constexpr const char* kBeginKey = "tokenizer.ggml.bos_token_id";
constexpr std::array kEndKeys{"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                              "tokenizer.ggml.eom_token_id"};

/// The ends of a text for which those keys have no room.
constexpr const char* kMoreEndsKey = "tokenizer.weft.end_ids";

constexpr std::array kSizes{std::pair{"block_count", &ModelConfig::layers},
                            std::pair{"attention.head_count", &ModelConfig::heads},
                            std::pair{"embedding_length", &ModelConfig::width},
                            std::pair{"context_length", &ModelConfig::context}};

constexpr const char* kTopKKey = "general.sampling.top_k";
constexpr std::array kSamplingNumbers{
    std::pair{"general.sampling.temp", &SamplingDefaults::temperature},
    std::pair{"general.sampling.top_p", &SamplingDefaults::top_p},
    std::pair{"general.sampling.min_p", &SamplingDefaults::min_p},
    std::pair{"general.sampling.penalty_repeat", &SamplingDefaults::repeat_penalty}};

std::string key_of(const ModelConfig& config, std::string_view name) {
  return concat(gguf_architecture(config), '.', name);
}

std::string epsilon_key(const ModelConfig& config) {
  return key_of(config, config.architecture == "gpt2" ? "attention.layer_norm_epsilon"
                                                      : "attention.layer_norm_rms_epsilon");
}

/// GGUF's attention factor multiplies this one, where transformers' replaces it.
double usual_magnitude(RopeConfig rope) {
  rope.attention_factor = 0;
  return rope.magnitude();
}

/// By how much the scaling of `rope` slows each frequency.
std::vector<float> divisors_of(const RopeConfig& rope, std::int64_t head_size) {
  const std::vector<double> plain = RopeConfig{.theta = rope.theta}.frequencies(head_size);
  const std::vector<double> scaled = rope.frequencies(head_size);
  std::vector<float> divisors(plain.size());
  std::ranges::transform(plain, scaled, divisors.begin(),
                         [](double a, double b) { return static_cast<float>(a / b); });
  return divisors;
}

/// Puts Llama 3's scaling in place of divisors that came from it, so that a saved config names it.
void recognize_llama3(ModelConfig& config) {
  RopeConfig& rope = config.rope;
  if (rope.divisors.empty() || rope.scaling != Scaling::None) return;
  RopeConfig guess{.theta = rope.theta,
                   .scaling = Scaling::Llama3,
                   .factor = static_cast<double>(rope.divisors.back()),
                   .attention_factor = rope.attention_factor};
  if (guess.factor <= 1) return;
  const auto is_near = [](float a, float b) { return std::abs(a - b) <= 1e-5F * b; };
  for (std::int64_t context = 1; context <= config.context; context *= 2) {
    guess.original_context = context;
    if (std::ranges::equal(divisors_of(guess, config.head_width()), rope.divisors, is_near)) {
      rope = guess;
      return;
    }
  }
}

std::vector<std::int64_t> end_ids_in(const GgufMetadata& metadata) {
  std::vector<std::int64_t> ids;
  for (const char* key : kEndKeys) {
    if (const auto id = metadata.token_id(key)) ids.push_back(*id);
  }
  const std::vector<std::int64_t> more = metadata.integers(kMoreEndsKey);
  require_at_most(limits::kEndIds, more.size(), metadata.source(), "end-of-text ids");
  ids.insert(ids.end(), more.begin(), more.end());
  return ids;
}

class ConfigReader {
 public:
  explicit ConfigReader(const Gguf& file) : file_(file), metadata_(file.metadata()) {}

  ModelConfig read() {
    read_shape();
    if (config_.architecture != "gpt2") {
      read_attention();
      read_rope();
    }
    read_generation();
    require_valid(config_, file_.source());
    require_only("attention.causal", 1);
    require_only("expert_count", 0);
    for (const char* name :
         {"attention.key_length", "attention.value_length", "rope.dimension_count"}) {
      require_only(name, config_.head_width());
    }
    recognize_llama3(config_);
    return config_;
  }

 private:
  [[nodiscard]] std::optional<std::int64_t> integer(std::string_view name) const {
    return metadata_.integer(key_of(config_, name));
  }
  [[nodiscard]] std::optional<double> number(std::string_view name) const {
    return metadata_.number(key_of(config_, name));
  }

  template <class T>
  [[nodiscard]] T needed(const std::optional<T>& value, std::string_view key) const {
    if (value) return *value;
    fail(ErrorKind::InvalidFile, file_.source(), " has no ", key,
         "; use a GGUF file that holds a whole model.");
  }

  [[noreturn]] void refuse(const std::string& key, std::string_view supported) const {
    fail(ErrorKind::Unsupported, file_.source(), " sets ", key, " to ", metadata_.describe(key),
         ", which Weft does not support; use a model where it is ", supported, '.');
  }

  void require_only(std::string_view name, std::int64_t value) const {
    if (integer(name).value_or(value) != value) refuse(key_of(config_, name), concat(value));
  }

  void read_shape() {
    const std::string key = "general.architecture";
    const std::string& name = config_.architecture = needed(metadata_.text(key), key);
    if (name != "llama" && name != "qwen2" && name != "qwen3" && name != "gpt2") {
      refuse(key, "llama, qwen2, qwen3 or gpt2");
    }
    for (const auto& [size, member] : kSizes) {
      config_.*member = needed(integer(size), key_of(config_, size));
    }
    config_.hidden = integer("feed_forward_length").value_or(0);
    const std::string epsilon = epsilon_key(config_);
    config_.norm_epsilon = static_cast<float>(needed(metadata_.number(epsilon), epsilon));
    const Shape& embedding = file_.at(kGgufEmbedding).shape;
    config_.vocabulary = embedding.empty() ? 0 : embedding.front();
    config_.tied_head = file_.find(kGgufHead) == nullptr;
  }

  void read_attention() {
    config_.kv_heads = integer("attention.head_count_kv").value_or(0);
    config_.head_size = integer("attention.key_length").value_or(0);
    config_.attention_bias = file_.find("blk.0.attn_output.bias") != nullptr;
    if (config_.architecture != "llama") return;
    config_.window = integer("attention.sliding_window").value_or(0);
    if (config_.window == 0) return;
    config_.architecture = "mistral";
    const std::string pattern = key_of(config_, "attention.sliding_window_pattern");
    if (metadata_.has(pattern)) refuse(pattern, "absent");
  }

  void read_rope() {
    RopeConfig& rope = config_.rope;
    rope.theta = number("rope.freq_base").value_or(rope.theta);
    const std::string key = key_of(config_, "rope.scaling.type");
    const std::string type = metadata_.text(key).value_or("linear");
    if (type != "none" && type != "linear" && type != "yarn") refuse(key, "none, linear or yarn");
    const double factor =
        number("rope.scaling.factor").value_or(number("rope.scale_linear").value_or(1));
    if (type != "none" && factor != 0 && factor != 1) {
      rope.scaling = type == "yarn" ? Scaling::Yarn : Scaling::Linear;
      rope.factor = factor;
    }
    if (rope.scaling == Scaling::Yarn) {
      rope.original_context =
          integer("rope.scaling.original_context_length").value_or(config_.context);
      rope.beta_fast = number("rope.scaling.yarn_beta_fast").value_or(rope.beta_fast);
      rope.beta_slow = number("rope.scaling.yarn_beta_slow").value_or(rope.beta_slow);
    }
    if (const auto boost = number("rope.scaling.attn_factor")) {
      rope.attention_factor = *boost * usual_magnitude(rope);
    }
    if (const StoredTensor* divisors = file_.find(kGgufRopeDivisors)) {
      if (divisors->type != "F32") refuse_damaged(file_.source(), divisors->name, " is not F32");
      const std::int64_t count = element_count(divisors->shape);
      require_at_most(limits::kHeadSize / 2, count, file_.source(), "RoPE frequencies");
      rope.divisors.resize(count);
      divisors->read(DType::F32, std::as_writable_bytes(std::span(rope.divisors)));
    }
  }

  void read_generation() {
    const auto token = [&](const char* key) {
      const std::int32_t id = metadata_.token_id(key).value_or(-1);
      return id < config_.vocabulary ? id : -1;
    };
    config_.bos_id = token(kBeginKey);
    for (const std::int64_t id : end_ids_in(metadata_)) {
      if (id < 0 || id >= config_.vocabulary || std::ranges::count(config_.eos_ids, id) > 0)
        continue;
      config_.eos_ids.push_back(static_cast<std::int32_t>(id));
    }
    config_.sampling.top_k = std::max<std::int64_t>(metadata_.integer(kTopKKey).value_or(0), 0);
    for (const auto& [key, member] : kSamplingNumbers) {
      if (const auto value = metadata_.number(key)) {
        config_.sampling.*member = static_cast<float>(*value);
      }
    }
  }

  const Gguf& file_;
  const GgufMetadata& metadata_;
  ModelConfig config_;
};

[[noreturn]] void refuse_to_write(std::string_view what) {
  fail(ErrorKind::Unsupported, "GGUF cannot describe ", what, "; keep this model as a folder.");
}

void write_attention(const ModelConfig& config, GgufMetadata& metadata) {
  metadata.set_integer(key_of(config, "attention.head_count_kv"), config.kv_head_count());
  for (const char* name :
       {"attention.key_length", "attention.value_length", "rope.dimension_count"}) {
    metadata.set_integer(key_of(config, name), config.head_width());
  }
  std::int64_t windowed = 0;
  for (std::int64_t layer = 0; layer < config.layers; ++layer) {
    if (window_of(config, layer) > 0) ++windowed;
  }
  if (windowed == 0) return;
  if (gguf_architecture(config) != "llama" || windowed < config.layers) {
    // A window that holds the whole context hides nothing, so it can be left out.
    if (config.window >= config.context) return;
    refuse_to_write(concat("a sliding window in ", windowed, " of the ", config.layers,
                           " layers of a ", config.architecture));
  }
  metadata.set_integer(key_of(config, "attention.sliding_window"), config.window);
}

void write_rope(const ModelConfig& config, GgufMetadata& metadata) {
  const RopeConfig& rope = config.rope;
  const auto key = [&](std::string_view name) {
    return key_of(config, concat("rope.scaling.", name));
  };
  metadata.set_number(key_of(config, "rope.freq_base"), rope.theta);
  if (rope.scaling == Scaling::Linear || rope.scaling == Scaling::Yarn) {
    metadata.set_text(key("type"), rope.scaling == Scaling::Yarn ? "yarn" : "linear");
    metadata.set_number(key("factor"), rope.factor);
  }
  if (rope.scaling == Scaling::Yarn) {
    if (!rope.truncate) refuse_to_write("YaRN without truncation");
    metadata.set_integer(key("original_context_length"), rope.original_context);
    metadata.set_number(key("yarn_beta_fast"), rope.beta_fast);
    metadata.set_number(key("yarn_beta_slow"), rope.beta_slow);
  }
  if (rope.attention_factor != 0) {
    metadata.set_number(key("attn_factor"), rope.attention_factor / usual_magnitude(rope));
  }
}

}  // namespace

ModelConfig config_from_gguf(const Gguf& file) { return ConfigReader(file).read(); }

GgufMetadata gguf_metadata_of(const ModelConfig& config) {
  GgufMetadata metadata;
  metadata.set_text("general.architecture", gguf_architecture(config));
  metadata.set_text("tokenizer.ggml.model", "no_vocab");
  for (const auto& [size, member] : kSizes) {
    metadata.set_integer(key_of(config, size), config.*member);
  }
  metadata.set_integer(key_of(config, "feed_forward_length"), config.mlp_width());
  metadata.set_integer(key_of(config, "vocab_size"), config.vocabulary);
  metadata.set_number(epsilon_key(config), static_cast<double>(config.norm_epsilon));
  if (config.architecture != "gpt2") {
    write_attention(config, metadata);
    write_rope(config, metadata);
  }
  if (config.bos_id >= 0) metadata.set_integer(kBeginKey, config.bos_id);
  if (config.sampling == SamplingDefaults()) return metadata;
  metadata.set_integer(kTopKKey, config.sampling.top_k);
  for (const auto& [key, member] : kSamplingNumbers) {
    metadata.set_number(key, static_cast<double>(config.sampling.*member));
  }
  return metadata;
}

std::vector<float> gguf_rope_divisors(const ModelConfig& config) {
  if (config.rope.scaling != Scaling::Llama3) return config.rope.divisors;
  return divisors_of(config.rope, config.head_width());
}

void add_end_ids(const ModelConfig& config, GgufMetadata& metadata) {
  const std::vector<std::int64_t> named = end_ids_in(metadata);
  std::vector<std::int32_t> ids = config.eos_ids;
  std::erase_if(ids, [&](std::int32_t id) { return std::ranges::count(named, id) > 0; });
  // llama.cpp also knows the usual ends by their texts, so the others get the keys first.
  const std::vector<std::string_view> tokens = metadata.texts("tokenizer.ggml.tokens");
  std::ranges::stable_sort(ids, {}, [&](std::int32_t id) {
    return id >= 0 && id < std::ssize(tokens) && text::is_end_text(tokens[id]);
  });
  std::vector<std::int32_t> more;
  for (const std::int64_t id : metadata.integers(kMoreEndsKey)) {
    more.push_back(static_cast<std::int32_t>(id));
  }
  for (const std::int32_t id : ids) {
    const auto free = std::ranges::find_if(kEndKeys, [&](auto* key) { return !metadata.has(key); });
    if (free != kEndKeys.end()) {
      metadata.set_integer(*free, id);
    } else {
      more.push_back(id);
    }
  }
  if (!more.empty()) metadata.set_integers(kMoreEndsKey, more);
}

}  // namespace weft::models
