#pragma once

#include <future>
#include <memory>
#include <mutex>
#include <utility>

namespace weft {

/// `std::async` for work that may end at once. MinGW's GCC starts a thread, and then reads its
/// handle from memory that the thread frees as it ends. Joining a stray handle can take for ever,
/// so here the work begins only when its creator has the handle.
template <class Work>
auto start_task(Work work, std::launch policy = std::launch::async) {
  const auto gate = std::make_shared<std::mutex>();
  const std::scoped_lock closed(*gate);
  return std::async(policy, [gate, work = std::move(work)]() mutable {
    gate->lock();
    gate->unlock();
    return work();
  });
}

}  // namespace weft
