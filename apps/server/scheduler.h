#pragma once

#include <weft/generate.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "server/api_error.h"

namespace weft::server {

/// One text to generate.
struct Task {
  std::vector<std::int32_t> prompt;
  GenerateOptions options;
};

/// What a token, or the end, added to a task's generation. The first has the prompt's predictions.
struct Progress {
  std::size_t task = 0;
  Generation added;
};

/// The tasks of one request, and their progress on its way to the client's thread. Only that thread
/// holds it, so the work stops when it lets go.
class Job {
 public:
  /// A job that `streams` wakes its reader for every token, and any other only at its end.
  Job(std::vector<Task> tasks, bool streams);

  [[nodiscard]] const std::vector<Task>& tasks() const { return tasks_; }

  /// The progress since the last call, for which it waits up to `time`. Nothing once all has been
  /// taken. Throws an `ApiError` if the job has failed.
  [[nodiscard]] std::optional<std::vector<Progress>> take(std::chrono::milliseconds time);

  void add(Progress progress);
  void fail(const ApiError& error);

 private:
  const std::vector<Task> tasks_;
  const bool streams_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Progress> progress_;
  std::size_t unfinished_;
  std::optional<ApiError> error_;
};

struct SchedulerOptions {
  std::size_t parallel = 4;  ///< Tasks that run at once.
  std::size_t queue = 64;    ///< Tasks that may wait.
  InferenceOptions inference{};
};

/// Runs the tasks of all clients as one batch, in the order of their coming, on a thread of its
/// own. It never waits for a client. Any thread may use it.
class Scheduler {
 public:
  struct Status {
    std::size_t running = 0;
    std::size_t waiting = 0;
    std::optional<std::string> fault;  ///< Why the device can work no more.
  };

  /// Returns when every shader is compiled.
  Scheduler(const LanguageModel& model, const Tokenizer& tokenizer,
            const SchedulerOptions& options);
  /// Fails the jobs that are left.
  ~Scheduler();

  [[nodiscard]] std::int64_t context() const { return generator_.context(); }
  [[nodiscard]] Status status();

  /// Queues all of `tasks`, or else none and throws: an `Error` for a task that cannot be done, and
  /// an `ApiError` if there is no room or no device.
  [[nodiscard]] std::shared_ptr<Job> submit(std::vector<Task> tasks, bool streams);

 private:
  struct Entry {
    std::weak_ptr<Job> job;
    std::size_t task = 0;
    std::size_t tokens_sent = 0;
  };

  void work();
  /// Moves waiting tasks to free sequences, and returns those. Waits a while if all is idle.
  [[nodiscard]] std::vector<std::size_t> admit();
  void start(std::size_t sequence);
  void step();
  void report(std::size_t sequence, std::string text);
  void recover(const std::exception& error);
  /// Frees a sequence, and returns its job if that is still wanted.
  std::shared_ptr<Job> vacate(std::size_t sequence);
  void fail_running(std::size_t sequence, const ApiError& error);
  /// Fails every job.
  void shut_down(const std::string& reason);
  void drop_abandoned();

  Device device_;
  std::size_t capacity_;
  // Only the scheduler's thread uses these, but for `BatchGenerator::check` and `context`.
  BatchGenerator generator_;
  std::vector<std::optional<Entry>> sequences_;

  std::mutex mutex_;
  std::condition_variable woken_;
  std::deque<Entry> waiting_;
  std::size_t running_ = 0;
  std::optional<std::string> fault_;
  std::thread thread_;
};

}  // namespace weft::server
