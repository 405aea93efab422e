#include "server/routes.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <memory>

#include "base/fail.h"
#include "base/utf8.h"
#include "server/fields.h"
#include "server/replies.h"

namespace weft::server {
namespace {

using Clock = std::chrono::steady_clock;

/// How soon a client that has gone is noticed while nothing is being sent to it.
constexpr std::chrono::milliseconds kWatchInterval(50);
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
Response whole_response(const std::shared_ptr<Reply>& reply) {
  Response response{.content_type = "application/json"};
  if (reply->is_large()) {
    response.stream = [reply](const Send& send) {
      send_all(send, [&](const Write& write) { reply->write_whole(write); });
    };
  } else {
    reply->write_whole([&](std::string_view piece) { response.body += piece; });
  }
  return response;
}

bool generates(std::string_view path) {
  return path == "/v1/chat/completions" || path == "/v1/completions";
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

Api::Api(const LanguageModel& model, const Tokenizer& tokenizer, ApiOptions options)
    : options_(std::move(options)),
      scheduler_(model, tokenizer, options_.scheduler),
      model_{options_.model_name, tokenizer, options_.chat_template,
             GenerateOptions::suggested(model.config()), scheduler_.context()},
      created_(std::time(nullptr)) {}

std::optional<Refusal> Api::screen(const Request& request) {
  if (auto refusal = options_.guard.check_source(request)) return refusal;
  // A browser's preflight never has the key, and neither has a supervisor's probe.
  if (request.method == "OPTIONS" || request.path == "/health") return std::nullopt;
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
  if (generates(path)) {
    require_method(request, "POST");
    const auto read = path == "/v1/completions" ? read_completion_request : read_chat_request;
    Order order =
        read(parse_body(request.body), request.header("authorization").value_or(""), model_);
    return generate(request, std::move(order));
  }
  if (path == "/v1/models" || path.starts_with("/v1/models/")) {
    require_method(request, "GET");
    const Json model = model_json(model_, created_);
    if (path != "/v1/models") return json_response(model);
    return json_response(Json::object({{"object", "list"}, {"data", Json::array().push(model)}}));
  }
  if (path == "/health") {
    require_method(request, "GET");
    return health();
  }
  throw ApiError(404,
                 "There is no such route; Weft serves /v1/chat/completions, /v1/completions, "
                 "/v1/models and /health.",
                 "", "unknown_url");
}

Response Api::health() {
  const Scheduler::Status status = scheduler_.status();
  if (status.fault) throw ApiError(503, *status.fault);
  return json_response(
      Json::object({{"status", "ok"}, {"running", status.running}, {"waiting", status.waiting}}));
}

Response Api::generate(const Request& request, Order order) {
  const bool streams = order.streams;
  const std::shared_ptr<Job> job = scheduler_.submit(order.tasks, streams);
  const auto reply = std::make_shared<Reply>(std::move(order), model_);
  const auto log_success = [=, this, started = Clock::now(), path = request.path] {
    const auto time = std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - started);
    options_.log(concat("200 ", path, ": ", reply->summary(), " in ", time.count(), " ms"));
  };

  if (!streams) {
    follow(*job, request.is_abandoned, [&](const std::vector<Progress>& batch) {
      for (const Progress& progress : batch) reply->add(progress);
    });
    log_success();
    return whole_response(reply);
  }
  const Request head{.path = request.path, .is_abandoned = request.is_abandoned};
  const auto stream = [=, this](const Send& send) {
    try {
      follow(*job, head.is_abandoned, [&](const std::vector<Progress>& batch) {
        send_all(send, [&](const Write& write) {
          for (const Progress& progress : batch) reply->stream(progress, write);
        });
      });
      send_all(send, [&](const Write& write) { reply->end_stream(write); });
      log_success();
    } catch (const ApiError& error) {
      send(concat("data: ", failure(head, error).body, "\n\n"));
    }
  };
  return {.content_type = "text/event-stream",
          .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}},
          .stream = stream};
}

Response Api::failure(const Request& request, const ApiError& error) const {
  options_.log(one_line(concat(error.status, ' ', request.path, ": ", error.what())));
  Response response = json_response(error_json(error), error.status);
  response.headers = options_.guard.sharing_headers(request);
  if (error.status == 401) response.headers["WWW-Authenticate"] = "Bearer";
  if (error.status == 405) {
    response.headers["Allow"] = generates(request.path) ? "POST, OPTIONS" : "GET, HEAD, OPTIONS";
  }
  if (error.status == 429) response.headers["Retry-After"] = "1";
  return response;
}

}  // namespace weft::server
