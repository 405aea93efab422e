#include "server/routes.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <memory>

#include "base/fail.h"
#include "base/utf8.h"
#include "server/anthropic.h"
#include "server/choices_reply.h"
#include "server/fields.h"
#include "server/page.h"
#include "server/requests.h"
#include "server/responses.h"
#include "server/retrieval.h"

namespace weft::server {
namespace {

using Clock = std::chrono::steady_clock;

/// How soon a client that has gone is noticed while nothing is being sent to it.
constexpr std::chrono::milliseconds kWatchInterval(50);
/// Clients and proxies give up on a silent stream, and a long prompt or tool call makes no events.
constexpr std::chrono::seconds kLongestSilence(10);
/// What nginx logs for a client that left. Nobody receives it.
constexpr int kClientLeft = 499;

Response json_response(const Json& json, int status = 200) {
  return {.status = status, .content_type = "application/json", .body = json.dump()};
}

ApiError client_left() { return {kClientLeft, "The client left before the reply ended."}; }

/// Sends all that `produce` writes, small pieces together. Throws if the client stops taking them.
void send_all(const Send& send, const std::function<void(const Write&)>& produce) {
  constexpr std::size_t kFullBytes = 64U << 10U;
  std::string pending;
  const auto flush = [&] {
    if (!send(pending)) throw client_left();
    pending.clear();
  };
  produce([&](std::string_view piece) {
    pending += piece;
    if (pending.size() >= kFullBytes) flush();
  });
  flush();
}

/// A large one goes out as it is written, and so is never in memory as a whole.
Response json_response(const std::function<void(const Write&)>& produce, bool is_large) {
  Response response{.content_type = "application/json"};
  if (is_large) {
    response.stream = [produce](const Send& send) { send_all(send, produce); };
  } else {
    produce([&](std::string_view piece) { response.body += piece; });
  }
  return response;
}

std::shared_ptr<Reply> choices_reply(Order order, const ServedModel& model) {
  return std::make_shared<ChoicesReply>(std::move(order), model);
}

/// A way to ask for text.
struct Protocol {
  std::string_view path;
  Order (*read)(const Json& body, std::string_view credentials, const ServedModel& model);
  std::shared_ptr<Reply> (*reply)(Order order, const ServedModel& model);
};

constexpr auto kProtocols = std::to_array<Protocol>({
    {"/v1/chat/completions", read_chat_request, choices_reply},
    {"/v1/completions", read_completion_request, choices_reply},
    {"/v1/responses", read_responses_request, responses_reply},
    {"/v1/messages", read_messages_request, messages_reply},
});
constexpr std::string_view kCountTokens = "/v1/messages/count_tokens";
constexpr std::string_view kEmbeddings = "/v1/embeddings";
constexpr std::string_view kRerank = "/v1/rerank";

bool takes_post(std::string_view path) {
  return std::ranges::count(kProtocols, path, &Protocol::path) > 0 || path == kCountTokens ||
         path == kEmbeddings || path == kRerank;
}

std::string milliseconds_since(Clock::time_point start) {
  return concat(std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - start).count(),
                " ms");
}

void require_method(const Request& request, std::string_view method) {
  if (request.method == method || (method == "GET" && request.method == "HEAD")) return;
  throw ApiError(405, concat(request.path, " takes ", method, ", not ", request.method, '.'));
}

/// A path or a message may hold a line feed, with which a client could forge lines of the log.
std::string one_line(std::string text) {
  constexpr std::size_t kLongest = 300;
  text.resize(utf8::complete_prefix(std::string_view(text).substr(0, kLongest)));
  std::ranges::replace(text, '\n', ' ');
  return text;
}

/// Hands a job's progress to `take`, a batch at a time, until the job ends or the client leaves.
void follow(Job& job, const std::function<bool()>& is_abandoned,
            const std::function<void(const std::vector<Progress>&)>& take) {
  while (const std::optional<std::vector<Progress>> batch = job.take(kWatchInterval)) {
    if (is_abandoned()) throw client_left();
    take(*batch);
  }
}

}  // namespace

Api::Api(ApiOptions options) : options_(std::move(options)), created_(std::time(nullptr)) {
  if (options_.embedder) embedder_.emplace(*options_.embedder);
  if (options_.reranker) reranker_.emplace(*options_.reranker);
}

Api::Api(const LanguageModel& model, const Tokenizer& tokenizer, ApiOptions options)
    : Api(std::move(options)) {
  scheduler_.emplace(model, tokenizer, options_.scheduler);
  model_ = {options_.model_name,    tokenizer,
            options_.chat_template, GenerateOptions::suggested(model.config()),
            scheduler_->context(),  options_.think,
            options_.adapter_names};
}

std::optional<Refusal> Api::screen(const Request& request) {
  if (auto refusal = options_.guard.check_source(request)) return refusal;
  // A browser's preflight never has the key, and neither has a supervisor's probe. The page asks
  // for it.
  if (request.method == "OPTIONS" || request.path == "/health" || page_file(request.path))
    return std::nullopt;
  return options_.guard.check_key(request);
}

Response Api::answer(const Request& request) {
  try {
    Response response = route(request);
    response.headers.merge(options_.guard.sharing_headers(request));
    return response;
  } catch (const ApiError& error) {
    return failure(request, error);
  } catch (const Error& error) {
    // Here the library only reads the request: it renders, tokenises and checks it.
    return failure(request, {400, error.what()});
  }
}

Response Api::refuse(const Request& request, const Refusal& refusal) {
  return failure(request, {refusal.status, refusal.message, "",
                           refusal.status == 401 ? "invalid_api_key" : ""});
}

Response Api::route(const Request& request) {
  const std::string& path = request.path;
  if (request.method == "OPTIONS") return {.status = 204};
  if (takes_post(path)) {
    require_method(request, "POST");
    return post(request);
  }
  std::optional<Response> file = page_file(path);
  if (!file && path != "/health" && path != "/v1/models" && !path.starts_with("/v1/models/")) {
    throw ApiError(
        404,
        "There is no such route; Weft serves /v1/chat/completions, /v1/completions, "
        "/v1/responses, /v1/messages, /v1/embeddings, /v1/rerank, /v1/models and /health.",
        "", "unknown_url");
  }
  require_method(request, "GET");
  if (file) return std::move(*file);
  return path == "/health" ? health() : models(path);
}

Response Api::post(const Request& request) {
  const std::string& path = request.path;
  if (path == kEmbeddings || path == kRerank) return retrieve(request, path == kRerank);
  const ServedModel& model = generating_model();
  const Json body = parse_body(request.body);
  if (path == kCountTokens) return json_response(count_tokens(body, model));

  const Protocol& protocol = *std::ranges::find(kProtocols, path, &Protocol::path);
  const std::string credentials = concat(request.header("authorization").value_or(""), '\n',
                                         request.header("x-api-key").value_or(""));
  Order order = protocol.read(body, credentials, model);
  const bool streams = order.streams;
  const std::shared_ptr<Job> job = scheduler_->submit(order.tasks, streams);
  return generate(request, job, streams, protocol.reply(std::move(order), model));
}

const ServedModel& Api::generating_model() const {
  require(model_.has_value(),
          "This server only embeds or reranks; start it with a --model that generates.");
  return *model_;
}

Response Api::health() {
  const Scheduler::Status status = scheduler_ ? scheduler_->status() : Scheduler::Status();
  if (status.fault) throw ApiError(503, *status.fault);
  return json_response(
      Json::object({{"status", "ok"}, {"running", status.running}, {"waiting", status.waiting}}));
}

/// A name that no model has means the first, as it does in a request.
Response Api::models(std::string_view path) const {
  std::vector<Json> all;
  const auto add = [&](const std::string& name, std::string_view task, std::int64_t context) {
    all.push_back(Json::object({{"id", name},
                                {"object", "model"},
                                {"created", created_},
                                {"owned_by", "weft"},
                                {"task", task},
                                {"max_model_len", context}}));
  };
  if (model_) {
    add(model_->name, "generate", model_->context);
    for (const std::string& name : model_->adapters) add(name, "generate", model_->context);
  }
  if (embedder_) add(embedder_->name(), "embed", embedder_->model().max_tokens());
  if (reranker_) add(reranker_->name(), "rerank", reranker_->model().max_tokens());
  if (path == "/v1/models")
    return json_response(Json::object({{"object", "list"}, {"data", Json::array(all)}}));
  const auto named = std::ranges::find_if(
      all, [&](const Json& model) { return path == "/v1/models/" + model.get<std::string>("id"); });
  return json_response(named == all.end() ? all.at(0) : *named);
}

Response Api::generate(const Request& request, const std::shared_ptr<Job>& job, bool streams,
                       const std::shared_ptr<Reply>& reply) {
  const auto log_success = [=, this, started = Clock::now(), path = request.path] {
    const auto [prompt, cached, completion] = reply->usage();
    options_.log(concat("200 ", path, ": ", prompt, " + ", completion, " tokens (", cached,
                        " cached) in ", milliseconds_since(started)));
  };
  if (!streams) {
    follow(*job, request.is_abandoned, [&](const std::vector<Progress>& batch) {
      for (const Progress& progress : batch) reply->add(progress);
    });
    log_success();
    return json_response([reply](const Write& write) { reply->write_whole(write); },
                         reply->is_large());
  }

  const Request head{.path = request.path, .is_abandoned = request.is_abandoned};
  const auto stream = [=, this](const Send& raw_send) {
    Clock::time_point last_sent = Clock::now();
    const Send send = [&](std::string_view bytes) {
      if (bytes.empty() && Clock::now() - last_sent > kLongestSilence) bytes = ":\n\n";
      if (!bytes.empty()) last_sent = Clock::now();
      return raw_send(bytes);
    };
    try {
      follow(*job, head.is_abandoned, [&](const std::vector<Progress>& batch) {
        send_all(send, [&](const Write& write) {
          for (const Progress& progress : batch) reply->stream(progress, write);
        });
      });
      send_all(send, [&](const Write& write) { reply->end_stream(write); });
      log_success();
    } catch (const ApiError& error) {
      log_failure(head.path, error);
      send(reply->error_event(error));
    }
  };
  return {.content_type = "text/event-stream",
          .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}},
          .stream = stream};
}

Response Api::retrieve(const Request& request, bool reranks) {
  constexpr std::size_t kManyTexts = 64;
  std::optional<Embedder>& embedder = reranks ? reranker_ : embedder_;
  require(embedder.has_value(), "This server has no model for that; start it with ",
          reranks ? "a --rerank-model." : "an --embedding-model.");
  const Clock::time_point started = Clock::now();
  const Retrieved done =
      (reranks ? answer_rerank : answer_embeddings)(parse_body(request.body), *embedder, [&] {
        if (request.is_abandoned()) throw client_left();
      });
  options_.log(concat("200 ", request.path, ": ", done.texts, " texts, ", done.tokens,
                      " tokens in ", milliseconds_since(started)));
  return json_response(done.write, done.texts > kManyTexts);
}

void Api::log_failure(const std::string& path, const ApiError& error) const {
  options_.log(one_line(concat(error.status, ' ', path, ": ", error.what())));
}

Response Api::failure(const Request& request, const ApiError& error) const {
  log_failure(request.path, error);
  const bool is_anthropic = request.path.starts_with("/v1/messages");
  Response response =
      json_response(is_anthropic ? anthropic_error_json(error) : error_json(error), error.status);
  response.headers = options_.guard.sharing_headers(request);
  if (error.status == 401) response.headers["WWW-Authenticate"] = "Bearer";
  if (error.status == 405) {
    response.headers["Allow"] = takes_post(request.path) ? "POST, OPTIONS" : "GET, HEAD, OPTIONS";
  }
  if (error.status == 429) response.headers["Retry-After"] = "1";
  return response;
}

}  // namespace weft::server
