#pragma once

// The standard streams, as exact bytes and without a buffer.

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <system_error>

namespace weft::platform {

enum class Stream : std::uint8_t { Input = 0, Output = 1, Errors = 2 };

[[nodiscard]] bool is_terminal(Stream stream);
/// Has a terminal obey the escape sequences for colours and the cursor, and returns whether it
/// does.
[[nodiscard]] bool enable_escapes(Stream stream);

/// Writes all of `bytes`, or tells why not.
[[nodiscard]] std::error_code write_to(Stream stream, std::string_view bytes);

/// Waits for input and adds what has come to `bytes`, which is nothing at the input's end.
[[nodiscard]] std::error_code read_input(std::string& bytes);
/// Whether a terminal has input within `time`.
[[nodiscard]] bool input_comes_within(std::chrono::milliseconds time);

}  // namespace weft::platform
