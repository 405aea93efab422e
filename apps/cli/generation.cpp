#include "generation.h"

#include <random>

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
                       {"tokens_per_second", timeline.tokens_per_second(result.ids.size())},
                       {"first_token_seconds", timeline.first_token}});
}

}  // namespace weft::cli
