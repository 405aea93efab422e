#include <weft/chat.h>

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "base/environment.h"
#include "base/file.h"
#include "command.h"
#include "generation.h"
#include "model_flags.h"
#include "server/routes.h"
#include "stop_signal.h"
#include "terminal.h"

namespace weft::cli {
namespace {

/// Beyond those with a reply under way: idle ones, probes, and those about to be refused.
constexpr std::size_t kSpareConnections = 128;

void log_line(const std::string& line) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  note(one_line(line));
}

/// A model on the hub keeps its owner, and a local one loses its folders.
std::string public_name(const std::string& source, const std::string& path) {
  if (source != path) return source;
  const Path whole = std::filesystem::absolute(path).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename().string();
}

class Serve final : public Command {
 public:
  Usage usage(Session& session) override {
    const Flags own = {
        required(model_flag(model_)),
        adapter_flag(weights_),
        type_flag(weights_),
        context_flag(scheduler_.inference.context),
        kv_type_flag(scheduler_.inference.kv_type),
        template_flag(template_file_),
        encoding_flag(encoding_),
        text_flag("--host", "ADDRESS", host_, "Where to listen (default: 127.0.0.1)"),
        number_flag("--port", port_, {0, 65535}, "The port; 0 takes a free one (default: 8080)"),
        text_flag("--api-key", "KEY", api_key_,
                  "The key that clients must send (default: $WEFT_API_KEY, else none)"),
        list_flag("--allow-origin", "ORIGIN", origins_,
                  "Admit pages from there, such as http://localhost:3000"),
        number_flag("--parallel", parallel_, {1, 1024},
                    concat("Replies at once, each with a KV cache (default: ", parallel_, ")")),
        number_flag("--queue", queue_, {0, 4096},
                    concat("Requests beyond --parallel; more get 429 (default: ", queue_, ")")),
    };
    return {"serve", "Serve a model over OpenAI's API",
            "weft serve --model HuggingFaceTB/SmolLM2-135M-Instruct --parallel 8",
            session.with_device_flags(own)};
  }

  Json run(Session& session) override {
    check_flags();
    scheduler_.parallel = static_cast<std::size_t>(parallel_);
    scheduler_.queue = static_cast<std::size_t>(queue_);
    scheduler_.inference.precision = session.asked_precision();
    // A port that is taken shows before the model loads. Early clients wait in the socket's
    // backlog.
    server::HttpServer http(
        host_, port_, {.connections = scheduler_.parallel + scheduler_.queue + kSpareConnections});

    const std::string path = fetch_model(model_);
    const Tokenizer tokenizer = load_tokenizer(path, weights_);
    const server::ApiOptions options{.model_name = public_name(model_, path),
                                     .chat_template = template_for(tokenizer),
                                     .guard = guard_for(http),
                                     .scheduler = scheduler_,
                                     .log = log_line};
    const LanguageModel model = LanguageModel::load(path, session.device(), weights_);
    server::Api api = with_cache_sized_by("--parallel or --context",
                                          [&] { return server::Api(model, tokenizer, options); });
    session.start_profile();

    const StopSignal stop;
    Json result = Json::object({{"url", http.url() + "/v1"}, {"model", options.model_name}});
    log_line(concat("Serving ", options.model_name, " at ", http.url(), "/v1"));
    session.announce(result);
    http.serve(api, [] {
      if (StopSignal::came()) log_line("Finishing the replies under way; Ctrl-C again ends them.");
      return StopSignal::came();
    });
    return result;
  }

 private:
  void check_flags() const {
    const auto wrong = std::ranges::find_if_not(origins_, server::is_origin_pattern);
    if (wrong != origins_.end()) {
      throw UsageError(
          "--allow-origin takes a scheme and a host with no path, such as "
          "http://localhost:3000, not \"",
          *wrong, "\"");
    }
  }

  [[nodiscard]] server::Guard guard_for(const server::HttpServer& http) const {
    server::Guard guard{.is_loopback = http.is_loopback(),
                        .host = host_,
                        .origins = origins_,
                        .api_key = api_key_.value_or(first_variable({"WEFT_API_KEY"}))};
    if (!guard.is_loopback && guard.api_key.empty()) {
      note(concat("Anyone who can reach ", http.url(), " can use the model; set an --api-key."));
    }
    return guard;
  }

  [[nodiscard]] std::optional<ChatTemplate> template_for(const Tokenizer& tokenizer) const {
    if (template_file_) return ChatTemplate(tokenizer, read_input_text(*template_file_, encoding_));
    if (!tokenizer.chat_template().empty()) return ChatTemplate(tokenizer);
    note(concat(model_, " has no chat template, so it serves /v1/completions alone."));
    return std::nullopt;
  }

  std::string model_;
  ModelOptions weights_;
  std::optional<std::string> template_file_;
  std::optional<std::string> encoding_;
  std::string host_ = "127.0.0.1";
  int port_ = 8080;
  std::optional<std::string> api_key_;
  std::vector<std::string> origins_;
  server::SchedulerOptions scheduler_;
  int parallel_ = static_cast<int>(scheduler_.parallel);
  int queue_ = static_cast<int>(scheduler_.queue);
};

}  // namespace

std::unique_ptr<Command> serve_command() { return std::make_unique<Serve>(); }

}  // namespace weft::cli
