#include <weft/generate.h>
#include <weft/tokenizer.h>

#include "command.h"
#include "format.h"
#include "generation.h"
#include "model_flags.h"
#include "terminal.h"

namespace weft::cli {
namespace {

class Generate final : public Command {
 public:
  Usage usage(Session& session) override {
    const Flags own = {
        required(model_flag(model_)),
        adapter_flag(weights_),
        type_flag(weights_),
        context_flag(inference_.context),
        kv_type_flag(inference_.kv_type),
        draft_flag(draft_),
        prose_flag("--prompt", input_.prompt,
                   "The text to continue, with no chat template and with any piped text after it"),
        input_.file_flag(),
        input_.schema_flag(),
        encoding_flag(input_.encoding),
    };
    return {"generate", "Continue a text",
            "weft generate --model openai-community/gpt2 --prompt \"The loom\" --temperature 0.8",
            session.with_device_flags(generation_.after(own, GenerationFlags::Defaults::Plain))};
  }

  Json run(Session& session) override {
    const std::string schema = input_.schema();
    const std::string text = input_.read().value_or("");
    const std::string folder = fetch_model(model_);
    const LanguageModel model = LanguageModel::load(folder, session.device(), weights_);
    const Tokenizer tokenizer = load_tokenizer(folder, weights_);
    const std::vector<std::int32_t> prompt = tokenizer.encode_prompt(text, SpecialTokens::Parse);
    inference_.precision = session.asked_precision();
    set_draft(draft_, tokenizer, session.device(), inference_);
    Generator generator =
        with_cache_sized_by("--context", [&] { return Generator(model, tokenizer, inference_); });
    GenerateOptions options = generation_.over({});
    if (!schema.empty()) options.grammar = Grammar::from_schema(schema);

    session.start_profile();

    const double started = session.seconds_since_start();
    generator.start(prompt, options);
    if (schema.empty()) session.print(text);
    const Timeline timeline = stream(session, started, [&] { return generator.next(); });
    const Generation& result = generator.result();
    const double rate = timeline.tokens_per_second(result.ids.size());
    const std::string_view reason = to_string(result.finish_reason.value());
    note(concat(result.ids.size(), result.ids.size() == 1 ? " token at " : " tokens at ",
                fixed(rate, 1), " tokens/s, ended by ", reason,
                options.temperature > 0 ? concat(", with --seed ", options.seed) : ""));
    return describe(result, std::ssize(prompt), timeline).set("seed", options.seed);
  }

 private:
  std::string model_;
  std::string draft_;
  PromptFlags input_;
  GenerationFlags generation_;
  ModelOptions weights_;
  InferenceOptions inference_;
};

}  // namespace

std::unique_ptr<Command> generate_command() { return std::make_unique<Generate>(); }

}  // namespace weft::cli
