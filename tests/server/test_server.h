#pragma once

#include <gtest/gtest.h>
#include <weft/error.h>

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "client.h"
#include "server/routes.h"
#include "support/spy_device.h"

namespace weft::test {

inline constexpr std::string_view kChat = "/v1/chat/completions";
inline constexpr std::string_view kCompletions = "/v1/completions";

/// The 31 tokens of the tiny models.
[[nodiscard]] const Tokenizer& letters();
/// A tiny Llama with a context of 512, which never ends a text by itself.
[[nodiscard]] LanguageModel letter_model(const Device& device);
/// A text of that many letters, which `salt` decides.
[[nodiscard]] std::string some_text(std::size_t length, int salt);

/// Waits until `condition` holds, and tells whether it did within a minute.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);

/// A device that a test can hold up, or make fail.
class FaultyDevice {
 public:
  [[nodiscard]] const Device& device() const { return spy_.device(); }
  /// Lets only that many more programs run.
  void allow(std::int64_t programs);
  void allow_all() { allow(INT64_MAX); }
  /// The next program throws, and so does all later work if the kind is `Device`.
  void fail_with(ErrorKind kind);
  [[nodiscard]] std::int64_t programs_run();

 private:
  void before_work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::int64_t allowed_ = INT64_MAX;
  std::int64_t run_ = 0;
  std::optional<ErrorKind> fault_;
  SpyDevice spy_{{.before_work = [this] { before_work(); }}};
};

struct ServerOptions {
  server::SchedulerOptions scheduler{};
  server::Guard guard{};
  server::Limits limits{};
  bool has_template = true;
};

/// A server on a free port of 127.0.0.1. Its template writes each message as "role.content!".
class TestServer {
 public:
  explicit TestServer(const ServerOptions& options = {});
  TestServer(const LanguageModel& model, const Tokenizer& tokenizer,
             const ServerOptions& options = {});
  ~TestServer();

  [[nodiscard]] int port() const { return http_.port(); }
  /// As SIGTERM does. It does not wait.
  void stop() { should_stop_ = true; }
  [[nodiscard]] bool has_stopped() const { return has_stopped_; }

  [[nodiscard]] HttpReply get(std::string_view path, std::string_view headers = "") const;
  [[nodiscard]] HttpReply post(std::string_view path, std::string_view body,
                               std::string_view headers = "") const;
  /// Waits until /health shows that many replies running and waiting.
  [[nodiscard]] bool comes_to(int running, int waiting) const;

 private:
  server::Api api_;
  server::HttpServer http_;
  std::atomic<bool> should_stop_ = false;
  std::atomic<bool> has_stopped_ = false;
  std::thread thread_;
};

/// The body of a greedy completion.
[[nodiscard]] std::string greedy(const std::string& prompt, int tokens, bool streams = false);
/// The first choice's text, from a reply of either route, streamed or not. Throws unless it is
/// whole.
[[nodiscard]] std::string text_of(const HttpReply& reply);

/// Succeeds if `reply` is an error with that status, and with all of `words` in its body.
[[nodiscard]] testing::AssertionResult is_error(const HttpReply& reply, int status,
                                                std::initializer_list<std::string_view> words = {});

}  // namespace weft::test
