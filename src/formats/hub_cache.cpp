#include "formats/hub_cache.h"

#include <chrono>
#include <thread>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/fail.h"

namespace weft::hub {
namespace {

constexpr auto kPauseForLock = std::chrono::milliseconds(200);

Path folder_of(std::string repository) {
  const std::string cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  repository.replace(repository.find('/'), 1, "--");
  return (cache.empty() ? home() / "hub" : Path(cache)) / ("models--" + repository);
}

void write_with_folder(const Path& path, std::string_view contents) {
  create_folder(path.parent_path());
  write_file(path, contents);
}

/// Where the file system has no links, the blob itself moves into the snapshot.
void link(const Path& blob, const Path& path) {
  create_folder(path.parent_path());
  std::error_code error;
  std::filesystem::remove(path, error);  // A link whose blob was deleted.
  std::filesystem::create_symlink(blob.lexically_relative(path.parent_path()), path, error);
  if (error && !is_file(path)) rename_durably(blob, path);
}

}  // namespace

CachedModel::CachedModel(const std::string& repository)
    : repository_(repository), root_(folder_of(repository)) {
  const Path reference = root_ / "refs" / "main";
  if (is_file(reference)) commit_ = ascii::trim(read_file(reference));
  if (!is_hash(commit_, kCommitDigits)) commit_.clear();
}

bool CachedModel::has(const std::string& name) const {
  return !commit_.empty() && is_file(folder() / name);
}

bool CachedModel::lacks(const std::string& name) const {
  return !commit_.empty() && is_file(absence_marker(name));
}

bool CachedModel::exists(const std::string& name) {
  return has(name) || (!lacks(name) && describe(name).exists);
}

bool CachedModel::fetch(const std::string& name, const ResolveOptions& options) {
  if (has(name)) return true;
  if (lacks(name)) return false;
  const RemoteFile file = describe(name);
  if (!file.exists) return false;

  const Path locks = root_.parent_path() / ".locks" / root_.filename();
  create_folder(locks);
  std::optional<FileLock> lock;
  while (!(lock = FileLock::try_acquire(locks / (file.etag + ".lock")))) {
    if (options.progress) options.progress({.file = name, .total = file.size, .waiting = true});
    std::this_thread::sleep_for(kPauseForLock);
  }
  if (!has(name)) {
    const Path blob = root_ / "blobs" / file.etag;
    if (!is_file(blob)) download(file, blob, options);
    link(blob, folder() / name);
  }
  if (options.progress) options.progress({.file = name, .done = file.size, .total = file.size});
  return true;
}

Path CachedModel::absence_marker(const std::string& name) const {
  return root_ / ".no_exist" / commit_ / name;
}

RemoteFile CachedModel::describe(const std::string& name) {
  if (!client_) client_.emplace(repository_);
  RemoteFile file = client_->describe(name, commit_.empty() ? "main" : commit_);
  if (commit_.empty() && !file.commit.empty()) {
    commit_ = file.commit;
    write_with_folder(root_ / "refs" / "main", commit_);
  }
  // A 404 that names no commit may come from a proxy or a wrong endpoint, and is not remembered.
  if (!file.exists && !file.commit.empty()) write_with_folder(absence_marker(name), "");
  return file;
}

void CachedModel::download(const RemoteFile& file, const Path& blob,
                           const ResolveOptions& options) {
  create_folder(blob.parent_path());
  const Path part = blob.string() + ".incomplete";
  client_->download(file, part, [&](std::uint64_t done) {
    if (options.progress) options.progress({.file = file.name, .done = done, .total = file.size});
  });
  rename_durably(part, blob);
}

}  // namespace weft::hub
