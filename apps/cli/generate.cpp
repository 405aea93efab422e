#include <weft/generate.h>
#include <weft/tokenizer.h>

#include "command.h"
#include "format.h"
#include "model_flags.h"
#include "terminal.h"

namespace weft::cli {
namespace {

/// Moments of a generation, in seconds since the program started.
struct Timeline {
  double started = 0;
  double first_token = 0;
  double finished = 0;

  /// Leaves out the first token where it can, since that one's time is the prompt's.
  [[nodiscard]] double tokens_per_second(std::size_t tokens) const {
    const auto count = static_cast<double>(tokens);
    return tokens > 1 ? (count - 1) / (finished - first_token) : count / (finished - started);
  }
};

class Generate final : public Command {
 public:
  Usage usage(Session& session) override {
    return {"generate", "Continue a text",
            "weft generate --model openai-community/gpt2 --prompt \"The loom\" --temperature 0.8",
            session.with_device_flags({
                required(model_flag(model_)),
                text_flag("--prompt", "TEXT", prompt_, "The text to continue"),
                number_flag("--max-tokens", options_.max_tokens, {1},
                            concat("The most new tokens (default: ", options_.max_tokens, ")")),
                number_flag("--temperature", options_.temperature, {0},
                            "0 always takes the likeliest token (default: 1)"),
                number_flag("--top-k", options_.top_k, {0},
                            "Keep only this many tokens (default: 0, which keeps all)"),
                number_flag("--top-p", options_.top_p, {0, 1},
                            "Keep the fewest tokens with this much probability (default: 1)"),
                number_flag("--min-p", options_.min_p, {0, 1},
                            "Drop tokens below this share of the likeliest (default: 0)"),
                number_flag("--repeat-penalty", options_.repeat_penalty, {0.01},
                            "Above 1, discourage tokens seen so far (default: 1)"),
                list_flag("--stop", "TEXT", options_.stop, "End just before any of these texts"),
                number_flag("--seed", options_.seed, {0}, "Decides the draws (default: 0)"),
                type_flag(weights_),
                context_flag(context_),
            })};
  }

  Json run(Session& session) override {
    const std::string folder = fetch_model(model_);
    const LanguageModel model = LanguageModel::load(folder, session.device(), weights_);
    const Tokenizer tokenizer = Tokenizer::load(folder);
    const std::vector<std::int32_t> prompt = tokenizer.encode(prompt_, SpecialTokens::Parse);
    Generator generator(model, tokenizer,
                        {.context = context_, .precision = session.asked_precision()});
    session.start_profile();

    const Timeline timeline = stream(session, generator, prompt);
    const Generation& result = generator.result();
    const double rate = timeline.tokens_per_second(result.ids.size());
    const std::string_view reason = to_string(result.finish_reason.value());
    note(concat(result.ids.size(), result.ids.size() == 1 ? " token at " : " tokens at ",
                fixed(rate, 1), " tokens/s, ended by ", reason));
    return Json::object({{"text", result.text},
                         {"ids", Json::array(result.ids)},
                         {"finish_reason", reason},
                         {"prompt_tokens", prompt.size()},
                         {"tokens_per_second", rate},
                         {"first_token_seconds", timeline.first_token}});
  }

 private:
  Timeline stream(const Session& session, Generator& generator,
                  const std::vector<std::int32_t>& prompt) const {
    Timeline timeline{.started = session.seconds_since_start()};
    generator.start(prompt, options_);
    session.print(prompt_);
    std::optional<std::string> text = generator.next();
    timeline.first_token = session.seconds_since_start();
    for (; text; text = generator.next()) session.print(*text);
    timeline.finished = session.seconds_since_start();
    session.print("\n");
    return timeline;
  }

  std::string model_;
  std::string prompt_;
  GenerateOptions options_;
  ModelOptions weights_;
  std::int64_t context_ = 0;
};

}  // namespace

std::unique_ptr<Command> generate_command() { return std::make_unique<Generate>(); }

}  // namespace weft::cli
