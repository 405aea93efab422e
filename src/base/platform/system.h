#pragma once

#include <ctime>
#include <string>

namespace weft::platform {

/// The cores that the system lets this process use.
[[nodiscard]] int allowed_cores();
/// False in a browser's worker.
[[nodiscard]] bool can_start_threads();

/// The user's own folder, or nothing if there is none.
[[nodiscard]] std::string home_folder();

/// `time` in the user's time zone. Any thread may call this.
[[nodiscard]] std::tm local_time(std::time_t time);

}  // namespace weft::platform
