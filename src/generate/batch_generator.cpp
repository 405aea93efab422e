#include <weft/generate.h>
#include <weft/tokenizer.h>

#include <atomic>
#include <tuple>

#include "base/fail.h"
#include "generate/pipeline.h"

namespace weft {
namespace {

std::size_t checked_count(std::size_t sequences) {
  constexpr std::size_t kMost = 1024;
  require(sequences >= 1 && sequences <= kMost, "A batch holds from 1 to ", kMost,
          " sequences, not ", sequences, '.');
  return sequences;
}

}  // namespace

struct BatchGenerator::Session {
  Session(const LanguageModel& model, std::optional<Tokenizer> text_tokenizer,
          std::size_t sequences, const InferenceOptions& options)
      : model(model),
        tokenizer(std::move(text_tokenizer)),
        cancelled(checked_count(sequences)),
        adapters(options.adapters.size()),
        pipeline(model, tokenizer, options, sequences) {}

  [[nodiscard]] std::size_t size() const { return cancelled.size(); }

  void require_sequence(std::size_t sequence) const {
    require(sequence < size(), "The batch has ", size(), " sequences, so there is none numbered ",
            sequence, '.');
  }

  [[nodiscard]] inference::Run new_run(std::span<const std::int32_t> prompt,
                                       const GenerateOptions& options) const {
    require(!options.adapter || *options.adapter < adapters, "The generator has ", adapters,
            " adapters, so there is none numbered ", options.adapter.value_or(0), '.');
    return {model, tokenizer, pipeline.context(), prompt, options};
  }

  std::vector<Piece> end_cancelled() {
    std::vector<Piece> pieces;
    for (std::size_t i = 0; i < size(); ++i) {
      const std::optional<inference::Run>& run = pipeline.run(i);
      if (cancelled[i] && run && !run->has_ended()) pieces.push_back({i, pipeline.cancel(i)});
    }
    return pieces;
  }

  void end_all() {
    for (std::atomic<bool>& flag : cancelled) flag = true;
    end_cancelled();
  }

  LanguageModel model;
  std::optional<Tokenizer> tokenizer;
  std::vector<std::atomic<bool>> cancelled;
  std::size_t adapters;
  inference::Pipeline pipeline;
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

BatchGenerator::Session& BatchGenerator::session() const {
  require(session_ != nullptr, "This generator was moved from; use the one that it was moved to.");
  return *session_;
}

std::int64_t BatchGenerator::context() const { return session().pipeline.context(); }

void BatchGenerator::warm_up() {
  session().end_all();
  session().pipeline.warm_up();
}

void BatchGenerator::check(std::span<const std::int32_t> prompt,
                           const GenerateOptions& options) const {
  std::ignore = session().new_run(prompt, options);
}

void BatchGenerator::start(std::size_t sequence, std::span<const std::int32_t> prompt,
                           const GenerateOptions& options) {
  session().require_sequence(sequence);
  inference::Run run = session().new_run(prompt, options);
  session().cancelled[sequence] = false;
  session().pipeline.start(sequence, std::move(run));
}

std::vector<BatchGenerator::Piece> BatchGenerator::next() {
  std::vector<Piece> ended = session().end_cancelled();
  return ended.empty() ? session().pipeline.advance() : ended;
}

void BatchGenerator::cancel(std::size_t sequence) {
  session().require_sequence(sequence);
  session().cancelled[sequence] = true;
}

const Generation& BatchGenerator::result(std::size_t sequence) const {
  session().require_sequence(sequence);
  const std::optional<inference::Run>& run = session().pipeline.run(sequence);
  require(run.has_value(), "No generation has begun; call Generator::start first.");
  return run->result;
}

std::vector<Generation> BatchGenerator::generate(
    const std::vector<std::vector<std::int32_t>>& prompts, const GenerateOptions& options) {
  // A bad prompt is refused before any work is done, and so before any could be lost.
  for (const auto& prompt : prompts) check(prompt, options);
  const std::size_t sequences = session().size();
  session().end_all();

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
