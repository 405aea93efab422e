#include "formats/hub.h"

#include <algorithm>
#include <set>

#include "base/ascii.h"
#include "base/fail.h"
#include "formats/adapter_folder.h"
#include "formats/diagnose.h"
#include "formats/gguf.h"
#include "formats/hub_cache.h"
#include "formats/json_file.h"
#include "formats/safetensors.h"

// Which files a model needs. Optional files are fetched before the required ones that they go
// with, so a cache that has the required ones is complete.

namespace weft {
namespace {

using hub::CachedModel;

constexpr const char* kWeights = "model.safetensors";
constexpr const char* kIndex = "model.safetensors.index.json";

/// With a dash at either end, two names could share a folder in the cache.
bool is_name_part(std::string_view part) {
  constexpr std::size_t kLongest = 96;
  return !part.empty() && part.size() <= kLongest && ascii::trim(part, ".-") == part &&
         part.find("--") == std::string_view::npos &&
         std::all_of(part.begin(), part.end(), [](char c) {
           return ascii::is_letter_or_digit(c) || c == '-' || c == '_' || c == '.';
         });
}

bool is_repository(std::string_view name) {
  const std::string_view owner = ascii::take_until(name, '/');
  return is_name_part(owner) && is_name_part(name);
}

bool is_offline() { return hub::is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}); }

std::set<std::string> shards_of(const CachedModel& model) {
  std::set<std::string> shards;
  for (const auto& [tensor, file] : read_shard_index(model.folder() / kIndex)) shards.insert(file);
  return shards;
}

bool has_tokenizer(const CachedModel& model) {
  return model.has("tokenizer.json") || (model.has("vocab.json") && model.has("merges.txt"));
}

bool has_weights(const CachedModel& model) {
  if (!model.has("config.json")) return false;
  if (model.has(kWeights)) return true;
  return model.has(kIndex) &&
         std::ranges::all_of(shards_of(model), [&](const auto& shard) { return model.has(shard); });
}

/// Whether the cache has the least that is of use: a model can do without its tokenizer.
bool is_usable(const CachedModel& model, ModelFiles files) {
  if (model.has(kAdapterConfig) && model.has(kAdapterWeights)) return true;
  return files == ModelFiles::Tokenizer ? has_tokenizer(model) : has_weights(model);
}

bool fetch_tokenizer(CachedModel& model, const ResolveOptions& options) {
  if (has_tokenizer(model)) return true;
  if (model.lacks("tokenizer.json") && model.lacks("vocab.json")) return false;
  model.fetch("tokenizer_config.json", options);
  model.fetch("special_tokens_map.json", options);
  model.fetch("chat_template.jinja", options);
  if (model.fetch("tokenizer.json", options)) return true;
  model.fetch("added_tokens.json", options);
  return model.fetch("vocab.json", options) && model.fetch("merges.txt", options);
}

void fetch_weights(CachedModel& model, const std::string& name, const ResolveOptions& options) {
  if (has_weights(model)) return;
  model.fetch("generation_config.json", options);
  if (model.fetch(kWeights, options)) return;
  if (!model.fetch(kIndex, options)) {
    for (const char* pickle : {"pytorch_model.bin", "pytorch_model.bin.index.json"}) {
      if (model.exists(pickle)) refuse_pickle(concat(pickle, " of ", name));
    }
    fail(ErrorKind::Unsupported, name, " has no ", kWeights, "; choose a model that has one.");
  }
  for (const std::string& shard : shards_of(model)) {
    if (!model.fetch(shard, options)) {
      fail(ErrorKind::InvalidFile, name, " lacks the shard ", shard,
           ", which its index lists; tell its publisher.");
    }
  }
}

/// False if the repository holds no adapter.
bool fetch_adapter(CachedModel& model, const std::string& name, const ResolveOptions& options) {
  if (!model.fetch(kAdapterConfig, options)) return false;
  fetch_tokenizer(model, options);
  if (model.fetch(kAdapterWeights, options)) return true;
  if (model.exists("adapter_model.bin")) refuse_pickle(concat("adapter_model.bin of ", name));
  fail(ErrorKind::Unsupported, name, " has no ", kAdapterWeights,
       "; choose an adapter that has one.");
}

void fetch_files(CachedModel& model, const std::string& name, const ResolveOptions& options) {
  const auto not_found = [&](std::string_view what) {
    fail(ErrorKind::Network, name, " is neither a local path nor a model with ", what,
         " on the hub; check the name.");
  };
  if (options.files == ModelFiles::Tokenizer) {
    if (!fetch_tokenizer(model, options) && !fetch_adapter(model, name, options)) {
      not_found("a tokenizer.json or a vocab.json");
    }
    return;
  }
  // As in transformers, an adapter wins over a model beside it.
  const bool is_settled = has_weights(model) && !model.has(kAdapterConfig);
  if (!is_settled && model.exists(kAdapterWeights) && fetch_adapter(model, name, options)) return;
  if (!model.fetch("config.json", options)) {
    if (fetch_adapter(model, name, options)) return;
    not_found("a config.json (for a GGUF file, write owner/name:FILE.gguf)");
  }
  fetch_tokenizer(model, options);
  fetch_weights(model, name, options);
}

[[noreturn]] void refuse_offline(const std::string& model) {
  fail(ErrorKind::Network, model, " is neither a local path nor in the Hugging Face cache; ",
       "check the name, or unset HF_HUB_OFFLINE to download it.");
}

/// Whether `name` is that of a GGUF file within a repository, perhaps in a folder.
bool is_gguf_name(std::string_view name) {
  if (!name.ends_with(".gguf")) return false;
  while (!name.empty()) {
    if (!is_plain_file_name(ascii::take_until(name, '/'))) return false;
  }
  return true;
}

Path resolve_gguf(const std::string& repository, const std::string& file,
                  const ResolveOptions& options) {
  CachedModel cached(repository);
  for (const Path& path : gguf_parts(file)) {
    const std::string part = path.generic_string();
    if (is_offline() && !cached.has(part)) refuse_offline(concat(repository, ':', part));
    if (!cached.fetch(part, options)) {
      fail(ErrorKind::Network, repository, " has no file ", part, " on the hub; check the name.");
    }
  }
  return cached.folder() / file;
}

/// Whether `model` has the form owner/name or owner/name:FILE.gguf.
bool is_hub_name(std::string_view model) {
  if (!model.ends_with(".gguf")) return is_repository(model);
  return is_repository(ascii::take_until(model, ':')) && is_gguf_name(model);
}

bool is_local(const std::string& model) {
  std::error_code ignored;
  return std::filesystem::exists(model, ignored);
}

Path locate_on_hub(const std::string& model, const ResolveOptions& options) {
  if (!is_hub_name(model)) {
    fail(ErrorKind::Io, "There is no folder or file \"", model,
         "\"; give a path, or a name on the hub such as openai-community/gpt2 or ",
         "owner/name:FILE.gguf.");
  }
  if (const std::size_t colon = model.find(':'); colon != std::string::npos) {
    return resolve_gguf(model.substr(0, colon), model.substr(colon + 1), options);
  }

  CachedModel cached(model);
  if (is_offline()) {
    if (is_usable(cached, options.files)) return cached.folder();
    refuse_offline(model);
  }
  try {
    fetch_files(cached, model, options);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Network || !is_usable(cached, options.files)) throw;
  }
  return cached.folder();
}

}  // namespace

Path resolve_model(const std::string& model, const ResolveOptions& options) {
  const Path path = is_local(model) ? Path(model) : locate_on_hub(model, options);
  const bool defers = options.files == ModelFiles::Tokenizer && is_adapter(path) &&
                      !is_file(path / "tokenizer.json") && !is_file(path / "vocab.json");
  return defers ? resolve_base(path, options) : path;
}

Path resolve_base(const Path& folder, const ResolveOptions& options) {
  constexpr const char* kRemedy = "; give the base as --model, and this folder as --adapter.";
  if (is_file(folder / "config.json") && is_file(folder / kWeights)) return folder;
  const Json config = read_json_file(folder / kAdapterConfig);
  const auto name = config.get<std::string>(kAdapterBaseKey, "");
  if (name.empty())
    fail(ErrorKind::InvalidFile, "The adapter in ", folder, " names no base", kRemedy);
  // A publisher does not get to choose among the files of this machine.
  const bool is_downloaded = is_hub_name(lasting_name(folder.string()));
  if (is_downloaded && !is_hub_name(name)) {
    fail(ErrorKind::InvalidFile, "The adapter in ", folder, " comes from the hub, but its base, ",
         name, ", is no owner/name there", kRemedy);
  }
  const bool is_here = !is_downloaded && is_local(name);
  if (!is_here && config.get<std::string>("revision", "main") != "main") {
    fail(ErrorKind::Unsupported, "The adapter in ", folder, " sets the \"revision\" of its base, ",
         name, ", but Weft downloads only the main one", kRemedy);
  }
  Path base;
  try {
    base = is_here ? Path(name) : locate_on_hub(name, options);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Io && error.kind() != ErrorKind::Network) throw;
    std::string_view message = error.what();
    fail(error.kind(), "The base of the adapter in ", folder, " cannot be had (",
         ascii::take_until(message, ';'), ')', kRemedy);
  }
  if (is_adapter(base)) {
    fail(ErrorKind::Unsupported, "The adapter in ", folder, " names another adapter, ", name,
         ", as its base; merge that one first with weft convert.");
  }
  return base;
}

std::string lasting_name(const std::string& model) {
  if (!is_local(model)) return model;
  std::string path = std::filesystem::absolute(model).lexically_normal().generic_string();
  // The cache has …/models--OWNER--NAME/snapshots/COMMIT, and a GGUF file below that.
  constexpr std::string_view kMark = "/models--";
  const std::size_t mark = path.rfind(kMark);
  if (mark == std::string::npos) return path;
  std::string_view rest = std::string_view(path).substr(mark + kMark.size());
  std::string name(ascii::take_until(rest, '/'));
  const std::size_t dashes = name.find("--");
  if (dashes == std::string::npos || ascii::take_until(rest, '/') != "snapshots") return path;
  name.replace(dashes, 2, "/");
  ascii::take_until(rest, '/');
  if (rest.empty()) return name;
  if (is_gguf_name(rest)) return concat(name, ':', rest);
  return path;
}

}  // namespace weft
