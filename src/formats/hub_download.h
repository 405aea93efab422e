#pragma once

#include "formats/hub.h"
#include "formats/hub_client.h"

// Transfers of files that the hub has described. They go on after setbacks, from where they were.

namespace weft::hub {

/// Completes the file at `path`, which may hold its beginning already, and checks it.
void download(const Client& client, const RemoteFile& file, const Path& path,
              const ResolveOptions& options);

/// A file that stays on the hub: reading a part of it transfers that part.
[[nodiscard]] InputFile open_remote(const Client& client, const RemoteFile& file,
                                    const ResolveOptions& options);

}  // namespace weft::hub
