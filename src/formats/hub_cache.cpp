#include "formats/hub_cache.h"

#include <chrono>
#include <fstream>
#include <thread>
#include <utility>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/fail.h"
#include "formats/hub_download.h"
#include "formats/json_file.h"
#include "formats/model_folder.h"

namespace weft::hub {
namespace {

constexpr auto kPauseForLock = std::chrono::milliseconds(200);

/// A marker only saves a later request, so a cache that is read-only does without it.
void try_to_mark(const Path& path) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  const std::ofstream marker(path);
}

/// Where links are not to be had, as on Windows outside its developer mode, the blob itself moves
/// into the snapshot. Python's client does the same.
void link(const Path& blob, const Path& path) {
  create_folder(path.parent_path());
  std::error_code error;
  std::filesystem::remove(path, error);  // A link whose blob was deleted.
  std::filesystem::create_symlink(blob.lexically_relative(path.parent_path()), path, error);
  if (error && !is_file(path)) rename_durably(blob, path);
}

}  // namespace

Path cache_folder() {
  const std::string cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return cache.empty() ? home() / "hub" : Path(cache);
}

Path folder_of(std::string repository) {
  if (!is_data_set(repository)) repository.insert(0, "models/");
  for (std::size_t at = 0; (at = repository.find('/')) != std::string::npos;)
    repository.replace(at, 1, "--");
  return cache_folder() / repository;
}

CachedModel::CachedModel(const std::string& repository, ResolveOptions options)
    : repository_(repository), options_(std::move(options)), root_(folder_of(repository)) {
  const Path reference = root_ / "refs" / "main";
  if (is_file(reference)) commit_ = ascii::trim(read_file(reference));
  if (!is_hash(commit_, kCommitDigits)) commit_.clear();
}

bool CachedModel::has(const std::string& name) const {
  return !commit_.empty() && is_file(folder() / name);
}

std::vector<std::string> CachedModel::files() const {
  return commit_.empty() ? std::vector<std::string>() : files_in(folder());
}

std::vector<std::string> CachedModel::files_on_hub() {
  return Backoff(repository_, options_, patience_).run([&] {
    return client().list(commit_.empty() ? "main" : commit_);
  });
}

// Other programs fill the cache in part and keep no list, so their files count only when offline.
std::vector<std::string> CachedModel::all_files() {
  const auto list = [this] { return root_ / ".files" / (commit_ + ".json"); };
  if (is_file(list())) return read_json_file(list()).as<std::vector<std::string>>();
  if (is_offline()) {
    if (commit_.empty()) fail(ErrorKind::Network, "HF_HUB_OFFLINE is set; unset it.");
    return files();
  }
  if (commit_.empty()) std::ignore = exists(".gitattributes");  // Any answer names the commit.
  std::vector<std::string> names = files_on_hub();
  if (commit_.empty()) return names;
  create_folder(list().parent_path());
  write_file(list(), Json::array(names).dump());
  return names;
}

bool CachedModel::lacks(const std::string& name) const {
  return !commit_.empty() && is_file(absence_marker(name));
}

bool CachedModel::exists(const std::string& name) {
  return has(name) || (!lacks(name) && describe(name).exists);
}

bool CachedModel::fetch(const std::string& name) {
  if (has(name)) return true;
  if (!exists(name)) return false;
  has_failed_download_ = true;
  store(describe(name));
  has_failed_download_ = false;
  return true;
}

std::optional<InputFile> CachedModel::open(const std::string& name) {
  if (!exists(name)) return std::nullopt;
  return has(name) ? InputFile(folder() / name) : open_remote(client(), describe(name), options_);
}

Path CachedModel::absence_marker(const std::string& name) const {
  return root_ / ".no_exist" / commit_ / name;
}

const Client& CachedModel::client() { return client_ ? *client_ : client_.emplace(repository_); }

const RemoteFile& CachedModel::describe(const std::string& name) {
  if (const auto known = described_.find(name); known != described_.end()) return known->second;
  RemoteFile file = Backoff(name, options_, patience_).run([&] {
    return client().describe(name, commit_.empty() ? "main" : commit_);
  });
  if (commit_.empty() && !file.commit.empty()) {
    commit_ = file.commit;
    create_folder(root_ / "refs");
    write_file(root_ / "refs" / "main", commit_);
  }
  if (!file.exists && !file.commit.empty()) try_to_mark(absence_marker(name));
  return described_.emplace(name, std::move(file)).first->second;
}

void CachedModel::store(const RemoteFile& file) {
  const auto report = [&](const DownloadProgress& progress) {
    if (options_.progress) options_.progress(progress);
  };
  const Path locks = root_.parent_path() / ".locks" / root_.filename();
  create_folder(locks);
  std::optional<FileLock> lock;
  while (!(lock = FileLock::try_acquire(locks / (file.etag + ".lock")))) {
    report({.file = file.name, .total = file.size, .waiting = true});
    std::this_thread::sleep_for(kPauseForLock);
  }
  if (!has(file.name)) {
    const Path blob = root_ / "blobs" / file.etag;
    if (!is_file(blob)) {
      create_folder(blob.parent_path());
      const Path part = blob.string() + ".incomplete";
      download(client(), file, part, options_);
      rename_durably(part, blob);
    }
    link(blob, folder() / file.name);
  }
  report({.file = file.name, .done = file.size, .total = file.size});
}

}  // namespace weft::hub
