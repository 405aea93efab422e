#include "server/scheduler.h"

#include <weft/error.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/fail.h"

namespace weft::server {
namespace {

/// How often an idle device is asked whether it is still there.
constexpr std::chrono::seconds kProbeInterval(1);

template <class T>
std::vector<T> from(const std::vector<T>& values, std::size_t first) {
  return {values.begin() + std::min(first, values.size()), values.end()};
}

/// An exception's copies share its text, by a count that ThreadSanitizer cannot see.
ApiError unshared(const ApiError& error) { return {error.status, error.what()}; }

bool has_kind(const std::exception& error, ErrorKind kind) {
  const auto* own = dynamic_cast<const Error*>(&error);
  return own != nullptr && own->kind() == kind;
}

}  // namespace

GenerateOptions Tasks::options_of(std::size_t task) const {
  GenerateOptions own = options;
  own.seed += task % choices_per_prompt;
  own.prompt_logprobs = options.prompt_logprobs && is_first_choice(task);
  return own;
}

Job::Job(Tasks tasks, bool streams)
    : tasks_(std::move(tasks)), streams_(streams), unfinished_(tasks_.size()) {}

std::optional<std::vector<Progress>> Job::take(std::chrono::milliseconds time) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, time,
                    [&] { return error_ || unfinished_ == 0 || (streams_ && !progress_.empty()); });
  if (progress_.empty() && error_) throw unshared(*error_);
  if (progress_.empty() && unfinished_ == 0) return std::nullopt;
  return std::exchange(progress_, {});
}

void Job::add(Progress progress) {
  std::unique_lock lock(mutex_);
  if (error_) return;
  if (progress.added.finish_reason) --unfinished_;
  progress_.push_back(std::move(progress));
  const bool wakes = streams_ || unfinished_ == 0;
  lock.unlock();
  if (wakes) changed_.notify_one();
}

void Job::fail(const ApiError& error) {
  const std::lock_guard lock(mutex_);
  if (!error_) error_ = unshared(error);
  changed_.notify_one();
}

Scheduler::Scheduler(const LanguageModel& model, const Tokenizer& tokenizer,
                     const SchedulerOptions& options)
    : device_(model.device()),
      capacity_(options.parallel + options.queue),
      generator_(model, tokenizer, options.parallel, options.inference),
      sequences_(options.parallel) {
  generator_.warm_up();
  thread_ = std::thread([this] { work(); });
}

Scheduler::~Scheduler() {
  {
    const std::lock_guard lock(mutex_);
    if (!fault_) fault_ = "The server is stopping.";
  }
  woken_.notify_one();
  thread_.join();
}

Scheduler::Status Scheduler::status() {
  const std::lock_guard lock(mutex_);
  settle();
  Status status{.fault = fault_};
  for (const Account& account : accounts_) {
    status.running += account.running;
    status.waiting += account.waiting;
  }
  return status;
}

std::shared_ptr<Job> Scheduler::submit(Tasks tasks, bool streams) {
  for (const auto& prompt : tasks.prompts) generator_.check(prompt, tasks.options);
  auto job = std::make_shared<Job>(std::move(tasks), streams);

  const std::lock_guard lock(mutex_);
  if (fault_) throw ApiError(503, *fault_);
  settle();
  if (accounts_.size() >= capacity_) {
    throw ApiError(429, "The server's queue is full; try again shortly.", "",
                   "rate_limit_exceeded");
  }
  accounts_.push_back({.job = job, .waiting = job->tasks().size()});
  woken_.notify_one();
  return job;
}

void Scheduler::work() {
  while (true) {
    if (const std::optional<std::string> fault = status().fault) {
      shut_down(*fault);
      return;
    }
    try {
      const std::vector<std::size_t> admitted = admit();
      for (const std::size_t sequence : admitted) start(sequence);
      step();
    } catch (const std::exception& error) {
      recover(error);
    }
  }
}

std::vector<std::size_t> Scheduler::admit() {
  std::unique_lock lock(mutex_);
  const auto has_news = [&] { return !accounts_.empty() || fault_; };
  if (!woken_.wait_for(lock, kProbeInterval, has_news)) {
    lock.unlock();
    device_.synchronize();
    return {};
  }
  std::vector<std::size_t> admitted;
  const auto rank = [](const Account& own) { return std::pair(own.waiting == 0, own.running); };
  for (std::size_t i = 0; i < sequences_.size(); ++i) {
    if (sequences_[i]) continue;
    const auto next = std::ranges::min_element(accounts_, {}, rank);
    if (next == accounts_.end() || next->waiting == 0) break;
    sequences_[i] = {.job = next->job, .account = next, .task = next->next_task++};
    --next->waiting;
    ++next->running;
    accounts_.splice(accounts_.end(), accounts_, next);
    admitted.push_back(i);
  }
  return admitted;
}

void Scheduler::start(std::size_t sequence) {
  const std::shared_ptr<Job> job = sequences_[sequence]->job.lock();
  if (!job) {
    vacate(sequence);
    return;
  }
  const Tasks& tasks = job->tasks();
  const std::size_t task = sequences_[sequence]->task;
  generator_.start(sequence, tasks.prompts[tasks.prompt_of(task)], tasks.options_of(task));
  report(sequence, "");  // One that leaves no room for a token has ended already.
}

void Scheduler::step() {
  for (std::size_t i = 0; i < sequences_.size(); ++i) {
    if (sequences_[i] && sequences_[i]->job.expired()) generator_.cancel(i);
  }
  for (BatchGenerator::Piece& piece : generator_.next()) {
    if (sequences_[piece.sequence]) report(piece.sequence, std::move(piece.text));
  }
}

void Scheduler::report(std::size_t sequence, std::string text) {
  Entry& entry = *sequences_[sequence];
  const Generation& result = generator_.result(sequence);
  if (result.ids.size() == entry.tokens_sent && !result.finish_reason) return;
  Progress progress{entry.task,
                    {.ids = from(result.ids, entry.tokens_sent),
                     .text = std::move(text),
                     .finish_reason = result.finish_reason,
                     .reused_tokens = result.reused_tokens,
                     .predictions = from(result.predictions, entry.tokens_sent),
                     .stop = result.stop}};
  if (entry.tokens_sent == 0) progress.added.prompt_predictions = result.prompt_predictions;
  if (result.end_prediction) progress.added.predictions.push_back(*result.end_prediction);
  entry.tokens_sent = result.ids.size();
  // A client that hears of the end must find its place free for its next request.
  const std::shared_ptr<Job> job = result.finish_reason ? vacate(sequence) : entry.job.lock();
  if (job) job->add(std::move(progress));
}

void Scheduler::recover(const std::exception& error) {
  if (has_kind(error, ErrorKind::Device)) {
    const std::lock_guard lock(mutex_);
    fault_ = concat("The device has failed, so restart the server. ", error.what());
    return;
  }
  // Logits that are not numbers, or a grammar that cannot be followed, end only their own
  // sequences.
  const auto has_ended = [&](std::size_t i) {
    return sequences_[i] && generator_.result(i).finish_reason;
  };
  const bool is_grammars =
      has_kind(error, ErrorKind::Unsupported) &&
      std::ranges::any_of(std::views::iota(std::size_t{0}, sequences_.size()), has_ended);
  const bool is_local = is_grammars || has_kind(error, ErrorKind::Numeric);
  for (std::size_t i = 0; i < sequences_.size(); ++i) {
    if (sequences_[i] && (!is_local || has_ended(i))) {
      fail_running(i, {is_grammars ? 400 : 500, error.what()});
    }
  }
}

std::shared_ptr<Job> Scheduler::vacate(std::size_t sequence) {
  const Entry entry = *std::exchange(sequences_[sequence], std::nullopt);
  const std::lock_guard lock(mutex_);
  --entry.account->running;
  settle();
  return entry.job.lock();
}

void Scheduler::fail_running(std::size_t sequence, const ApiError& error) {
  generator_.cancel(sequence);
  if (const std::shared_ptr<Job> job = vacate(sequence)) job->fail(error);
}

void Scheduler::shut_down(const std::string& reason) {
  const ApiError error(503, reason);
  for (std::size_t i = 0; i < sequences_.size(); ++i) {
    if (sequences_[i]) fail_running(i, error);
  }
  const std::lock_guard lock(mutex_);
  for (const Account& account : std::exchange(accounts_, {})) {
    if (const std::shared_ptr<Job> job = account.job.lock()) job->fail(error);
  }
}

void Scheduler::settle() {
  for (Account& account : accounts_) {
    if (account.job.expired()) account.waiting = 0;
  }
  accounts_.remove_if([](const Account& own) { return own.running + own.waiting == 0; });
}

}  // namespace weft::server
