#pragma once

// The splits of a data set. As on the hub, a word in a file's path says which it belongs to.

#include <cstdint>
#include <string>
#include <vector>

#include "data/listener.h"

namespace weft::data {

/// What data is wanted for.
enum class Use : std::uint8_t {
  Training,
  HeldOut,     ///< What `Training` leaves to validate on, which may be nothing.
  Validation,  ///< The same, or all if there are no splits.
  Testing,     ///< As `Validation`, but a test split comes before one for validation.
};

/// "SOURCE" or "SOURCE:PART", where the part narrows a folder or a data set on the hub to the files
/// that have it in their paths, as in "openai/gsm8k:main" or "openai/gsm8k:main/test".
struct DataName {
  std::string source;
  std::string part{};

  [[nodiscard]] static DataName parse(const std::string& text);
};

/// Those of a data set's `files`, which are relative paths, that serve the `use`. Throws if they
/// belong to several subsets, since those may be anything from copies to other languages.
[[nodiscard]] std::vector<std::string> choose_split(std::vector<std::string> files,
                                                    const DataName& name, Use use,
                                                    const Listener& listener);

}  // namespace weft::data
