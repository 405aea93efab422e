#include "base/platform/network.h"

namespace weft::platform {

// They are in the system's store, which httplib reads.
std::string system_certificates() { return ""; }

// Windows has no SIGPIPE.
void mute_pipe_signal(SocketHandle /*socket*/) {}
PipeSignalBlock::PipeSignalBlock() : was_blocked_(false) {}
PipeSignalBlock::~PipeSignalBlock() {}

}  // namespace weft::platform
