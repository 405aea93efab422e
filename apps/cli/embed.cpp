#include <weft/embedding.h>

#include "base/ascii.h"
#include "command.h"
#include "model_flags.h"
#include "server/retrieval.h"
#include "terminal.h"

namespace weft::cli {
namespace {

class Embed final : public Command {
 public:
  Usage usage(Session& session) override {
    const Flags own = {
        required(model_flag(model_)),
        list_flag("--text", "TEXT", texts_, "The texts"),
        text_flag("--file", "FILE", file_, "A file with a text on each line; - is standard input"),
        encoding_flag(encoding_),
        prose_flag("--query", query_, "For a reranker: score each text as an answer to this"),
        text_flag("--prompt-name", "NAME", options_.prompt_name,
                  "Put the model's own prompt, such as query, before each text"),
        number_flag("--dimensions", options_.dimensions, {1},
                    "Keep only the first values of each vector"),
        switch_flag("--truncate", options_.truncate,
                    "Cut a text that is too long, rather than refuse it"),
        type_flag(weights_),
    };
    return {"embed", "Turn texts into vectors, or rank them for a query",
            "weft embed sentence-transformers/all-MiniLM-L6-v2 --text \"A loom weaves.\"",
            session.with_device_flags(own)};
  }

  Json run(Session& session) override {
    if (texts_.empty() == !file_) throw UsageError("give either --text or --file");
    if (file_) read_lines();
    const EmbeddingModel model =
        EmbeddingModel::load(fetch_model(model_, ModelFiles::Embedder), session.device(),
                             {weights_, session.asked_precision()});
    if (model.is_reranker() && !query_)
      throw UsageError(model_, " is a reranker; give it a --query");
    session.start_profile();

    const double started = session.seconds_since_start();
    std::vector<EmbeddingModel::Input> inputs;
    std::size_t tokens = 0;
    for (const std::string& text : texts_) {
      tokens += inputs.emplace_back(input_of(model, text, inputs.size() + 1)).ids.size();
    }
    std::vector<std::vector<float>> vectors = model.run(inputs);
    const double seconds = session.seconds_since_start() - started;

    Json all = Json::array();
    for (std::vector<float>& vector : vectors) {
      model.shorten(vector, options_);
      if (session.wants_json()) {
        all.push(query_ ? Json(vector[0]) : Json::array(vector));
      } else {
        session.print((query_ ? Json(vector[0]).dump() : server::as_array(vector)) + '\n');
      }
    }
    Json result = Json::object({{"tokens", tokens}, {"seconds", seconds}});
    result.add(query_ ? "scores" : "embeddings", std::move(all));
    return result;
  }

 private:
  /// An empty line is a text too, so that the n-th result belongs to the n-th line.
  void read_lines() {
    const std::string text = read_input_text(*file_, encoding_);
    for (std::string_view rest = text; !rest.empty();) {
      const std::size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
      texts_.emplace_back(rest.substr(0, end));
      rest.remove_prefix(
          std::min(end + (rest.substr(end).starts_with("\r\n") ? 2 : 1), rest.size()));
    }
    while (!texts_.empty() && ascii::trim(texts_.back()).empty()) texts_.pop_back();
    require(!texts_.empty(), *file_, " has no text; put one on each line");
  }

  [[nodiscard]] EmbeddingModel::Input input_of(const EmbeddingModel& model, const std::string& text,
                                               std::size_t number) const {
    try {
      return query_ ? model.input_of(*query_, text, options_) : model.input_of(text, options_);
    } catch (const Error& error) {
      fail(error.kind(), file_ ? "line " : "text ", number, ": ", error.what());
    }
  }

  std::string model_;
  std::vector<std::string> texts_;
  std::optional<std::string> file_;
  std::optional<std::string> encoding_;
  std::optional<std::string> query_;
  EmbedOptions options_;
  ModelOptions weights_;
};

}  // namespace

std::unique_ptr<Command> embed_command() { return std::make_unique<Embed>(); }

}  // namespace weft::cli
