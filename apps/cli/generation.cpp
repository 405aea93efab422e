#include "generation.h"

#include <random>

#include "base/ascii.h"
#include "base/platform/console.h"
#include "model_flags.h"
#include "terminal.h"
#include "text/same_tokens.h"

namespace weft::cli {

Flags GenerationFlags::after(Flags own, Defaults defaults) {
  const GenerateOptions plain;
  const auto help = [&](std::string_view text, const auto& value,
                        const char* otherwise = "the model's") {
    return concat(text, " (default: ", defaults == Defaults::Plain ? concat(value) : otherwise,
                  ")");
  };
  own.insert(own.end(),
             {number_flag("--max-tokens", max_tokens_, {1},
                          help("The most new tokens", plain.max_tokens, "as many as fit")),
              number_flag("--temperature", temperature_, {0},
                          help("0 always takes the likeliest token", plain.temperature)),
              number_flag("--top-k", top_k_, {0},
                          help("Keep only this many tokens; 0 keeps all", plain.top_k,
                               "the model's, else 50")),
              number_flag("--top-p", top_p_, {0, 1},
                          help("Keep the fewest tokens with this much probability", plain.top_p,
                               "the model's, else 0.95")),
              number_flag("--min-p", min_p_, {0, 1},
                          help("Drop tokens below this share of the likeliest", plain.min_p)),
              number_flag("--repeat-penalty", repeat_penalty_, {0.01},
                          help("Above 1, discourage tokens seen so far", plain.repeat_penalty)),
              list_flag("--stop", "TEXT", stop_, "End just before any of these texts"),
              number_flag("--seed", seed_, {0}, "Decides the draws (default: a fresh one)")});
  return own;
}

GenerateOptions GenerationFlags::over(GenerateOptions defaults) const {
  defaults.max_tokens = max_tokens_.value_or(defaults.max_tokens);
  defaults.temperature = temperature_.value_or(defaults.temperature);
  defaults.top_k = top_k_.value_or(defaults.top_k);
  defaults.top_p = top_p_.value_or(defaults.top_p);
  defaults.min_p = min_p_.value_or(defaults.min_p);
  defaults.repeat_penalty = repeat_penalty_.value_or(defaults.repeat_penalty);
  defaults.stop = stop_;
  // 32 bits pass unchanged through programs that read JSON's numbers as doubles.
  defaults.seed = seed_ ? *seed_ : std::random_device()();
  return defaults;
}

Flag PromptFlags::file_flag() {
  return text_flag("--file", "FILE", file,
                   "A file with the prompt, or with its end; - is standard input");
}

Flag PromptFlags::schema_flag() {
  return text_flag("--json-schema", "FILE", schema_file,
                   "Write JSON that fits this schema; {} takes any");
}

std::optional<std::string> PromptFlags::read() const {
  const bool is_piped =
      !file && prompt && schema_file != "-" && !platform::is_terminal(platform::Stream::Input);
  if (!file && !is_piped) return prompt;
  if (is_piped && !platform::input_comes_within(std::chrono::seconds(2))) {
    note("Waiting for piped text to add to --prompt. If none is coming, close standard input.");
  }
  std::string text = read_input_text(file.value_or("-"), encoding);
  if (prompt.value_or("").empty()) return text;
  return ascii::trim(text).empty() ? *prompt : concat(*prompt, "\n\n", text);
}

std::string PromptFlags::schema() const {
  if (!schema_file) return "";
  const bool is_inline = ascii::trim(*schema_file).starts_with('{');
  std::string text = is_inline ? *schema_file : read_input_text(*schema_file, encoding);
  std::ignore = Json::parse(text, is_inline ? "--json-schema" : *schema_file);
  std::ignore = Grammar::from_schema(text);
  return text;
}

Flag think_flag(std::optional<bool>& think) {
  return choice_flag<std::optional<bool>>(
      "--think", think, {{"on", true}, {"off", false}},
      "Reasoning, where the template has a switch (default: the template's)");
}

Flag draft_flag(std::string& draft) {
  return text_flag(
      "--draft", "lookup|MODEL", draft,
      "Guess tokens from the text itself or with a smaller model; the text stays the same");
}

void set_draft(const std::string& draft, const Tokenizer& tokenizer, const Device& device,
               InferenceOptions& options) {
  options.draft_by_lookup = ascii::lower(draft) == "lookup";
  if (draft.empty() || options.draft_by_lookup) return;
  const std::string path = fetch_model(draft);
  const Tokenizer own = load_tokenizer(path, {});
  require(text::have_same_tokens(own, tokenizer), draft,
          " has other tokens than the model, so it cannot guess for it; ",
          "use a smaller model of the same family, or --draft lookup");
  options.draft_model = LanguageModel::load(path, device);
}

double Timeline::tokens_per_second(std::size_t tokens) const {
  const auto count = static_cast<double>(tokens);
  return tokens > 1 ? (count - 1) / (finished - first_token) : count / (finished - started);
}

Timeline stream(const Session& session, double started,
                const std::function<std::optional<std::string>()>& next) {
  std::optional<std::string> text = next();
  Timeline timeline{.started = started, .first_token = session.seconds_since_start()};
  for (; text; text = next()) session.print(*text);
  timeline.finished = session.seconds_since_start();
  session.print("\n");
  return timeline;
}

Json describe(const Generation& result, std::int64_t prompt_tokens, const Timeline& timeline) {
  return Json::object({{"text", result.text},
                       {"ids", Json::array(result.ids)},
                       {"finish_reason", to_string(result.finish_reason.value())},
                       {"prompt_tokens", prompt_tokens},
                       {"drafted_tokens", result.drafted_tokens},
                       {"accepted_tokens", result.accepted_tokens},
                       {"tokens_per_second", timeline.tokens_per_second(result.ids.size())},
                       {"first_token_seconds", timeline.first_token}});
}

}  // namespace weft::cli
