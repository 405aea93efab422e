#include <weft/generate.h>
#include <weft/tokenizer.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <deque>

#include "base/fail.h"
#include "generate/decoder.h"
#include "generate/inference.h"
#include "generate/stop_filter.h"

namespace weft {
namespace {

/// A GPU works ahead of the host, so that it never waits for a token to be read. Where the host's
/// own cores compute, working ahead would only delay the text.
std::int64_t steps_in_flight(const Device& device) {
  const DeviceKind kind = device.info().kind;
  if (kind == DeviceKind::Cpu) return 1;
  return kind == DeviceKind::SoftwareGpu ? 2 : 8;
}

/// A model's vocabulary may be padded beyond its tokenizer's.
std::int64_t classes_of(const LanguageModel& model, const std::optional<Tokenizer>& tokenizer) {
  const std::int64_t vocabulary = model.config().vocabulary;
  return tokenizer ? std::min<std::int64_t>(tokenizer->size(), vocabulary) : vocabulary;
}

void validate(const GenerateOptions& options) {
  require(options.max_tokens >= 0, "The number of new tokens must be 0 or more, not ",
          options.max_tokens, '.');
  require(std::isfinite(options.temperature) && options.temperature >= 0,
          "The temperature must be 0 or more, not ", options.temperature, '.');
  require(options.top_k >= 0, "Top-k must be positive, or 0 to keep all tokens, not ",
          options.top_k, '.');
  require(options.top_p >= 0 && options.top_p <= 1, "Top-p must be from 0 to 1, not ",
          options.top_p, '.');
  require(options.min_p >= 0 && options.min_p <= 1, "Min-p must be from 0 to 1, not ",
          options.min_p, '.');
  require(std::isnormal(options.repeat_penalty) && options.repeat_penalty > 0,
          "The repeat penalty must be positive, not ", options.repeat_penalty, '.');
}

}  // namespace

GenerateOptions GenerateOptions::suggested(const ModelConfig& config) {
  const SamplingDefaults& sampling = config.sampling;
  return {.temperature = sampling.temperature,
          .top_k = sampling.top_k,
          .top_p = sampling.top_p,
          .min_p = sampling.min_p,
          .repeat_penalty = sampling.repeat_penalty};
}

std::string_view to_string(FinishReason reason) {
  switch (reason) {
    case FinishReason::Stop: return "stop";
    case FinishReason::Length: return "length";
    case FinishReason::Cancelled: break;
  }
  return "cancelled";
}

struct Generator::Session {
  /// The host's state for one prompt.
  struct Run {
    std::vector<std::int32_t> eos_ids;
    std::int64_t budget = 0;  ///< New tokens at most.
    inference::StopFilter stops;
    std::optional<TextStream> text;
    std::deque<Tensor> in_flight;
    Generation result;
  };

  Session(const LanguageModel& model, std::optional<Tokenizer> text_tokenizer,
          const InferenceOptions& options)
      : model(model),
        tokenizer(std::move(text_tokenizer)),
        decoder(model, classes_of(model, tokenizer), options) {}

  /// A copy of the prompt, which may lie in the last result, or the BOS token if it is empty.
  [[nodiscard]] std::vector<std::int32_t> checked(std::span<const std::int32_t> prompt) const {
    if (prompt.empty()) {
      require(model.config().bos_id >= 0,
              "The prompt is empty, and the model has no BOS token to begin with; give a prompt.");
      prompt = {&model.config().bos_id, 1};
    }
    require(std::ssize(prompt) <= decoder.context(), "The prompt has ", prompt.size(),
            " tokens, but the context holds ", decoder.context(), "; shorten the prompt.");
    inference::require_known_ids(prompt, model);
    return {prompt.begin(), prompt.end()};
  }

  std::int32_t take_token() {
    // The first token goes out before the step is compiled.
    const std::int64_t taken = std::ssize(run->result.ids);
    const std::int64_t wanted = std::min(steps_in_flight(model.device()), run->budget - taken);
    while (taken > 0 && std::ssize(run->in_flight) < wanted) {
      run->in_flight.push_back(decoder.step());
    }
    const std::int32_t token = inference::Decoder::read(run->in_flight.front());
    run->in_flight.pop_front();
    return token;
  }

  /// Takes one token, and returns the text that it settles.
  std::string advance() {
    if (cancelled) return finish(FinishReason::Cancelled);
    const std::int32_t token = take_token();
    if (std::ranges::count(run->eos_ids, token) > 0) return finish(FinishReason::Stop);

    run->result.ids.push_back(token);
    std::string text = run->text ? run->stops.push(run->text->push(token)) : "";
    if (run->stops.stopped() || std::ssize(run->result.ids) == run->budget) {
      text += finish(FinishReason::Length);
    }
    return text;
  }

  /// Ends the run, for `reason` unless a stop string came, and returns the text held back.
  std::string finish(FinishReason reason) {
    std::string text = run->text ? run->stops.push(run->text->finish()) : "";
    run->result.finish_reason = run->stops.stopped() ? FinishReason::Stop : reason;
    run->in_flight.clear();
    return text + run->stops.finish();
  }

  Run& started() {
    require(run.has_value(), "No generation has begun; call Generator::start first.");
    return *run;
  }

  LanguageModel model;
  std::optional<Tokenizer> tokenizer;
  inference::Decoder decoder;
  std::optional<Run> run;
  std::atomic<bool> cancelled = false;
};

Generator::Generator(const LanguageModel& model, const InferenceOptions& options)
    : session_(std::make_unique<Session>(model, std::nullopt, options)) {}

Generator::Generator(const LanguageModel& model, const Tokenizer& tokenizer,
                     const InferenceOptions& options)
    : session_(std::make_unique<Session>(model, tokenizer, options)) {}

Generator::Generator(Generator&&) noexcept = default;
Generator& Generator::operator=(Generator&&) noexcept = default;
Generator::~Generator() = default;

void Generator::start(std::span<const std::int32_t> prompt, const GenerateOptions& options) {
  Session& session = *session_;
  validate(options);
  require(options.stop.empty() || session.tokenizer,
          "Stop strings need text; give the Generator a tokenizer.");
  const std::vector<std::int32_t> ids = session.checked(prompt);
  Session::Run run{.eos_ids = options.eos_ids.value_or(session.model.config().eos_ids),
                   .budget = std::min<std::int64_t>(options.max_tokens,
                                                    session.decoder.context() - std::ssize(ids)),
                   .stops = inference::StopFilter(options.stop)};
  if (session.tokenizer) run.text.emplace(*session.tokenizer);

  session.run.reset();
  session.cancelled = false;
  if (run.budget == 0) {
    run.result.finish_reason = FinishReason::Length;
  } else {
    run.in_flight.push_back(session.decoder.begin(ids, options, run.eos_ids));
  }
  session.run = std::move(run);
}

std::optional<std::string> Generator::next() {
  Generation& result = session_->started().result;
  if (result.finish_reason) return std::nullopt;
  const std::size_t tokens_before = result.ids.size();
  std::string text = session_->advance();
  if (result.ids.size() == tokens_before && text.empty()) return std::nullopt;
  result.text += text;
  return text;
}

void Generator::cancel() { session_->cancelled = true; }

const Generation& Generator::result() const { return session_->started().result; }

Generation Generator::generate(std::span<const std::int32_t> prompt,
                               const GenerateOptions& options) {
  start(prompt, options);
  while (next()) {
  }
  return result();
}

}  // namespace weft
