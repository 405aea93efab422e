#pragma once

#include <string>

#include "formats/hub.h"
#include "formats/hub_cache.h"

// Which files of a repository a model needs. Other programs fill the same cache with the files that
// they need, so no file's presence says anything about another's.

namespace weft::hub {

/// Whether `folder` has a vocabulary in any of the formats that Weft reads.
[[nodiscard]] bool has_vocabulary(const Path& folder);

/// Whether the cache has the least that is of use: a model can do without its tokenizer.
[[nodiscard]] bool is_usable(const CachedModel& model, ModelFiles files);

/// Whether the cache is usable, and may stand in for a hub that does not answer.
[[nodiscard]] bool is_safe_without_hub(const CachedModel& model, ModelFiles files);

/// Fetches each of `options.files` that the cache neither has nor knows to be absent.
void fetch_files(CachedModel& model, const ResolveOptions& options);

/// Fetches only the small files that describe the weights.
void fetch_description(CachedModel& model);

}  // namespace weft::hub
