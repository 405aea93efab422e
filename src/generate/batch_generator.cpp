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

std::int64_t checked_count(std::size_t sequences) {
  constexpr std::size_t kMost = 1024;
  require(sequences >= 1 && sequences <= kMost, "A batch holds from 1 to ", kMost,
          " sequences, not ", sequences, '.');
  return static_cast<std::int64_t>(sequences);
}

/// The host's state for one prompt.
struct Run {
  std::vector<std::int32_t> prompt;
  std::vector<std::int32_t> eos_ids;
  std::int64_t budget = 0;  ///< New tokens at most.
  inference::StopFilter stops;
  std::optional<TextStream> text{};
  std::int64_t draws = 0;  ///< Tokens that the device has been asked for.
  Generation result{};

  [[nodiscard]] bool needs_steps() const { return !result.finish_reason && draws < budget; }

  /// Takes one token, and returns the text that it settles.
  std::string take(std::int32_t token) {
    if (std::ranges::count(eos_ids, token) > 0) return finish(FinishReason::Stop);
    result.ids.push_back(token);
    const std::string settled = text ? stops.push(text->push(token)) : "";
    result.text += settled;
    const bool ends = stops.stopped() || std::ssize(result.ids) == budget;
    return ends ? settled + finish(FinishReason::Length) : settled;
  }

  /// Ends the run, for `reason` unless a stop string came, and returns the text held back.
  std::string finish(FinishReason reason) {
    std::string rest = text ? stops.push(text->finish()) : "";
    result.finish_reason = stops.stopped() ? FinishReason::Stop : reason;
    rest += stops.finish();
    result.text += rest;
    return rest;
  }

  /// How many of the first tokens of `ids` this run has left in the cache. A drawn token gets
  /// there only with the draw after it.
  [[nodiscard]] std::int64_t cached_of(std::span<const std::int32_t> ids) const {
    if (draws == 0) return 0;
    std::vector<std::int32_t> cached = prompt;
    cached.insert(cached.end(), result.ids.begin(),
                  result.ids.begin() + std::min<std::int64_t>(std::ssize(result.ids), draws - 1));
    return std::ranges::mismatch(ids, cached).in1 - ids.begin();
  }
};

/// Tokens that the device draws, or has drawn, and that the host has not taken yet.
struct Draw {
  Tensor tokens;
  /// The sequences that wait for them. A first step has only one row, and any other one for each
  /// sequence there is.
  std::vector<std::size_t> sequences;
};

}  // namespace

struct BatchGenerator::Session {
  Session(const LanguageModel& model, std::optional<Tokenizer> text_tokenizer,
          std::size_t sequences, const InferenceOptions& options)
      : model(model),
        tokenizer(std::move(text_tokenizer)),
        decoder(model, classes_of(model, tokenizer), options, checked_count(sequences)),
        runs(sequences),
        cancelled(sequences) {}

  void require_sequence(std::size_t sequence) const {
    require(sequence < runs.size(), "The batch has ", runs.size(),
            " sequences, so there is none numbered ", sequence, '.');
  }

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

  [[nodiscard]] std::vector<std::int32_t> default_eos_ids() const {
    std::vector<std::int32_t> ids = model.config().eos_ids;
    if (!tokenizer) return ids;
    for (const std::int32_t id : tokenizer->end_ids()) {
      if (std::ranges::count(ids, id) == 0) ids.push_back(id);
    }
    return ids;
  }

  [[nodiscard]] Run new_run(std::span<const std::int32_t> prompt,
                            const GenerateOptions& options) const {
    validate(options);
    require(options.stop.empty() || tokenizer,
            "Stop strings need text; give the Generator a tokenizer.");
    Run run{.prompt = checked(prompt),
            .eos_ids = options.eos_ids.value_or(default_eos_ids()),
            .stops = inference::StopFilter(options.stop)};
    run.budget =
        std::min<std::int64_t>(options.max_tokens, decoder.context() - std::ssize(run.prompt));
    if (run.budget == 0) run.result.finish_reason = FinishReason::Length;
    if (tokenizer) run.text.emplace(*tokenizer);
    return run;
  }

  /// Lets go of the draws that a sequence no longer waits for.
  void forget(std::size_t sequence) {
    for (Draw& draw : in_flight) std::erase(draw.sequences, sequence);
    std::erase_if(in_flight, [](const Draw& draw) { return draw.sequences.empty(); });
  }

  void queue_steps() {
    // A first token goes out before the step is compiled.
    const auto is_under_way = [](const std::optional<Run>& run) {
      return run && run->needs_steps() && !run->result.ids.empty();
    };
    while (std::ssize(in_flight) < steps_in_flight(model.device()) &&
           std::ranges::any_of(runs, is_under_way)) {
      std::vector<std::size_t> sequences;
      for (std::size_t i = 0; i < runs.size(); ++i) {
        if (runs[i] && runs[i]->needs_steps()) {
          sequences.push_back(i);
        } else {
          decoder.pause(static_cast<std::int64_t>(i));
        }
      }
      in_flight.push_back({decoder.step(), sequences});
      for (const std::size_t i : sequences) ++runs[i]->draws;
    }
  }

  std::vector<Piece> end_cancelled() {
    std::vector<Piece> pieces;
    for (std::size_t i = 0; i < runs.size(); ++i) {
      if (!cancelled[i] || !runs[i] || runs[i]->result.finish_reason) continue;
      pieces.push_back({i, runs[i]->finish(FinishReason::Cancelled)});
      forget(i);
    }
    return pieces;
  }

  std::vector<Piece> take_draw() {
    const std::vector<std::size_t> sequences = in_flight.front().sequences;
    const std::vector<std::int32_t> tokens = inference::Decoder::read(in_flight.front().tokens);
    const auto token_of = [&](std::size_t i) { return tokens[tokens.size() == 1 ? 0 : i]; };
    for (const std::size_t i : sequences) {
      if (token_of(i) < 0) inference::fail_not_finite();
    }
    in_flight.pop_front();
    std::vector<Piece> pieces;
    for (const std::size_t i : sequences) {
      pieces.push_back({i, runs[i]->take(token_of(i))});
      if (runs[i]->result.finish_reason) forget(i);
    }
    return pieces;
  }

  LanguageModel model;
  std::optional<Tokenizer> tokenizer;
  inference::Decoder decoder;
  std::vector<std::optional<Run>> runs;
  std::vector<std::atomic<bool>> cancelled;
  std::deque<Draw> in_flight;
};

BatchGenerator::BatchGenerator(const LanguageModel& model, std::size_t sequences,
                               const InferenceOptions& options)
    : session_(std::make_unique<Session>(model, std::nullopt, sequences, options)) {}

BatchGenerator::BatchGenerator(const LanguageModel& model, const Tokenizer& tokenizer,
                               std::size_t sequences, const InferenceOptions& options)
    : session_(std::make_unique<Session>(model, tokenizer, sequences, options)) {}

BatchGenerator::BatchGenerator(BatchGenerator&&) noexcept = default;
BatchGenerator& BatchGenerator::operator=(BatchGenerator&&) noexcept = default;
BatchGenerator::~BatchGenerator() = default;

std::int64_t BatchGenerator::context() const { return session_->decoder.context(); }

void BatchGenerator::start(std::size_t sequence, std::span<const std::int32_t> prompt,
                           const GenerateOptions& options) {
  Session& session = *session_;
  session.require_sequence(sequence);
  Run run = session.new_run(prompt, options);
  std::optional<Run>& current = session.runs[sequence];
  if (options.reuse_cache && current && run.needs_steps()) {
    // The last token is fed in any case, for its logits.
    run.result.reused_tokens =
        current->cached_of(std::span(run.prompt).first(run.prompt.size() - 1));
  }

  current.reset();
  session.forget(sequence);
  session.cancelled[sequence] = false;
  if (run.needs_steps()) {
    const Tensor first =
        session.decoder.begin(run.prompt, options, run.eos_ids, static_cast<std::int64_t>(sequence),
                              run.result.reused_tokens);
    session.in_flight.push_back({first, {sequence}});
    run.draws = 1;
  }
  current = std::move(run);
}

std::vector<BatchGenerator::Piece> BatchGenerator::next() {
  std::vector<Piece> ended = session_->end_cancelled();
  if (!ended.empty()) return ended;
  session_->queue_steps();
  return session_->in_flight.empty() ? std::vector<Piece>() : session_->take_draw();
}

void BatchGenerator::cancel(std::size_t sequence) {
  session_->require_sequence(sequence);
  session_->cancelled[sequence] = true;
}

const Generation& BatchGenerator::result(std::size_t sequence) const {
  session_->require_sequence(sequence);
  const std::optional<Run>& run = session_->runs[sequence];
  require(run.has_value(), "No generation has begun; call Generator::start first.");
  return run->result;
}

std::vector<Generation> BatchGenerator::generate(
    const std::vector<std::vector<std::int32_t>>& prompts, const GenerateOptions& options) {
  // A bad prompt is refused before any work is done, and so before any could be lost.
  for (const auto& prompt : prompts) std::ignore = session_->new_run(prompt, options);
  const std::size_t sequences = session_->runs.size();
  for (std::size_t i = 0; i < sequences; ++i) cancel(i);
  session_->end_cancelled();

  std::vector<Generation> results(prompts.size());
  std::vector<std::size_t> prompt_of(sequences);
  std::size_t started = 0;
  const auto refill = [&](std::size_t sequence) {
    while (started < prompts.size()) {
      prompt_of[sequence] = started;
      start(sequence, prompts[started++], options);
      if (!result(sequence).finish_reason) return;
      results[prompt_of[sequence]] = result(sequence);
    }
  };
  for (std::size_t i = 0; i < sequences; ++i) refill(i);
  for (auto pieces = next(); !pieces.empty(); pieces = next()) {
    for (const Piece& piece : pieces) {
      if (!result(piece.sequence).finish_reason) continue;
      results[prompt_of[piece.sequence]] = result(piece.sequence);
      refill(piece.sequence);
    }
  }
  return results;
}

}  // namespace weft
