#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/hub.h"
#include "formats/hub_backoff.h"
#include "formats/hub_client.h"

namespace weft::hub {

[[nodiscard]] Path cache_folder();
/// Where the cache keeps all of a repository.
[[nodiscard]] Path folder_of(std::string repository);

/// One model or data set in Hugging Face's cache, which Weft shares with the Python libraries:
///
///     models--OWNER--NAME/refs/main               the commit
///                         blobs/ETAG              a file's contents
///                         snapshots/COMMIT/FILE   a link to its blob
///                         .no_exist/COMMIT/FILE   says that there is no such file
///
/// A model stays at the commit that the cache has, so that its files always belong together.
class CachedModel {
 public:
  CachedModel(const std::string& repository, ResolveOptions options);

  [[nodiscard]] const std::string& repository() const { return repository_; }
  /// The snapshot's folder.
  [[nodiscard]] Path folder() const { return root_ / "snapshots" / commit_; }

  [[nodiscard]] bool has(const std::string& name) const;
  /// The names of all files that the cache has, and that the hub has.
  [[nodiscard]] std::vector<std::string> files() const;
  [[nodiscard]] std::vector<std::string> files_on_hub();
  /// The latter, which the cache then remembers.
  [[nodiscard]] std::vector<std::string> all_files();
  /// Whether the hub is known to have no such file.
  [[nodiscard]] bool lacks(const std::string& name) const;
  /// Whether a file that the hub is known to have has failed to arrive.
  [[nodiscard]] bool has_failed_download() const { return has_failed_download_; }

  /// How long a question to the hub is repeated. A download always has long patience.
  void set_patience(Patience patience) { patience_ = patience; }

  /// Whether the hub has the file, without downloading it.
  [[nodiscard]] bool exists(const std::string& name);
  /// Downloads the file unless it is here. False if the hub has none.
  bool fetch(const std::string& name);
  /// The file in the cache, or else on the hub. Nothing if that has none.
  [[nodiscard]] std::optional<InputFile> open(const std::string& name);

 private:
  [[nodiscard]] Path absence_marker(const std::string& name) const;
  [[nodiscard]] const Client& client();
  [[nodiscard]] const RemoteFile& describe(const std::string& name);
  void store(const RemoteFile& file);

  std::string repository_;
  ResolveOptions options_;
  Path root_;
  std::string commit_;            ///< Empty until known.
  std::optional<Client> client_;  ///< Made for the first request.
  std::map<std::string, RemoteFile> described_;
  Patience patience_ = Patience::Long;
  bool has_failed_download_ = false;
};

}  // namespace weft::hub
