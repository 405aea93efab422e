#include "generate/drafter.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/fail.h"
#include "generate/decoder.h"
#include "graph/node.h"

namespace weft::inference {
namespace {

constexpr std::int64_t kGuessesOnGpu = 4;
/// A smaller gain is within the error of the costs below.
constexpr double kLeastGain = 1.1;

bool is_on_cpu(const LanguageModel& model) { return model.device().info().kind == DeviceKind::Cpu; }

double bytes_of(const LanguageModel& model) {
  double bytes = 0;
  for (const Variable& variable : model.parameters().variables()) {
    bytes += static_cast<double>(graph::bytes_of(graph::type_of(variable.value())));
  }
  return bytes;
}

/// Tokens share the reading of dense weights, but mostly choose different experts. Each needs its
/// own arithmetic, which the CPU hides the less, the fewer bytes a weight has.
double check_cost_of(const LanguageModel& model) {
  const bool has_experts =
      std::ranges::any_of(model.parameters().list(),
                          [](const nn::Parameter& own) { return models::is_experts(own.spec); });
  const double weights_per_byte =
      static_cast<double>(model.config().parameter_count()) / bytes_of(model);
  return (is_on_cpu(model) ? 0.55 * weights_per_byte : 0.25) + (has_experts ? 0.25 : 0);
}

/// Finds the longest run of the last tokens that occurred before, and guesses what followed it
/// then. Its guesses are free, so it can count how often they would be right without checking any.
class Lookup final : public Drafter {
 public:
  Lookup(const LanguageModel& model, const InferenceOptions& options) : Drafter(model, options) {}

  void follow(const Run& run) override {
    text_ = run.tokens();
    match_ = find_match();
    constexpr double kPriorTrials = 6;
    for (std::size_t i = 0; i < records_.size(); ++i)
      records_[i] = {kPrior[i] * kPriorTrials, kPriorTrials};
  }

  std::int64_t worthwhile(const Run& run, std::int64_t most) override {
    while (text_.size() < run.prompt.size() + run.result.ids.size()) {
      const std::int32_t token = run.result.ids[text_.size() - run.prompt.size()];
      if (match_.length > 0) {
        auto& [right, trials] = records_[match_.length];
        right = (kMemory * right) + (text_[match_.next] == token ? 1 : 0);
        trials = (kMemory * trials) + 1;
      }
      text_.push_back(token);
      match_ = find_match();
    }
    return best_count(most, 0, [&](std::int64_t guess) {
      const auto [right, trials] = records_[std::min<std::size_t>(match_.length + guess, kLongest)];
      return right / trials;
    });
  }

  // A match that reaches the end of the text goes on into its own guesses.
  std::vector<std::int32_t> guess(const Run& /*run*/, std::int64_t count) override {
    std::vector<std::int32_t> guesses;
    for (std::size_t i = match_.next; std::ssize(guesses) < count; ++i) {
      guesses.push_back(i < text_.size() ? text_[i] : guesses[i - text_.size()]);
    }
    return guesses;
  }

 private:
  static constexpr std::size_t kLongest = 8;
  /// How often a match of each length is right in ordinary text, before a run has shown its own.
  static constexpr std::array<double, kLongest + 1> kPrior{0,   0.2,  0.35, 0.5, 0.6,
                                                           0.7, 0.75, 0.8,  0.9};
  static constexpr double kMemory = 0.95;  ///< Older trials count for less.

  struct Match {
    std::size_t length = 0;
    std::size_t next = 0;  ///< The place of the token that followed it.
  };

  /// The latest of the longest.
  [[nodiscard]] Match find_match() const {
    Match best;
    for (std::size_t next = text_.size() - 1; next > 0 && best.length < kLongest; --next) {
      std::size_t length = 0;
      while (length < std::min(next, kLongest) &&
             text_[next - 1 - length] == text_[text_.size() - 1 - length]) {
        ++length;
      }
      if (length > best.length) best = {length, next};
    }
    return best;
  }

  std::vector<std::int32_t> text_;
  Match match_;
  std::array<std::pair<double, double>, kLongest + 1> records_;  ///< Right guesses, and all.
};

/// Lets a smaller model draw with the run's own keys. Two models that mostly agree then mostly draw
/// the same token, even at a high temperature.
class SmallModel final : public Drafter {
 public:
  SmallModel(const LanguageModel& model, const LanguageModel& draft, std::int64_t classes,
             std::int64_t context, const InferenceOptions& options)
      : Drafter(model, options),
        decoder_(draft, std::min(classes, draft.config().vocabulary),
                 {.context = std::min(context, draft.config().context),
                  .precision = options.precision,
                  .chunk = options.chunk,
                  .kv_type = options.kv_type}),
        cost_(bytes_of(draft) / bytes_of(model)) {
    // On a GPU, a small model's step is bound by the number of its dispatches.
    const auto layers =
        static_cast<double>(draft.config().layers) / static_cast<double>(model.config().layers);
    if (!is_on_cpu(model)) cost_ = std::max(cost_, 0.4 * layers);
  }

  void follow(const Run& run) override {
    if (!run.options.reuse_cache || scope_ != run.options.cache_scope) stored_.clear();
    scope_ = run.options.cache_scope;
    chance_ = kPrior;
    seen_ = run.result.ids.size();
  }

  std::int64_t worthwhile(const Run& run, std::int64_t most) override {
    // Doubts fade, so that it tries again now and then.
    for (; seen_ < run.result.ids.size(); ++seen_) chance_ += std::max(kPrior - chance_, 0.0) / 64;
    const std::int64_t room =
        decoder_.context() - std::ssize(run.prompt) - std::ssize(run.result.ids);
    return best_count(std::min(most, room), cost_, [&](std::int64_t) { return chance_; });
  }

  std::vector<std::int32_t> guess(const Run& run, std::int64_t count) override {
    const std::vector<std::int32_t> text = run.tokens();
    const GenerateOptions& asked = run.options;
    const GenerateOptions sampling{.temperature = asked.temperature,
                                   .top_k = asked.top_k,
                                   .top_p = asked.top_p,
                                   .min_p = asked.min_p};
    const std::uint32_t key = key_for(asked.seed, std::ssize(run.prompt), std::ssize(text) - 1);
    std::vector<Output> draws{decoder_.join(0, catch_up(text), text, sampling, {}, {{}, key})};
    const Tensors snapshot = decoder_.can_undo() ? Tensors() : decoder_.snapshot(0);
    while (std::ssize(draws) < count) draws.push_back(decoder_.step());
    if (!snapshot.empty()) decoder_.restore(0, snapshot);

    std::vector<std::int32_t> guesses;
    guesses.reserve(count);
    for (const Output& draw : draws) guesses.push_back(std::max(read_tokens(draw.tokens)[0], 0));
    if (snapshot.empty()) stored_.insert(stored_.end(), guesses.begin(), guesses.end() - 1);
    return guesses;
  }

  void learn(std::int64_t made, std::int64_t right) override {
    for (std::int64_t i = 0; i < std::min(made, right + 1); ++i) {
      chance_ += ((i < right ? 1 : 0) - chance_) / 8;
    }
  }

  void warm_up() override {
    decoder_.allocate_cache();
    decoder_.warm_up();
  }

 private:
  static constexpr double kPrior = 0.8;

  /// Makes the cache hold `text`, and returns the last token's stream.
  Tensor catch_up(const std::vector<std::int32_t>& text) {
    std::int64_t kept = std::ranges::mismatch(stored_, text).in1 - stored_.begin();
    kept = std::min<std::int64_t>(kept, std::ssize(text) - 1);
    const std::int64_t dropped = std::ssize(stored_) - kept;
    const std::int64_t undoable =
        decoder_.can_undo() ? std::min(kMostGuesses, decoder_.chunk()) : 0;
    if (!decoder_.can_rewind() && dropped > undoable) kept = 0;
    stored_ = text;
    // Two single tokens are faster than a padded chunk.
    const std::span rest = std::span(text).subspan(kept);
    if (rest.size() != 2) return decoder_.prefill(rest, 0, kept);
    std::ignore = decoder_.prefill(rest.first(1), 0, kept);
    return decoder_.prefill(rest.last(1), 0, kept + 1);
  }

  Decoder decoder_;
  double cost_;
  double chance_ = kPrior;
  std::size_t seen_ = 0;
  std::vector<std::int32_t> stored_;
  CacheScope scope_;
};

}  // namespace

std::unique_ptr<Drafter> Drafter::make(const LanguageModel& model, std::int64_t classes,
                                       std::int64_t context, const InferenceOptions& options) {
  if (!options.draft_model) {
    return options.draft_by_lookup ? std::make_unique<Lookup>(model, options) : nullptr;
  }
  require(!options.draft_by_lookup, "Drafts come from lookup or from a model; choose one.");
  require(options.draft_model->device() == model.device(),
          "The draft model is on another device; load it on the model's own.");
  return std::make_unique<SmallModel>(model, *options.draft_model, classes, context, options);
}

Drafter::Drafter(const LanguageModel& model, const InferenceOptions& options)
    : is_on_gpu_(!is_on_cpu(model)),
      most_(std::min(is_on_gpu_ ? kGuessesOnGpu : kMostGuesses, options.chunk - 1)),
      check_cost_(check_cost_of(model)),
      is_recurrent_(std::ranges::count(model.architecture().states(),
                                       models::State::Kind::Recurrent, &models::State::kind) > 0) {}

std::int64_t Drafter::padded(std::int64_t guesses) const {
  const auto tokens = std::bit_ceil(static_cast<std::uint64_t>(guesses) + 1);
  return is_on_gpu_ ? most_ : std::min(static_cast<std::int64_t>(tokens) - 1, most_);
}

std::int64_t Drafter::best_count(std::int64_t most, double cost,
                                 const std::function<double(std::int64_t)>& chance) const {
  std::int64_t best = 0;
  double best_gain = kLeastGain;
  double all_right = 1;
  double tokens = 1;
  for (std::int64_t count = 1; count <= std::min(most, most_); ++count) {
    all_right *= chance(count - 1);
    tokens += all_right;
    const double step = 1 + (check_cost_ * static_cast<double>(padded(count)));
    // After a wrong guess, a recurrent state goes back and is fed the right ones again.
    const double steps = is_recurrent_ ? 2 - all_right : 1;
    const double gain = tokens / ((steps * step) + (cost * static_cast<double>(count)));
    if (gain <= best_gain) continue;
    best = count;
    best_gain = gain;
  }
  return best;
}

}  // namespace weft::inference
