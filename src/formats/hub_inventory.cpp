#include "formats/hub_inventory.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/fail.h"
#include "formats/gguf.h"
#include "formats/hub_cache.h"
#include "formats/hub_name.h"
#include "formats/model_folder.h"

namespace weft::hub {
namespace {

namespace fs = std::filesystem;

/// Links count for nothing, and neither does what another process has just removed.
std::uint64_t bytes_in(const Path& path) {
  std::error_code error;
  if (fs::is_symlink(path, error)) return 0;
  if (is_file(path)) return fs::file_size(path, error);
  std::uint64_t bytes = 0;
  for (const auto& entry : fs::directory_iterator(path, error)) bytes += bytes_in(entry);
  return bytes;
}

/// The GGUF models of all snapshots, by the names of their first parts. Each has its links, and the
/// blobs that no other model's links lead to.
std::map<std::string, std::set<Path>> gguf_models(const Path& root) {
  std::map<std::string, std::set<Path>> models;
  std::map<Path, std::set<std::string>> users;
  std::error_code error;
  const Path blobs = fs::weakly_canonical(root / "blobs", error);
  for (const auto& snapshot : fs::directory_iterator(root / "snapshots", error)) {
    for (const std::string& name : files_in(snapshot)) {
      const Path path = snapshot.path() / name;
      const std::string model = name.ends_with(".gguf") ? first_gguf_part(name) : "";
      if (!model.empty()) models[model].insert(path);
      const Path blob = fs::canonical(path, error);
      if (blob.parent_path() == blobs) users[blob].insert(model);
    }
  }
  for (const auto& [blob, own] : users) {
    if (own.size() == 1 && !own.begin()->empty()) models[*own.begin()].insert(blob);
  }
  return models;
}

CacheEntry entry_of(std::string name, const std::set<Path>& paths) {
  CacheEntry entry{std::move(name), 0, {paths.begin(), paths.end()}};
  for (const Path& path : paths) entry.bytes += bytes_in(path);
  return entry;
}

}  // namespace

std::vector<CacheEntry> cache_entries() {
  constexpr std::string_view kPrefix = "models/";
  constexpr std::uint64_t kBookkeeping = 4096;
  std::vector<CacheEntry> entries;
  std::error_code error;
  for (const auto& folder : fs::directory_iterator(cache_folder(), error)) {
    std::string name = folder.path().filename().string();
    for (std::size_t at = 0; (at = name.find("--")) != std::string::npos;) name.replace(at, 2, "/");
    if (name.starts_with(kPrefix)) {
      name.erase(0, kPrefix.size());
    } else if (!is_data_set(name)) {
      continue;
    }
    CacheEntry rest = entry_of(name, {folder});
    const auto models = gguf_models(folder);
    for (const auto& [file, paths] : models) {
      entries.push_back(entry_of(concat(name, ':', file), paths));
      rest.bytes -= std::min(rest.bytes, entries.back().bytes);
    }
    if (rest.bytes > kBookkeeping) entries.push_back(rest);
  }
  std::ranges::sort(entries, {}, &CacheEntry::name);
  return entries;
}

CacheEntry cache_entry(const std::string& model) {
  if (is_data_set(model) && HubName::parse(model.substr(kDataSets.size())) &&
      model.find(':') == std::string::npos && is_folder(folder_of(model))) {
    return entry_of(model, {folder_of(model)});
  }
  const std::optional<HubName> name = HubName::parse(model);
  const Path root = name ? folder_of(name->repository) : Path();
  if (name && is_folder(root)) {
    if (name->file.empty() && name->tag.empty()) return entry_of(name->repository, {root});
    const auto models = gguf_models(root);
    std::vector<std::string> files;
    files.reserve(models.size());
    for (const auto& [file, paths] : models) files.push_back(file);
    const std::string file =
        name->tag.empty() ? first_gguf_part(name->file) : file_with_tag(files, *name);
    if (models.contains(file))
      return entry_of(concat(name->repository, ':', file), models.at(file));
  }
  fail(ErrorKind::Io, "The Hugging Face cache has no model \"", model,
       "\"; `weft list` names those that it has.");
}

void remove_from_cache(const CacheEntry& entry) {
  for (const Path& path : entry.paths) remove_entry(path);
}

}  // namespace weft::hub
