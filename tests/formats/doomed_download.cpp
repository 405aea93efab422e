// doomed_download MODEL REPORTS MICROSECONDS
// Downloads a model, and gets SIGKILL that long after that many reports of progress, or at the end.
// A forked test could not do this: the resolver of host names waits for its parent's thread.

#include <sys/time.h>

#include <csignal>
#include <string>

#include "formats/hub.h"

int main(int count, char** arguments) {
  if (count != 4) return 2;
  int reports = std::stoi(arguments[2]);
  const itimerval delay{.it_value = {.tv_usec = std::stoi(arguments[3])}};
  std::signal(SIGALRM, [](int) { std::raise(SIGKILL); });
  const auto count_down = [&](const weft::DownloadProgress& /*progress*/) {
    if (reports-- == 0) setitimer(ITIMER_REAL, &delay, nullptr);
  };
  count_down({});
  (void)weft::resolve_model(arguments[1], {.progress = count_down});
  std::raise(SIGKILL);
}
