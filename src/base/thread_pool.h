#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

namespace weft {

/// The cores that this process may run on.
[[nodiscard]] int available_cores();

/// Threads for loops whose iterations are independent and may take only microseconds.
class ThreadPool {
 public:
  /// `threads` counts the caller of `parallel_for`, which works too; 0 takes one per core.
  explicit ThreadPool(int threads = 0);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  [[nodiscard]] int threads() const { return static_cast<int>(workers_.size()) + 1; }

  /// Calls `body(i)` for each i below `count`, and returns when all calls have. Threads take one i
  /// at a time, in rising order. If a call throws, those not yet begun are skipped and the
  /// exception is thrown here. While the pool is busy, as in a nested loop, the caller works alone.
  template <class Body>
  void parallel_for(std::int64_t count, const Body& body) {
    run({count, &body,
         [](const void* erased, std::int64_t i) { (*static_cast<const Body*>(erased))(i); }});
  }

 private:
  struct Loop {
    std::int64_t count = 0;
    const void* body = nullptr;
    void (*call)(const void* body, std::int64_t i) = nullptr;
  };

  void run(const Loop& loop);
  void take_iterations();
  void serve();
  void stop();

  Loop loop_;
  std::exception_ptr error_;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<std::int64_t> unclaimed_ = 0;
  std::atomic<std::int64_t> unfinished_ = 0;
  /// Idle workers wait for the first of these to change, and the caller for the second.
  std::atomic<std::uint32_t> loops_started_ = 0;
  std::atomic<std::uint32_t> loops_finished_ = 0;
  std::vector<std::thread> workers_;
};

}  // namespace weft
