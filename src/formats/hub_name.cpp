#include "formats/hub_name.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/ascii.h"
#include "base/fail.h"
#include "formats/diagnose.h"
#include "formats/gguf.h"

namespace weft::hub {
namespace {

/// The models from before there were owners, which tutorials still name so.
constexpr auto kOldNames = std::to_array<std::string_view>(
    {"openai-community/gpt2", "openai-community/gpt2-medium", "openai-community/gpt2-large",
     "openai-community/gpt2-xl", "distilbert/distilgpt2", "google-bert/bert-base-uncased",
     "google-bert/bert-base-cased"});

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
  return is_name_part(owner) && is_name_part(name) && !name.ends_with(".gguf");
}

/// The tag ends the name, but for the number of a part. Vision towers and drafts lie beside models,
/// with the same tags.
bool has_tag(const std::string& file, std::string_view tag) {
  std::string stem = ascii::lower(Path(file).stem().string());
  if (gguf_parts(file).size() > 1)
    stem.resize(stem.size() - std::string_view("-00001-of-00002").size());
  if (stem.find("mmproj") != std::string::npos || stem.starts_with("mtp-")) return false;
  const std::string own = ascii::lower(tag);
  return stem == own || stem.ends_with('-' + own) || stem.ends_with('.' + own) ||
         stem.ends_with('_' + own);
}

}  // namespace

std::optional<HubName> HubName::parse(std::string_view text) {
  for (const std::string_view old : kOldNames) {
    if (text == old.substr(old.find('/') + 1)) return HubName{std::string(old)};
  }
  for (const std::string_view prefix : {"https://", "hf.co/", "huggingface.co/"}) {
    const bool names_hub = prefix.ends_with(".co/") || text.starts_with("https://hf.co/") ||
                           text.starts_with("https://huggingface.co/");
    if (names_hub && text.starts_with(prefix)) text.remove_prefix(prefix.size());
  }
  const bool has_colon = text.find(':') != std::string_view::npos;
  const std::string repository(ascii::take_until(text, ':'));
  if (!is_repository(repository)) return std::nullopt;
  if (!has_colon) return HubName{repository};
  if (is_gguf_name(text)) return HubName{repository, std::string(text)};
  const bool is_tag = is_name_part(text) && text.find('.') == std::string_view::npos;
  return is_tag ? std::optional(HubName{repository, "", std::string(text)}) : std::nullopt;
}

bool is_gguf_name(std::string_view name) {
  if (!name.ends_with(".gguf")) return false;
  while (!name.empty()) {
    if (!is_plain_file_name(ascii::take_until(name, '/'))) return false;
  }
  return true;
}

std::string first_gguf_part(const std::string& name) {
  return gguf_parts(name).front().generic_string();
}

std::string file_with_tag(const std::vector<std::string>& files, const HubName& name) {
  std::set<std::string> found;
  for (const std::string& file : files) {
    if (is_gguf_name(file) && has_tag(file, name.tag)) found.insert(first_gguf_part(file));
  }
  if (found.size() <= 1) return found.empty() ? "" : *found.begin();
  fail(ErrorKind::InvalidArgument, name.repository, " has several models of the type ", name.tag,
       "; name one, as in ", name.repository, ':', *found.begin(), " or :", *found.rbegin(), '.');
}

}  // namespace weft::hub
