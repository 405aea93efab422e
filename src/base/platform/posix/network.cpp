#include "base/platform/network.h"

#include <pthread.h>
#include <sys/socket.h>

#include <csignal>

#include "base/file.h"

namespace weft::platform {
namespace {

sigset_t pipe_signal() {
  sigset_t set{};
  sigemptyset(&set);
  sigaddset(&set, SIGPIPE);
  return set;
}

/// Returns whether it was blocked before.
bool mask_pipe_signal(int change) {
  const sigset_t pipe = pipe_signal();
  sigset_t before{};
  ::pthread_sigmask(change, &pipe, &before);
  return sigismember(&before, SIGPIPE) == 1;
}

}  // namespace

std::string system_certificates() {
#ifndef __APPLE__  // There they are in the keychain, which httplib reads.
  for (const char* bundle : {"/etc/ssl/certs/ca-certificates.crt",  // Debian, Arch
                             "/etc/pki/tls/certs/ca-bundle.crt",    // Fedora, Red Hat
                             "/etc/ssl/ca-bundle.pem",              // SUSE
                             "/etc/ssl/cert.pem"}) {                // Alpine, the BSDs
    if (is_file(bundle)) return bundle;
  }
#endif
  return "";
}

void mute_pipe_signal([[maybe_unused]] SocketHandle socket) {
#ifdef SO_NOSIGPIPE
  const int on = 1;
  ::setsockopt(static_cast<int>(socket), SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof on);
#endif
}

PipeSignalBlock::PipeSignalBlock() : was_blocked_(mask_pipe_signal(SIG_BLOCK)) {}

PipeSignalBlock::~PipeSignalBlock() {
  if (was_blocked_) return;
  const sigset_t pipe = pipe_signal();
  sigset_t pending{};
  int taken = 0;
  if (::sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE) == 1) ::sigwait(&pipe, &taken);
  mask_pipe_signal(SIG_UNBLOCK);
}

}  // namespace weft::platform
