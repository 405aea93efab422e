#include <weft/chat.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>

#include "base/environment.h"
#include "base/file.h"
#include "command.h"
#include "formats/adapter_folder.h"
#include "generation.h"
#include "model_flags.h"
#include "models/model_file.h"
#include "models/pooling.h"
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
        model_flag(model_),
        adapters_flag(),
        text_flag("--embedding-model", "MODEL", embedding_model_, "A model for /v1/embeddings"),
        text_flag("--rerank-model", "MODEL", rerank_model_, "A model for /v1/rerank"),
        draft_flag(draft_),
        think_flag(think_),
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
        list_flag("--allow-host", "NAME", hosts_,
                  "Admit this Host too, such as host.docker.internal"),
        number_flag("--parallel", parallel_, {1, 1024},
                    concat("Replies at once, each with a KV cache (default: ", parallel_, ")")),
        number_flag("--queue", queue_, {0, 4096},
                    concat("Requests beyond --parallel; more get 429 (default: ", queue_, ")")),
    };
    return {"serve", "Serve a model over OpenAI's and Anthropic's APIs",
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

    server::ApiOptions options{
        .guard = guard_for(http), .scheduler = scheduler_, .log = log_line, .think = think_};
    load_embedders(session, options);
    const std::optional<std::string> path = fetch_generator(session, options);
    if (!path) options.model_name = (options.embedder ? options.embedder : options.reranker)->name;
    server::Api api = path ? generating_api(*path, session, options) : server::Api(options);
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
  /// Only the adapters with names are kept apart from the base.
  Flag adapters_flag() {
    Flag flag = adapter_flag(weights_);
    flag.value_name = "[NAME=]LORA";
    flag.help += ". Requests choose among those with a NAME by their model";
    flag.accept = [this](const std::string& text) {
      const std::size_t equals = text.find('=');
      if (equals == std::string::npos || is_folder(text)) {
        if (!weights_.adapter.empty())
          throw UsageError("several adapters need names, as in --adapter NAME=LORA");
        weights_.adapter = text;
      } else if (equals == 0 ||
                 !adapters_.emplace(text.substr(0, equals), text.substr(equals + 1)).second) {
        throw UsageError("--adapter ", text, " needs a name of its own before the =");
      }
    };
    return flag;
  }

  /// Gives the first model to the embeddings or the reranking, if that is what it was trained for.
  /// Returns its path otherwise.
  std::optional<std::string> fetch_generator(Session& session, server::ApiOptions& options) const {
    if (model_.empty()) return std::nullopt;
    std::string path = fetch_model(model_);
    if (is_adapter(path) || !models::read_pooling(path, models::ModelFile::open(path).config()))
      return path;
    server::NamedEmbeddingModel own = load_embedder(model_, session, weights_);
    auto& place = own.model.is_reranker() ? options.reranker : options.embedder;
    if (place)
      throw UsageError(model_, " does the same job as ", place->name, "; serve only one of them");
    place = std::move(own);
    return std::nullopt;
  }

  static server::NamedEmbeddingModel load_embedder(const std::string& source, Session& session,
                                                   const ModelOptions& weights = {}) {
    const std::string path = fetch_model(source, ModelFiles::Embedder);
    return {public_name(source, path),
            EmbeddingModel::load(path, session.device(), {weights, session.asked_precision()})};
  }

  void load_embedders(Session& session, server::ApiOptions& options) const {
    if (!embedding_model_.empty()) options.embedder = load_embedder(embedding_model_, session);
    if (!rerank_model_.empty()) options.reranker = load_embedder(rerank_model_, session);
    if (options.embedder && options.embedder->model.is_reranker()) {
      throw UsageError(embedding_model_, " gives scores, not vectors; give it as --rerank-model");
    }
    if (options.reranker && !options.reranker->model.is_reranker()) {
      throw UsageError(rerank_model_, " gives vectors, not scores; give it as --embedding-model");
    }
  }

  server::Api generating_api(const std::string& path, Session& session,
                             server::ApiOptions& options) const {
    const Tokenizer tokenizer = load_tokenizer(path, weights_);
    options.model_name = public_name(model_, path);
    options.chat_template = template_for(tokenizer);
    const LanguageModel model = LanguageModel::load(path, session.device(), weights_);
    InferenceOptions& inference = options.scheduler.inference;
    set_draft(draft_, tokenizer, session.device(), inference);
    for (const auto& [name, source] : adapters_) {
      const std::string folder = fetch_model(source, ModelFiles::Adapter);
      require_same_tokenizer(load_tokenizer(path, {.adapter = folder}), tokenizer, source);
      options.adapter_names.push_back(name);
      inference.adapters.push_back(model.with_adapter(folder));
    }
    return with_cache_sized_by("--parallel or --context",
                               [&] { return server::Api(model, tokenizer, options); });
  }

  void require_same_tokenizer(const Tokenizer& own, const Tokenizer& base,
                              const std::string& source) const {
    require(own.fingerprint() == base.fingerprint(), "The adapter ", source,
            " has other tokens than its base; serve it alone, without a name");
    require(template_file_ || own.chat_template() == base.chat_template(), "The adapter ", source,
            " has another chat template than its base; give one for all as --template");
  }

  void check_flags() const {
    if (model_.empty() && embedding_model_.empty() && rerank_model_.empty()) {
      throw UsageError("--model is required; see `weft serve --help`");
    }
    if (!adapters_.empty() && !weights_.adapter.empty()) {
      throw UsageError("several adapters need names, as in --adapter NAME=LORA");
    }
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
                        .api_key = api_key_.value_or(first_variable({"WEFT_API_KEY"})),
                        .hosts = hosts_};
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
  std::map<std::string, std::string> adapters_;
  std::string embedding_model_;
  std::string rerank_model_;
  std::string draft_;
  std::optional<bool> think_;
  std::vector<std::string> hosts_;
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
