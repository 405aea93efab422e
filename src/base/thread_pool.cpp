#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "base/compiler.h"
#include "base/fail.h"
#include "base/platform/system.h"

namespace weft {
namespace {

/// Waking a thread takes tens of microseconds, longer than the gap between two kernels, so a thread
/// spins before it sleeps. But where threads outnumber the free cores, it may be spinning on the
/// core that the awaited one needs. Its patience therefore shrinks whenever it was in vain.
void await_change(const std::atomic<std::uint32_t>& counter, std::uint32_t seen) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::nanoseconds kLeast = std::chrono::microseconds(10);
  constexpr std::chrono::nanoseconds kMost = std::chrono::milliseconds(1);
  thread_local std::chrono::nanoseconds patience = kLeast;

  if (counter.load() != seen) return;
  const auto deadline = Clock::now() + patience;
  while (counter.load() == seen && Clock::now() < deadline) pause_core();
  patience =
      std::clamp(counter.load() == seen ? patience / 2 : patience + patience / 2, kLeast, kMost);
  counter.wait(seen);
}

}  // namespace

int available_cores() { return platform::can_start_threads() ? platform::allowed_cores() : 1; }

ThreadPool::ThreadPool(int threads) {
  require(threads >= 0, "Cannot run on ", threads, " threads; give 0 for one per core.");
  if (threads == 0 || !platform::can_start_threads()) threads = available_cores();
  try {
    for (int i = 1; i < threads; ++i) workers_.emplace_back([this] { serve(); });
  } catch (const std::system_error&) {
    stop();
    fail(ErrorKind::OutOfMemory, "The system cannot start ", threads, " threads; ask for fewer.");
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++loops_started_;
  loops_started_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(const Loop& loop) {
  if (loop.count <= 1 || workers_.empty() || busy_.exchange(true)) {
    for (std::int64_t i = 0; i < loop.count; ++i) loop.call(loop.body, i);
    return;
  }
  const std::uint32_t finished = loops_finished_;
  loop_ = loop;
  failed_ = false;
  unfinished_ = loop.count;
  unclaimed_ = loop.count;
  ++loops_started_;
  loops_started_.notify_all();

  // The caller waits for iterations, not for workers: one that wakes late delays nobody.
  take_iterations();
  await_change(loops_finished_, finished);

  const std::exception_ptr error = std::exchange(error_, nullptr);
  busy_ = false;
  if (error) std::rethrow_exception(error);
}

void ThreadPool::take_iterations() {
  for (std::int64_t left = unclaimed_; left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    // The claim keeps the loop from ending, so only now is it safe to read.
    try {
      if (!failed_) loop_.call(loop_.body, loop_.count - left);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
    if (--unfinished_ == 0) {
      ++loops_finished_;
      loops_finished_.notify_one();
    }
    left = unclaimed_;
  }
}

void ThreadPool::serve() {
  platform::prefer_performance_cores();
  while (true) {
    const std::uint32_t started = loops_started_;
    if (stopping_) return;
    take_iterations();
    await_change(loops_started_, started);
  }
}

}  // namespace weft
