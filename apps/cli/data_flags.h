#pragma once

// The flags that say what the data is, which `train` and `eval` share.

#include <optional>
#include <string>
#include <vector>

#include "flags.h"

namespace weft::cli {

using Words = std::optional<std::vector<std::string>>;

[[nodiscard]] Flag paths_flag(const std::string& name, Words& target, const std::string& help);
/// Takes `A,B` as well as `A B`.
[[nodiscard]] Flag names_flag(const std::string& name, const std::string& value_name, Words& target,
                              const std::string& help);
[[nodiscard]] Flag columns_flag(Words& target);
[[nodiscard]] Flag roles_flag(Words& target);

}  // namespace weft::cli
