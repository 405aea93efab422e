#pragma once

#include <ctime>
#include <string>

namespace weft::platform {

/// The cores that the system lets this process use. On Apple Silicon only the performance cores
/// count, since a loop ends with its slowest thread.
[[nodiscard]] int allowed_cores();
/// Asks the system to keep the calling thread on such cores.
void prefer_performance_cores();
/// False in a browser's worker.
[[nodiscard]] bool can_start_threads();

/// Whether this is an ARM processor with the SDOT instruction.
[[nodiscard]] bool has_byte_dot_products();

/// The value of an environment variable, or nothing.
[[nodiscard]] std::string variable(const char* name);
/// The running program's own file, or nothing if the system does not tell.
[[nodiscard]] std::string program_file();
/// The user's own folder, or nothing if there is none.
[[nodiscard]] std::string home_folder();

/// `time` in the user's time zone. Any thread may call this.
[[nodiscard]] std::tm local_time(std::time_t time);

}  // namespace weft::platform
