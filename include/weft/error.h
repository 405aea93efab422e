#pragma once

#include <weft/detail/export.h>

#include <cstdint>
#include <stdexcept>
#include <string>

namespace weft {

/// What went wrong, for callers that react to some failures and not to others.
enum class ErrorKind : std::uint8_t {
  InvalidArgument,  ///< A wrong shape, type, value or setting.
  InvalidFile,      ///< A file that is damaged, or is not what it should be.
  Io,               ///< A file that cannot be found, read or written.
  Network,          ///< A download that failed.
  OutOfMemory,      ///< More memory is needed than the device or its budget allows.
  Device,           ///< No such device, a lost device, or a shader that it rejects.
  Unsupported,      ///< Valid, but beyond what Weft or this device does.
  Numeric,          ///< A computation left the finite numbers.
};

/// The one exception that Weft throws. Its message is a sentence with the cause and the remedy.
class WEFT_API Error : public std::runtime_error {
 public:
  /// `what()` then gives `message`.
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  /// The sort of failure. Unlike the message, it stays the same from version to version.
  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace weft
