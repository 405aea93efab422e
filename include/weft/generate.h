#pragma once

#include <weft/detail/export.h>
#include <weft/grammar.h>
#include <weft/language_model.h>
#include <weft/tokenizer.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// How a KV cache holds keys and values. `Q8_0` takes a byte for each, and a scale for each 32.
// NOLINTNEXTLINE(readability-identifier-naming)
enum class KvType : std::uint8_t { F16, BF16, Q8_0 };

/// The settings of a generator, which hold for all that it generates.
struct InferenceOptions {
  /// Tokens per sequence; 0 takes the model's own, up to 8,192.
  std::int64_t context = 0;
  /// For prompts, scoring and steps of more than four sequences; fewer keep activations in f32.
  /// By default it is mixed where the weights are halves or quantised and the device has matrix
  /// units. The half is the model's `dtype`. Unless this is `F32`, a product with such weights may
  /// also round its input to bytes, or sum a few terms in f16, where the device is faster so.
  std::optional<Precision> precision{};
  /// The most tokens of a prompt that go through the model at once.
  std::int64_t chunk = 512;
  std::optional<KvType> kv_type{};  ///< By default the cache is of the model's `dtype`.
  /// Speculative decoding: one step checks several guessed tokens, and keeps those that it would
  /// have drawn anyway. It guesses only while a single sequence is under way, and only while that
  /// pays. With this set, the guesses repeat what followed the last tokens earlier in the text.
  bool draft_by_lookup = false;
  /// The same with guesses from a smaller model that has the same tokens, on the same device.
  std::optional<LanguageModel> draft_model{};
  /// The generator's model `with_adapter`, once for each adapter that a generation may choose.
  /// Generations with different ones share each step.
  std::vector<LanguageModel> adapters{};
};

/// The settings of one generation. The penalties and the bias apply first, and then the
/// temperature, top-k, top-p and min-p.
struct WEFT_API GenerateOptions {
  /// The limit of `alternatives`.
  static constexpr std::int64_t kMostAlternatives = 20;

  std::int64_t max_tokens = 256;  ///< The most new tokens.
  float temperature = 1;          ///< Divides the logits; 0 takes the likeliest token.
  std::int64_t top_k = 0;         ///< Keeps only so many of the likeliest tokens; 0 keeps all.
  /// Keeps the fewest likeliest tokens whose probabilities reach this sum.
  float top_p = 1;
  /// Drops the tokens whose probability is below this share of the likeliest's.
  float min_p = 0;
  /// Divides the positive logits, and multiplies the negative, of each token seen so far, the
  /// prompt's included.
  float repeat_penalty = 1;
  /// Subtracted from the logit of each token that the reply has so far.
  float presence_penalty = 0;
  /// The same, once for each time that the reply has it.
  float frequency_penalty = 0;
  /// Added to the logits of these tokens.
  std::map<std::int32_t, float> logit_bias{};
  std::uint64_t seed = 0;  ///< The same seed draws the same tokens again.
  /// The text ends just before the first of these. They need a tokenizer.
  std::vector<std::string> stop{};
  /// The tokens that end the text, by default the model's and the tokenizer's. An empty list never
  /// ends it.
  std::optional<std::vector<std::int32_t>> eos_ids{};
  /// Shares the KV cache among the generations that set this: a prompt's beginning is not computed
  /// again if an earlier prompt, with its reply, began alike. The model's parameters must not
  /// change between them.
  bool reuse_cache = false;
  bool logprobs = false;         ///< Fills `Generation::predictions`.
  bool prompt_logprobs = false;  ///< Fills `prompt_predictions`, for which no cache is reused.
  /// How many of the likeliest tokens each prediction lists, up to `kMostAlternatives`.
  std::int64_t alternatives = 0;
  /// For prompts that must stay private. `reused_tokens` and the time to the first token show how
  /// much of a prompt was cached, so a guess at another's prompt could be tested token by token.
  /// With a scope, `reuse_cache` shares only whole blocks of 64 tokens, and only within that scope.
  std::optional<std::string> cache_scope{};
  /// Draws only tokens that keep the text within this, and ends the text only where it is whole,
  /// unless `max_tokens` or a stop string comes first. It needs a tokenizer.
  std::optional<Grammar> grammar{};
  std::optional<std::size_t> adapter{};  ///< An index of `InferenceOptions::adapters`.

  /// These defaults, with the sampling that the model's `generation_config.json` suggests.
  [[nodiscard]] static GenerateOptions suggested(const ModelConfig& config);
  /// The same, but with a top-k of 50 and a top-p of 0.95 if the model suggests none of top-k,
  /// top-p and min-p. A long reply would otherwise soon draw one of the many unlikely tokens.
  [[nodiscard]] static GenerateOptions for_chat(const ModelConfig& config);
};

/// Why a generation has ended.
enum class FinishReason : std::uint8_t {
  Stop,       ///< An end-of-text token or a stop string.
  Length,     ///< `max_tokens`, or a full context.
  Cancelled,  ///< A call of `cancel`.
};

/// "stop", "length" or "cancelled".
[[nodiscard]] WEFT_API std::string_view to_string(FinishReason reason);

/// What the model expected at one place of a text, before any penalty, bias or temperature.
struct Prediction {
  /// A token, and how likely it was.
  struct Token {
    std::int32_t id = 0;  ///< In the vocabulary.
    float logprob = 0;    ///< ln p.
  };

  Token actual;                     ///< The one that stands there.
  std::vector<Token> alternatives;  ///< The likeliest first. They may include the actual one.
};

/// The continuation of one prompt.
struct Generation {
  /// The new tokens: with those that spell a stop string, but without an end-of-text token.
  std::vector<std::int32_t> ids;
  std::string text;                           ///< Valid UTF-8; empty without a tokenizer.
  std::optional<FinishReason> finish_reason;  ///< Set once it has ended.
  std::int64_t reused_tokens = 0;       ///< Of the prompt; see `GenerateOptions::reuse_cache`.
  std::vector<Prediction> predictions;  ///< For each of `ids`, if asked for.
  std::vector<Prediction> prompt_predictions;  ///< For each token of the prompt after its first.
  /// For the end-of-text token, if one was drawn and predictions were asked for.
  std::optional<Prediction> end_prediction{};
  std::string stop{};                ///< The stop string that ended it, if one did.
  std::int64_t drafted_tokens = 0;   ///< Guesses of speculative decoding.
  std::int64_t accepted_tokens = 0;  ///< Those of them that were right.
};

/// Continues several prompts at once, reading the weights once per step for all of them. It has a
/// fixed number of sequences, and a KV cache with room for the context of each. One may start or
/// end at any time, and draws the tokens that it would draw alone, rounding aside. Prompts take
/// turns, a chunk at a time between the steps, whose cost follows the sequences under way.
class WEFT_API BatchGenerator {
 public:
  /// What a chunk of its prompt, a step, or the end added to a sequence.
  struct Piece {
    std::size_t sequence = 0;  ///< Its number, from 0.
    std::string text;          ///< Empty within the prompt, a character or a possible stop string.
  };

  /// Gives ids and no text. Throws `OutOfMemory` if the device cannot hold the KV cache.
  BatchGenerator(const LanguageModel& model, std::size_t sequences,
                 const InferenceOptions& options = {});
  /// Gives text too, and never draws an id that the tokenizer lacks.
  BatchGenerator(const LanguageModel& model, const Tokenizer& tokenizer, std::size_t sequences,
                 const InferenceOptions& options = {});
  /// A generator that was moved from throws if it is used.
  BatchGenerator(BatchGenerator&&) noexcept;
  BatchGenerator& operator=(BatchGenerator&&) noexcept;
  ~BatchGenerator();

  /// The most tokens of one sequence, prompt and reply together.
  [[nodiscard]] std::int64_t context() const;

  /// Drops all generations, allocates the KV cache, and compiles every shader that a later one
  /// could need.
  void warm_up();
  /// Throws what `start` would throw for these. Any thread may call it.
  void check(std::span<const std::int32_t> prompt, const GenerateOptions& options) const;

  /// Drops that sequence's earlier generation and begins one. A prompt that exceeds the context is
  /// refused, and an empty one stands for the model's BOS token.
  void start(std::size_t sequence, std::span<const std::int32_t> prompt,
             const GenerateOptions& options = {});
  /// Waits for one step or one chunk of a prompt, and returns a piece for each sequence that it
  /// advanced or ended. Returns none once all have ended. A `Numeric` error has cancelled the
  /// sequences whose logits were at fault, and they leave nothing in the cache. An
  /// `Unsupported` one has cancelled those whose grammar could not be followed. The others can
  /// go on.
  std::vector<Piece> next();
  /// Makes the next call of `next` end that sequence. Any thread may call it.
  void cancel(std::size_t sequence);
  /// That sequence's generation so far, until its next `start`. Throws before its first.
  [[nodiscard]] const Generation& result(std::size_t sequence) const;

  /// Drops all earlier generations, and continues any number of prompts. Each starts as soon as a
  /// sequence is free.
  std::vector<Generation> generate(const std::vector<std::vector<std::int32_t>>& prompts,
                                   const GenerateOptions& options = {});

 private:
  struct WEFT_PRIVATE Session;
  /// Throws if this was moved from.
  [[nodiscard]] Session& session() const;

  std::unique_ptr<Session> session_;
};

/// Continues prompts, one at a time. It keeps its KV cache and its programs from one to the next,
/// and always uses the model's current parameters.
///
///     generator.start(prompt, options);
///     while (const auto text = generator.next()) std::cout << *text;
class WEFT_API Generator {
 public:
  /// Gives ids and no text.
  explicit Generator(const LanguageModel& model, const InferenceOptions& options = {});
  /// Gives text too, and never draws an id that the tokenizer lacks.
  Generator(const LanguageModel& model, const Tokenizer& tokenizer,
            const InferenceOptions& options = {});

  /// The most tokens of a prompt and its reply together.
  [[nodiscard]] std::int64_t context() const { return batch_.context(); }

  /// Drops any earlier generation and begins one. The prompt and the new tokens together never
  /// exceed the context, and a prompt that does so alone is refused. An empty prompt stands for
  /// the model's BOS token.
  void start(std::span<const std::int32_t> prompt, const GenerateOptions& options = {});
  /// Waits for one more step, and returns the text that became certain with it. That is empty
  /// within a character or a possible stop string. Returns nothing once the generation has ended.
  std::optional<std::string> next();
  /// Makes the next call of `next` end the generation. Any thread may call this one method.
  void cancel();
  /// The generation so far, until the next `start`. Throws before the first.
  [[nodiscard]] const Generation& result() const;

  /// `start`, and then `next` until the end.
  Generation generate(std::span<const std::int32_t> prompt, const GenerateOptions& options = {});

 private:
  BatchGenerator batch_;
};

/// The settings of `score`.
struct ScoreOptions {
  std::int64_t context = 0;              ///< As in `InferenceOptions`.
  std::optional<Precision> precision{};  ///< As in `InferenceOptions`.
  std::int64_t stride = 0;               ///< From one window to the next; 0 takes the context.
  /// Called after each window with the tokens scored and their total. It may throw to cancel.
  std::function<void(std::int64_t, std::int64_t)> progress{};
};

/// What `score` gives.
struct Scores {
  std::vector<float> logprobs;  ///< ln p of each token after the first.
  double loss = 0;              ///< The mean of -ln p.
  double perplexity = 1;        ///< exp(loss).
};

/// Scores every token after the first, once. Window w reads up to `context` tokens from
/// w · stride on and predicts the token after each; of those it keeps the ones that no earlier
/// window predicted. So with a stride of `context` the windows do not overlap, and the first
/// prediction of each rests on a single token.
[[nodiscard]] WEFT_API Scores score(const LanguageModel& model, std::span<const std::int32_t> ids,
                                    const ScoreOptions& options = {});

}  // namespace weft
