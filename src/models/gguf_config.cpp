#include "models/gguf_config.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "formats/diagnose.h"
#include "models/config_file.h"
#include "models/family.h"
#include "models/gguf_adapter.h"
#include "models/limits.h"
#include "text/end_tokens.h"

namespace weft::models {
namespace {

constexpr const char* kBeginKey = "tokenizer.ggml.bos_token_id";
constexpr std::array kEndKeys{"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                              "tokenizer.ggml.eom_token_id"};

/// The ends of a text for which those keys have no room.
constexpr const char* kMoreEndsKey = "tokenizer.weft.end_ids";

constexpr const char* kTopKKey = "general.sampling.top_k";
constexpr std::array kSamplingNumbers{
    std::pair{"general.sampling.temp", &SamplingDefaults::temperature},
    std::pair{"general.sampling.top_p", &SamplingDefaults::top_p},
    std::pair{"general.sampling.min_p", &SamplingDefaults::min_p},
    std::pair{"general.sampling.penalty_repeat", &SamplingDefaults::repeat_penalty}};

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

void read_generation(const GgufMetadata& metadata, ModelConfig& config) {
  const auto token = [&](const char* key) {
    const std::int32_t id = metadata.token_id(key).value_or(-1);
    return id < config.vocabulary ? id : -1;
  };
  config.bos_id = token(kBeginKey);
  for (const std::int64_t id : end_ids_in(metadata)) {
    if (id < 0 || id >= config.vocabulary || std::ranges::count(config.eos_ids, id) > 0) continue;
    config.eos_ids.push_back(static_cast<std::int32_t>(id));
  }
  config.sampling.top_k = std::max<std::int64_t>(metadata.integer(kTopKKey).value_or(0), 0);
  for (const auto& [key, member] : kSamplingNumbers) {
    if (const auto value = metadata.number(key)) {
      config.sampling.*member = static_cast<float>(*value);
    }
  }
}

const Family& family_in(const Gguf& file) {
  const std::optional<std::string> name = file.metadata().text(kArchitectureKey);
  if (!name) {
    fail(ErrorKind::InvalidFile, file.source(), " has no ", kArchitectureKey,
         "; use a GGUF file that holds a whole model.");
  }
  for (const auto& family : families()) {
    if (family->facts().gguf_name == name) return *family;
  }
  fail(ErrorKind::Unsupported, file.source(), " sets ", kArchitectureKey, " to ",
       file.metadata().describe(kArchitectureKey),
       ", which Weft does not support; use a model where it is ",
       family_choices(&Family::Facts::gguf_name), '.');
}

}  // namespace

ModelConfig config_from_gguf(const Gguf& file) {
  if (is_gguf_adapter(file.metadata())) {
    fail(ErrorKind::InvalidFile, file.source(),
         " is only an adapter; give it as `adapter`, and its base as `model`.");
  }
  const Family& family = family_in(file);
  const GgufKeys keys(file, family.facts().gguf_name);
  keys.require_only("attention.causal", family.facts().is_encoder ? 0 : 1);
  ModelConfig config = family.from_gguf(keys);
  const Shape& embedding = file.at(kGgufEmbedding).shape;
  config.vocabulary = embedding.empty() ? 0 : embedding.front();
  config.tied_head = file.find(kGgufHead) == nullptr;
  read_generation(file.metadata(), config);
  require_valid(config, file.source());
  return config;
}

GgufHeader gguf_header_of(const ModelConfig& config) {
  const Family& family = family_of(config);
  GgufHeader header(family.facts().gguf_name);
  header.set_integer("block_count", config.layers);
  header.set_integer("attention.head_count", config.heads);
  header.set_integer("embedding_length", config.width);
  header.set_integer("context_length", config.context);
  header.set_integer("feed_forward_length", config.mlp_width());
  header.set_integer("vocab_size", config.vocabulary);
  family.to_gguf(config, header);

  GgufMetadata& metadata = header.metadata;
  metadata.set_text(kArchitectureKey, family.facts().gguf_name);
  metadata.set_text("tokenizer.ggml.model", "no_vocab");
  if (config.bos_id >= 0) metadata.set_integer(kBeginKey, config.bos_id);
  if (config.sampling == SamplingDefaults()) return header;
  metadata.set_integer(kTopKKey, config.sampling.top_k);
  for (const auto& [key, member] : kSamplingNumbers) {
    metadata.set_number(key, static_cast<double>(config.sampling.*member));
  }
  return header;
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
