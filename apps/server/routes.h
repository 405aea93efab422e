#pragma once

#include <weft/chat.h>

#include <functional>
#include <optional>
#include <string>

#include "server/guard.h"
#include "server/http.h"
#include "server/requests.h"
#include "server/scheduler.h"

namespace weft::server {

struct ApiOptions {
  std::string model_name;
  std::optional<ChatTemplate> chat_template{};
  Guard guard{};
  SchedulerOptions scheduler{};
  /// Gets a line for each reply and each error, from any thread. It holds a client's words, so it
  /// must pass through `utf8::for_terminal` on its way to a terminal.
  std::function<void(const std::string&)> log = [](const std::string&) {};
};

/// OpenAI's API for one model.
class Api final : public Service {
 public:
  Api(const LanguageModel& model, const Tokenizer& tokenizer, ApiOptions options);

  [[nodiscard]] std::optional<Refusal> screen(const Request& request) override;
  [[nodiscard]] Response answer(const Request& request) override;
  [[nodiscard]] Response refuse(const Request& request, const Refusal& refusal) override;

 private:
  [[nodiscard]] Response route(const Request& request);
  [[nodiscard]] Response health();
  [[nodiscard]] Response generate(const Request& request, Order order);
  [[nodiscard]] Response failure(const Request& request, const ApiError& error) const;

  ApiOptions options_;
  Scheduler scheduler_;
  ServedModel model_;
  std::int64_t created_;
};

}  // namespace weft::server
