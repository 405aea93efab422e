#include "test_server.h"

#include <algorithm>
#include <chrono>

#include "base/fail.h"
#include "oracle/tiny_llama.h"
#include "support/devices.h"

namespace weft::test {
namespace {

constexpr std::string_view kTemplate =
    "{% for m in messages %}{{ m.role }}.{{ m.content }}!{% endfor %}{{ ending | default('?') }}";

server::ApiOptions api_options(const Tokenizer& tokenizer, const ServerOptions& options) {
  server::ApiOptions api{
      .model_name = "tiny", .guard = options.guard, .scheduler = options.scheduler};
  if (options.has_template) api.chat_template.emplace(tokenizer, kTemplate);
  return api;
}

std::string text_in(const Json& reply) {
  if (reply.at("choices").items().empty()) return "";
  const Json& choice = reply.at("choices").items()[0];
  if (choice.find("text") != nullptr) return choice.get<std::string>("text");
  return choice.at(choice.find("delta") ? "delta" : "message").get<std::string>("content", "");
}

}  // namespace

const Tokenizer& letters() {
  static const Tokenizer tokenizer = Tokenizer::characters("abcdefghijklmnopqrstuvwxyz .,!?");
  return tokenizer;
}

LanguageModel letter_model(const Device& device) {
  ModelConfig config = llama_config("llama2");
  config.context = 512;
  config.bos_id = -1;
  config.eos_ids.clear();
  return tiny_llama(config, device);
}

std::string some_text(std::size_t length, int salt) {
  return letters().decode(tiny_tokens(static_cast<int>(length), salt));
}

bool eventually(const std::function<bool()>& condition) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

void FaultyDevice::allow(std::int64_t programs) {
  const std::lock_guard lock(mutex_);
  allowed_ = programs;
  changed_.notify_all();
}

void FaultyDevice::fail_with(ErrorKind kind) {
  const std::lock_guard lock(mutex_);
  fault_ = kind;
}

std::int64_t FaultyDevice::programs_run() {
  const std::lock_guard lock(mutex_);
  return run_;
}

void FaultyDevice::before_work() {
  std::unique_lock lock(mutex_);
  // A test that fails while it holds the device must still come to an end.
  if (!changed_.wait_for(lock, std::chrono::minutes(2), [&] { return allowed_ > 0; })) {
    allowed_ = INT64_MAX;
  }
  --allowed_;
  ++run_;
  if (!fault_) return;
  const ErrorKind kind = *fault_;
  if (kind != ErrorKind::Device) fault_.reset();
  fail(kind, "A fault on purpose.");
}

TestServer::TestServer(const ServerOptions& options)
    : TestServer(letter_model(device()), letters(), options) {}

TestServer::TestServer(const LanguageModel& model, const Tokenizer& tokenizer,
                       const ServerOptions& options)
    : api_(model, tokenizer, api_options(tokenizer, options)),
      http_("127.0.0.1", 0, options.limits),
      thread_([this] {
        http_.serve(api_, [this] { return should_stop_.load(); });
        has_stopped_ = true;
      }) {}

TestServer::~TestServer() {
  stop();
  thread_.join();
}

HttpReply TestServer::get(std::string_view path, std::string_view headers) const {
  return Client(port()).ask(http_request("GET", path, "", headers));
}

HttpReply TestServer::post(std::string_view path, std::string_view body,
                           std::string_view headers) const {
  return Client(port()).ask(http_request("POST", path, body, headers));
}

bool TestServer::comes_to(int running, int waiting) const {
  return eventually([&] {
    const Json health = get("/health").json();
    return health.get<int>("running") == running && health.get<int>("waiting") == waiting;
  });
}

std::string greedy(const std::string& prompt, int tokens, bool streams) {
  return Json::object(
             {{"prompt", prompt}, {"max_tokens", tokens}, {"temperature", 0}, {"stream", streams}})
      .dump();
}

std::string text_of(const HttpReply& reply) {
  require(reply.status == 200, "status ", reply.status, ": ", reply.body);
  if (!reply.body.starts_with("data: ")) return text_in(reply.json());
  std::vector<std::string> events = reply.events();
  require(events.back() == "[DONE]", "the stream ends with ", events.back());
  events.pop_back();
  std::string text;
  for (const std::string& event : events) text += text_in(Json::parse(event, "an event"));
  return text;
}

testing::AssertionResult is_error(const HttpReply& reply, int status,
                                  std::initializer_list<std::string_view> words) {
  const auto has = [&](std::string_view word) {
    return reply.body.find(word) != std::string::npos;
  };
  if (reply.status == status && std::ranges::all_of(words, has) &&
      reply.error().members().size() == 4 && reply.error().at("message").is_string()) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << reply.status << ": " << reply.body;
}

}  // namespace weft::test
