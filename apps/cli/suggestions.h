#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::cli {

/// The remedy for a command that is not among `names`: the one that does that job, or that is spelt
/// nearly so.
[[nodiscard]] std::string suggestion_for(std::string_view typed,
                                         const std::vector<std::string>& names);

}  // namespace weft::cli
