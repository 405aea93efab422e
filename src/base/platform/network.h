#pragma once

// What a client of the network needs of the system, besides httplib.

#include <cstdint>
#include <string>

namespace weft::platform {

using SocketHandle = std::intptr_t;

/// The file with the certificates that the system trusts, or nothing where they are in no file.
[[nodiscard]] std::string system_certificates();

// Writing to a connection that the other side has closed raises SIGPIPE, which ends a process.
// Linux sends it to the thread that wrote and macOS to the process, so there are two remedies, and
// a writer uses both. Neither touches the program's handlers.

void mute_pipe_signal(SocketHandle socket);

/// Holds the signal back from the calling thread while it lives, and then discards it.
class PipeSignalBlock {
 public:
  PipeSignalBlock();
  ~PipeSignalBlock();
  PipeSignalBlock(const PipeSignalBlock&) = delete;
  PipeSignalBlock& operator=(const PipeSignalBlock&) = delete;

 private:
  [[maybe_unused]] bool was_blocked_;  ///< Windows has no such signal.
};

}  // namespace weft::platform
