#include "models/origin.h"

#include "base/ascii.h"
#include "formats/hub_name.h"
#include "models/model_file.h"

namespace weft::models {
namespace {

constexpr const char* kRepositoryKey = "general.source.huggingface.repository";

std::string repository_in(const std::string& text) {
  const std::optional<hub::HubName> name = hub::HubName::parse(ascii::trim(text, "/"));
  return name && name->file.empty() && name->tag.empty() ? name->repository : "";
}

std::string letters_of(std::string_view text) {
  std::string letters = ascii::lower(text);
  std::erase_if(letters, [](char c) { return !ascii::is_letter_or_digit(c); });
  return letters;
}

}  // namespace

std::string origin_in(const GgufMetadata& metadata) {
  if (metadata.has(marks::kMerged)) return "";
  const auto text = [&](const char* key) { return metadata.text(key).value_or(""); };
  for (const char* key : {kRepositoryKey, "general.source.repo_url", "general.source.url"}) {
    if (std::string name = repository_in(text(key)); !name.empty()) return name;
  }
  // A quantiser names the original as the base model. But a fine-tune names its parent so, which
  // has other weights, and then the file's own name differs.
  const std::string base = repository_in(text("general.base_model.0.repo_url"));
  const std::string name = letters_of(base.substr(base.find('/') + 1));
  const std::string own = letters_of(text("general.name"));
  const bool is_same = metadata.integer("general.base_model.count").value_or(1) == 1 &&
                       (own.empty() || own.ends_with(name)) &&
                       name.find(letters_of(text("general.finetune"))) != std::string::npos;
  return is_same ? base : "";
}

void set_origin(const std::string& source, GgufMetadata& metadata) {
  if (!source.empty() && repository_in(source) == source) metadata.set_text(kRepositoryKey, source);
}

}  // namespace weft::models
