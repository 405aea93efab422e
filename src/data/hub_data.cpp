#include "data/hub_data.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/ascii.h"
#include "data/file_text.h"
#include "formats/diagnose.h"
#include "formats/hub_cache.h"
#include "formats/hub_name.h"

namespace weft::data {
namespace {

/// In the order in which they are preferred, since a repository may have its data in several.
constexpr std::array<std::string_view, 7> kExtensions{".parquet", ".jsonl", ".ndjson", ".csv",
                                                      ".tsv",     ".json",  ".txt"};

std::optional<std::string> repository_of(std::string_view source) {
  const std::string_view whole = source;
  for (const std::string_view prefix : {"https://", "hf://", "hf.co/", "huggingface.co/"}) {
    if (source.starts_with(prefix)) source.remove_prefix(prefix.size());
  }
  if (source.starts_with("datasets/") && std::ranges::count(source, '/') == 2) {
    source.remove_prefix(source.find('/') + 1);
  }
  if (source == whole) {
    const std::string extension = extension_of(source);
    const bool is_of_file = std::ranges::count(kExtensions, extension) > 0 || extension == ".bin";
    if (is_of_file || is_folder(source.substr(0, source.find('/')))) return std::nullopt;
  }
  const std::optional<hub::HubName> name = hub::HubName::parse(source);
  if (!name || name->repository != source) return std::nullopt;
  return concat(hub::kDataSets, source);
}

/// Whether it may be data, and its name stays within the repository's folder.
bool may_be_data(std::string_view name) {
  if (Path(name).filename().string().starts_with("dataset_info")) return false;
  while (!name.empty()) {
    const std::string_view part = ascii::take_until(name, '/');
    if (part.starts_with('.') || !is_plain_file_name(part)) return false;
  }
  return true;
}

std::vector<std::string> data_among(std::vector<std::string> files, const std::string& source) {
  std::ranges::sort(files);
  for (const std::string_view extension : kExtensions) {
    std::vector<std::string> own = files;
    std::erase_if(own, [&](const std::string& file) {
      return extension_of(file) != extension || !may_be_data(file);
    });
    if (!own.empty()) return own;
  }
  fail(ErrorKind::Unsupported, "The data set ", source,
       " has no Parquet, JSON, CSV or text; download it, and convert it to one of those.");
}

}  // namespace

bool is_hub_data(std::string_view source) { return repository_of(source).has_value(); }

std::vector<Path> fetch_hub_data(const DataName& name, Use use, const Listener& listener) {
  const auto show = [&](const DownloadProgress& download) {
    listener.progress(download.activity(), download.done, download.total);
  };
  hub::CachedModel cached(repository_of(name.source).value(), {.progress = show});
  std::vector<std::string> all;
  try {
    all = cached.all_files();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Network) throw;
    std::string_view message = error.what();
    fail(error.kind(), "There is no file or folder ", name.source, ", and no such data set can be ",
         "had from the hub (", ascii::take_until(message, ';'), "); check the name.");
  }
  std::vector<Path> paths;
  for (const std::string& file : choose_split(data_among(all, name.source), name, use, listener)) {
    if ((hub::is_offline() && !cached.has(file)) || !cached.fetch(file)) {
      fail(ErrorKind::Network, "The cache lacks ", file, " of ", name.source,
           ", and the hub does not give it; unset HF_HUB_OFFLINE, or try again.");
    }
    paths.push_back(cached.folder() / file);
  }
  return paths;
}

}  // namespace weft::data
