#pragma once

#include <weft/chat.h>

#include <functional>
#include <optional>
#include <string>

#include "server/embedder.h"
#include "server/guard.h"
#include "server/http.h"
#include "server/order.h"
#include "server/reply.h"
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
  std::optional<bool> think{};               ///< For requests that do not say.
  std::vector<std::string> adapter_names{};  ///< One for each of `InferenceOptions::adapters`.
  std::optional<NamedEmbeddingModel> embedder{};
  std::optional<NamedEmbeddingModel> reranker{};
};

/// OpenAI's and Anthropic's APIs, for a model with its adapters, an embedder and a reranker.
class Api final : public Service {
 public:
  Api(const LanguageModel& model, const Tokenizer& tokenizer, ApiOptions options);
  /// One that only embeds or reranks.
  explicit Api(ApiOptions options);

  [[nodiscard]] std::optional<Refusal> screen(const Request& request) override;
  [[nodiscard]] Response answer(const Request& request) override;
  [[nodiscard]] Response refuse(const Request& request, const Refusal& refusal) override;

 private:
  [[nodiscard]] Response route(const Request& request);
  [[nodiscard]] Response post(const Request& request);
  [[nodiscard]] Response health();
  [[nodiscard]] Response models(std::string_view path) const;
  [[nodiscard]] const ServedModel& generating_model() const;
  [[nodiscard]] Response generate(const Request& request, const std::shared_ptr<Job>& job,
                                  bool streams, const std::shared_ptr<Reply>& reply);
  [[nodiscard]] Response retrieve(const Request& request, bool reranks);
  void log_failure(const std::string& path, const ApiError& error) const;
  [[nodiscard]] Response failure(const Request& request, const ApiError& error) const;

  ApiOptions options_;
  std::optional<Scheduler> scheduler_;
  std::optional<ServedModel> model_;
  std::optional<Embedder> embedder_, reranker_;
  std::int64_t created_;
};

}  // namespace weft::server
