#pragma once

// Data sets on the Hugging Face hub, which share its cache with models.

#include <string>
#include <vector>

#include "base/file.h"
#include "data/splits.h"

namespace weft::data {

/// Whether `source` is "owner/name" or "hf.co/datasets/owner/name". A mistyped path, such as
/// "data/trian.csv", is not sent to the hub.
[[nodiscard]] bool is_hub_data(std::string_view source);

/// The files that serve the `use`, of which it downloads those that the cache lacks.
[[nodiscard]] std::vector<Path> fetch_hub_data(const DataName& name, Use use,
                                               const Listener& listener);

}  // namespace weft::data
