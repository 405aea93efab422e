#pragma once

#include <optional>
#include <string>

#include "formats/hub.h"
#include "formats/hub_client.h"

namespace weft::hub {

/// One model in Hugging Face's cache, which Weft shares with the Python libraries:
///
///     models--OWNER--NAME/refs/main               the commit
///                         blobs/ETAG              a file's contents
///                         snapshots/COMMIT/FILE   a link to its blob
///                         .no_exist/COMMIT/FILE   says that there is no such file
///
/// A model stays at the commit that the cache has, so that its files always belong together.
class CachedModel {
 public:
  explicit CachedModel(const std::string& repository);

  /// The snapshot's folder.
  [[nodiscard]] Path folder() const { return root_ / "snapshots" / commit_; }

  [[nodiscard]] bool has(const std::string& name) const;
  /// Whether the hub is known to have no such file.
  [[nodiscard]] bool lacks(const std::string& name) const;

  /// Whether the hub has the file, without downloading it.
  [[nodiscard]] bool exists(const std::string& name);
  /// Downloads the file unless it is here. False if the hub has none.
  bool fetch(const std::string& name, const ResolveOptions& options);

 private:
  [[nodiscard]] Path absence_marker(const std::string& name) const;
  [[nodiscard]] RemoteFile describe(const std::string& name);
  void download(const RemoteFile& file, const Path& blob, const ResolveOptions& options);

  std::string repository_;
  Path root_;
  std::string commit_;            ///< Empty until known.
  std::optional<Client> client_;  ///< Made for the first request.
};

}  // namespace weft::hub
