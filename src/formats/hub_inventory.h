#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"

// What Hugging Face's cache holds.

namespace weft::hub {

struct CacheEntry {
  std::string name;  ///< As `resolve_model` takes it: owner/name, or owner/name:FILE.gguf.
  std::uint64_t bytes = 0;
  std::vector<Path> paths;  ///< What removing it deletes.
};

/// Each model by its name. A repository of GGUF files has an entry for each of those, and one more
/// if it holds anything else.
[[nodiscard]] std::vector<CacheEntry> cache_entries();

/// All of a repository for owner/name, or else the one GGUF model that the name means. Throws if
/// the cache has no such thing.
[[nodiscard]] CacheEntry cache_entry(const std::string& model);

void remove_from_cache(const CacheEntry& entry);

}  // namespace weft::hub
