#include "formats/hub_files.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "formats/adapter_folder.h"
#include "formats/diagnose.h"
#include "formats/json_file.h"
#include "formats/model_folder.h"
#include "formats/safetensors.h"

// Optional files are fetched before the required ones that they go with, so that an interrupted
// download never leaves a cache that looks usable without them.

namespace weft::hub {
namespace {

constexpr const char* kConfig = "config.json";
constexpr const char* kWeights = "model.safetensors";
constexpr const char* kIndex = "model.safetensors.index.json";
constexpr const char* kTokenizerConfig = "tokenizer_config.json";

[[noreturn]] void refuse_without(const CachedModel& model, std::string_view what) {
  fail(ErrorKind::Network, model.repository(), " is neither a local path nor a model with ", what,
       " on the hub; check the name.");
}

std::set<std::string> shards_of(const CachedModel& model) {
  std::set<std::string> shards;
  for (const auto& [tensor, file] : read_shard_index(model.folder() / kIndex)) shards.insert(file);
  return shards;
}

bool has_weights(const CachedModel& model) {
  if (model.has(kWeights)) return true;
  return model.has(kIndex) &&
         std::ranges::all_of(shards_of(model), [&](const auto& shard) { return model.has(shard); });
}

/// False if the repository has none.
bool fetch_tokenizer(CachedModel& model) {
  for (const char* name : {kTokenizerConfig, "special_tokens_map.json", "chat_template.jinja"}) {
    model.fetch(name);
  }
  if (model.fetch("tokenizer.json")) return true;
  // The older formats leave part of their meaning to the model's type.
  model.fetch(kConfig);
  model.fetch("added_tokens.json");
  return (model.fetch("vocab.json") && model.fetch("merges.txt")) ||
         model.fetch("tokenizer.model") || model.fetch("vocab.txt");
}

/// As in transformers, an adapter wins over a model beside it, provided that it has weights.
bool offers_adapter(CachedModel& model) {
  if (!model.lacks(kAdapterConfig) && model.exists(kAdapterWeights)) {
    return model.exists(kAdapterConfig);
  }
  return !model.exists(kConfig) && model.exists(kAdapterConfig);
}

void describe_adapter(CachedModel& model) {
  if (!model.fetch(kAdapterConfig)) refuse_without(model, concat("an ", kAdapterConfig));
  if (model.exists(kAdapterWeights)) return;
  const std::string& name = model.repository();
  if (model.exists("adapter_model.bin")) refuse_pickle(concat("adapter_model.bin of ", name));
  fail(ErrorKind::Unsupported, name, " has no ", kAdapterWeights,
       "; choose an adapter that has one.");
}

void fetch_adapter(CachedModel& model) {
  describe_adapter(model);
  fetch_tokenizer(model);
  model.fetch(kAdapterWeights);
}

void fetch_config(CachedModel& model) {
  if (model.fetch(kConfig)) return;
  refuse_without(
      model, "a config.json (for a GGUF file, write owner/name:FILE.gguf or owner/name:Q4_K_M)");
}

/// The files that hold the weights, with their index fetched if they have one.
std::set<std::string> find_weights(CachedModel& model) {
  if (model.exists(kWeights)) return {kWeights};
  const std::string& name = model.repository();
  if (model.fetch(kIndex)) return shards_of(model);
  for (const char* pickle : {"pytorch_model.bin", "pytorch_model.bin.index.json"}) {
    if (model.exists(pickle)) refuse_pickle(concat(pickle, " of ", name));
  }
  fail(ErrorKind::Unsupported, name, " has no ", kWeights, "; choose a model that has one.");
}

/// The configs of the modules that sentence-transformers runs after the model.
std::vector<std::string> pooling_files(const CachedModel& model) {
  std::vector<std::string> names(kSentenceSettingsFiles.begin(), kSentenceSettingsFiles.end());
  const Json modules = read_json_file(model.folder() / kModulesFile);
  for (const Json& module : modules.items()) {
    const auto path = module.get<std::string>("path");
    if (module.get<std::string>("type").ends_with(".Pooling") && is_plain_file_name(path)) {
      names.push_back(concat(path, '/', kConfig));
    }
  }
  return names;
}

/// Without these files, a model would load and give other vectors.
bool knows_pooling(const CachedModel& model) {
  const auto is_known = [&](const std::string& name) {
    return model.has(name) || model.lacks(name);
  };
  return model.has(kModulesFile) ? std::ranges::all_of(pooling_files(model), is_known)
                                 : is_known(kModulesFile);
}

void fetch_model(CachedModel& model, const ResolveOptions& options) {
  fetch_config(model);
  model.fetch("generation_config.json");
  // Only this file tells that a decoder embeds, and a conversion must keep how it does.
  if (model.fetch(kModulesFile)) {
    for (const std::string& name : pooling_files(model)) model.fetch(name);
  }
  const bool needs_weights = !has_weights(model);
  if (needs_weights && options.check) options.check({.path = model.folder()});
  fetch_tokenizer(model);
  if (!needs_weights) return;
  for (const std::string& file : find_weights(model)) {
    if (!model.fetch(file)) {
      fail(ErrorKind::InvalidFile, model.repository(), " lacks the shard ", file,
           ", which its index lists; tell its publisher.");
    }
  }
}

}  // namespace

bool has_vocabulary(const Path& folder) {
  return is_file(folder / "tokenizer.json") || is_file(folder / "tokenizer.model") ||
         is_file(folder / "vocab.txt") ||
         (is_file(folder / "vocab.json") && is_file(folder / "merges.txt"));
}

bool is_usable(const CachedModel& model, ModelFiles files) {
  if (model.has(kAdapterConfig) && model.has(kAdapterWeights)) return true;
  if (files == ModelFiles::Tokenizer)
    return has_vocabulary(model.folder()) || model.has(kAdapterConfig);
  return files != ModelFiles::Adapter && model.has(kConfig) && has_weights(model);
}

bool is_safe_without_hub(const CachedModel& model, ModelFiles files) {
  // A vocabulary without its settings would load, and so would an adapter without its tokenizer.
  // Either would then give other tokens, or have the wrong chat template or none.
  const bool needs_settings = has_vocabulary(model.folder()) || model.has(kAdapterConfig);
  const bool knows_settings = model.has(kTokenizerConfig) || model.lacks(kTokenizerConfig);
  return is_usable(model, files) && (knows_settings || !needs_settings) &&
         (files != ModelFiles::Embedder || knows_pooling(model)) && !model.has_failed_download();
}

void fetch_files(CachedModel& model, const ResolveOptions& options) {
  if (options.files == ModelFiles::Tokenizer) {
    // An adapter without a tokenizer names the model that has one.
    if (fetch_tokenizer(model) || model.fetch(kAdapterConfig)) return;
    refuse_without(model, "a tokenizer.json, a vocab.json or a tokenizer.model");
  }
  if (options.files == ModelFiles::Adapter || offers_adapter(model)) return fetch_adapter(model);
  fetch_model(model, options);
}

void fetch_description(CachedModel& model) {
  if (offers_adapter(model)) return describe_adapter(model);
  fetch_config(model);
  find_weights(model);
}

}  // namespace weft::hub
