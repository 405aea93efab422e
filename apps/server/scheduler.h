#pragma once

#include <weft/generate.h>

#include <chrono>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "server/api_error.h"

namespace weft::server {

/// The texts that one request asks for. Those of a prompt are numbered one after the other.
struct Tasks {
  std::vector<std::vector<std::int32_t>> prompts;
  std::size_t choices_per_prompt = 1;
  GenerateOptions options;

  [[nodiscard]] std::size_t size() const { return prompts.size() * choices_per_prompt; }
  [[nodiscard]] std::size_t prompt_of(std::size_t task) const { return task / choices_per_prompt; }
  [[nodiscard]] bool is_first_choice(std::size_t task) const {
    return task % choices_per_prompt == 0;
  }
  /// Each choice has its own seed, and only the first scores the prompt.
  [[nodiscard]] GenerateOptions options_of(std::size_t task) const;
};

/// What a token, or the end, added to a task's generation. The first has the prompt's predictions,
/// and the last has that of an end-of-text token among its `predictions`.
struct Progress {
  std::size_t task = 0;
  Generation added;
};

/// The tasks of one request, and their progress on its way to the client's thread. Only that thread
/// holds it, so the work stops when it lets go.
class Job {
 public:
  /// A job that `streams` wakes its reader for every token, and any other only at its end.
  Job(Tasks tasks, bool streams);

  [[nodiscard]] const Tasks& tasks() const { return tasks_; }

  /// The progress since the last call, for which it waits up to `time`. Nothing once all has been
  /// taken. Throws an `ApiError` if the job has failed.
  [[nodiscard]] std::optional<std::vector<Progress>> take(std::chrono::milliseconds time);

  void add(Progress progress);
  void fail(const ApiError& error);

 private:
  const Tasks tasks_;
  const bool streams_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Progress> progress_;
  std::size_t unfinished_;
  std::optional<ApiError> error_;
};

struct SchedulerOptions {
  std::size_t parallel = 4;  ///< Tasks that run at once.
  std::size_t queue = 64;    ///< Jobs that it holds beyond `parallel`.
  InferenceOptions inference{};
};

/// Runs the tasks of all clients as one batch, on a thread of its own. A free sequence goes to the
/// job that has the fewest tasks running, and among equals to the one that has waited longest. It
/// never waits for a client. Any thread may use it.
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
  [[nodiscard]] std::shared_ptr<Job> submit(Tasks tasks, bool streams);

 private:
  /// How far a job has come. It is kept while any of its tasks runs or waits.
  struct Account {
    std::weak_ptr<Job> job;
    std::size_t next_task = 0;
    std::size_t waiting = 0;
    std::size_t running = 0;
  };

  /// A task that runs.
  struct Entry {
    std::weak_ptr<Job> job;
    std::list<Account>::iterator account;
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
  /// Closes the accounts of jobs that are done or abandoned. The mutex must be held.
  void settle();

  Device device_;
  std::size_t capacity_;
  // Only the scheduler's thread uses these, but for `BatchGenerator::check` and `context`.
  BatchGenerator generator_;
  std::vector<std::optional<Entry>> sequences_;

  std::mutex mutex_;
  std::condition_variable woken_;
  std::list<Account> accounts_;  ///< By the time of their coming or of their last start.
  std::optional<std::string> fault_;
  std::thread thread_;
};

}  // namespace weft::server
