#include <weft/generate.h>

#include <algorithm>
#include <deque>

#include "bench_matmul.h"
#include "command.h"
#include "format.h"
#include "generate/inference.h"
#include "measure.h"
#include "model_flags.h"
#include "models/model_file.h"
#include "train/stepper.h"
#include "train/trained_model.h"
#include "train_flags.h"

namespace weft::cli {
namespace {

constexpr std::int64_t kDecodedTokens = 128;
constexpr std::int64_t kPromptTokens = 512;
constexpr std::int64_t kDefaultBatch = 16;
constexpr double kLearningRate = 1e-4;
constexpr double kLongestSeconds = 86400;

enum class Work : std::uint8_t { Decode, Prefill, Train, Matmul };

class Bench final : public Command {
 public:
  Usage usage(Session& session) override {
    Flag optimizer = optimizer_flag(optimizer_);
    optimizer.help = "The rule of train's updates (default: adamw)";
    return {"bench", "Measure speed", "weft bench train --preset gpt2 --batch 16 --profile",
            session.with_device_flags({
                required(choice_flag("work", work_,
                                     {{"decode", Work::Decode},
                                      {"prefill", Work::Prefill},
                                      {"train", Work::Train},
                                      {"matmul", Work::Matmul}},
                                     "128 sampled tokens, a prompt of 512, training steps without "
                                     "dropout, or the matrix products of such a step")),
                model_flag(model_),
                preset_flag(preset_, "Random weights instead (default: gpt2)"),
                type_flag(weights_, "as the model's files hold them; f32 for a preset"),
                number_flag("--batch", batch_, {1, 65536},
                            "Sequences per step of train and matmul (default: 16)"),
                number_flag("--lora", lora_, {1, 4096},
                            "Let train update only an adapter of this rank"),
                optimizer,
                number_flag("--context", context_, {1},
                            "Tokens per sequence (default: the model's own, up to 2,048 for "
                            "train and matmul, and else up to 8,192)"),
                kv_type_flag(kv_type_),
                number_flag("--depth", depth_, {0, 1 << 24},
                            "Tokens of context before decode starts (default: 0)"),
                number_flag("--seed", seed_, {0}, "Decides weights and draws (default: 0)"),
                number_flag("--warmup-seconds", durations_.warmup, {0, kLongestSeconds},
                            "Seconds of work before the timing starts (default: 3)"),
                number_flag("--seconds", durations_.timed, {0, kLongestSeconds},
                            "Seconds of timed work (default: 2)"),
            })};
  }

  Json run(Session& session) override {
    check_flags();
    const ModelConfig config = find_config();
    Json result = work_ == Work::Matmul
                      ? bench_matmul(session, config, batch() * context(config), durations_)
                      : bench_model(session, config);
    result.set("peak_bytes", session.device().stats().peak_bytes);
    return result;
  }

 private:
  [[nodiscard]] bool is_inference() const {
    return work_ == Work::Decode || work_ == Work::Prefill;
  }
  [[nodiscard]] std::int64_t batch() const { return batch_.value_or(kDefaultBatch); }
  [[nodiscard]] std::int64_t context(const ModelConfig& config) const {
    return context_ > 0 ? context_ : data::default_context(config);
  }

  void check_flags() const {
    if (!model_.empty() && !preset_.empty()) throw UsageError("give --model or --preset, not both");
    if (is_inference() && batch_.value_or(1) != 1) {
      throw UsageError("decode and prefill run one sequence; leave out --batch");
    }
    if (kv_type_ && !is_inference()) {
      throw UsageError("only decode and prefill take --kv-type; leave it out");
    }
    if (depth_ > 0 && work_ != Work::Decode) {
      throw UsageError("only decode takes --depth; leave it out");
    }
    if (work_ != Work::Train && (lora_ || optimizer_)) {
      throw UsageError("only train takes ", lora_ ? "--lora" : "--optimizer", "; leave it out");
    }
    if (!is_inference() && !lora_ &&
        (weights_.quantization || is_half(weights_.dtype.value_or(DType::F32)))) {
      throw UsageError(
          "full training holds f32 weights; instead of --type, use --precision mixed, or add "
          "--lora");
    }
  }

  ModelConfig find_config() {
    if (model_.empty()) {
      ModelConfig config = ModelConfig::preset(preset_.empty() ? "gpt2" : preset_);
      config.context = std::max(config.context, context_);
      config.validate();
      return config;
    }
    model_ = fetch_model(model_);
    const ModelConfig config = models::ModelFile::open(model_).config();
    require(context_ <= config.context, "--context is ", context_, " but the model has only ",
            config.context, " positions; ask for fewer");
    return config;
  }

  [[nodiscard]] Precision training_precision(Session& session) const {
    const Precision usual =
        train::usual_precision(session.device(), lora_.has_value(), weights_, model_);
    return train::run_precision(session.asked_precision().value_or(usual), weights_, model_);
  }

  Json bench_model(Session& session, const ModelConfig& config) const {
    ModelOptions options = weights_;
    options.for_training = !is_inference() && !lora_;
    if (lora_) options = train::frozen_base(options, training_precision(session), model_);
    const LanguageModel model =
        model_.empty() ? LanguageModel::random(config, seed_, session.device(), options)
                       : LanguageModel::load(model_, session.device(), options);
    if (is_inference()) return bench_inference(session, model);
    return bench_training(session, lora_ ? model.with_lora({.rank = *lora_}, seed_) : model);
  }

  /// The usual one, unless the depth needs more.
  [[nodiscard]] std::int64_t inference_context(const LanguageModel& model) const {
    const std::int64_t needed = std::min(depth_ + 1 + kDecodedTokens, model.config().context);
    return context_ > 0 ? context_ : std::max(needed, inference::choose_context(model, 0));
  }

  Json bench_inference(Session& session, const LanguageModel& model) const {
    const bool decodes = work_ == Work::Decode;
    Generator generator(model, {.context = inference_context(model),
                                .precision = session.asked_precision(),
                                .kv_type = kv_type_});
    const std::int64_t room = generator.context() - 1 - depth_;
    require(room > 0, "a context of ", generator.context(),
            " tokens leaves none to generate after ", depth_ + 1,
            "; ask for more context or less depth");
    const std::int64_t tokens = std::min(decodes ? kDecodedTokens : kPromptTokens, room);
    const auto prompt =
        data::Batch::random(1, decodes ? depth_ + 1 : tokens, model.config().vocabulary);
    // The first generation stores the depth's tokens, and the timed ones find them in the cache.
    const GenerateOptions options{.max_tokens = decodes ? tokens : 1,
                                  .seed = seed_,
                                  .eos_ids = std::vector<std::int32_t>{},
                                  .reuse_cache = decodes};
    const auto generate = [&] { generator.generate(prompt.ids, options); };
    return decodes ? time_work(session, generate, tokens, "token", tokens)
                   : time_work(session, generate, tokens, "prompt", 1);
  }

  Json bench_training(Session& session, const LanguageModel& model) const {
    const std::int64_t length = context(model.config());
    const optim::Rule rule = train::update_rule(optimizer_.value_or(TrainOptimizer::AdamW),
                                                {.beta2 = 0.95, .weight_decay = 0.1}, model);
    const train::Stepper stepper(model, {.batch = batch(),
                                         .context = length,
                                         .precision = training_precision(session),
                                         .optimizer = rule});
    const auto tokens = data::Batch::random(batch(), length, model.config().vocabulary);
    std::deque<optim::PendingStep> pending;
    std::int64_t steps = 0;
    const auto step = [&] {
      pending.push_back(stepper.start(tokens, ++steps, kLearningRate));
      if (pending.size() <= stepper.steps_in_flight()) return;
      check(pending.front().report());
      pending.pop_front();
    };
    Json result = time_work(session, step, batch() * length, "step", 1);
    if (!pending.empty()) check(pending.back().report());
    result.set("micro_batch", stepper.fit().micro_batch).set("recompute", stepper.fit().recompute);
    return result;
  }

  static void check(const optim::StepReport& report) {
    if (report.failed_step == 0) return;
    fail(ErrorKind::Numeric, "the gradient of step ", report.failed_step,
         " is not finite, so its speed would mean nothing; try --precision f32");
  }

  /// Times `work`, which handles `tokens` tokens in `units` times the `unit`.
  Json time_work(Session& session, const std::function<void()>& work, std::int64_t tokens,
                 std::string_view unit, std::int64_t units) const {
    const Device& device = session.device();
    work();
    device.synchronize();
    const double first_seconds = session.seconds_since_start();
    const Cost cost = measure(device, work, durations_);
    if (session.start_profile()) work();

    const double rate = static_cast<double>(tokens) / cost.seconds;
    const double seconds = cost.seconds / static_cast<double>(units);
    const double dispatches = cost.dispatches / static_cast<double>(units);
    const double submissions = cost.submissions / static_cast<double>(units);
    session.print(table("ll", {{"tokens/s", grouped(rate)},
                               {concat("time per ", unit), duration_text(seconds)},
                               {concat("dispatches per ", unit), fixed(dispatches, 1)},
                               {concat("submissions per ", unit), fixed(submissions, 1)},
                               {"peak memory", bytes_text(device.stats().peak_bytes)},
                               {"start to first result", duration_text(first_seconds)}}));
    return Json::object({{"tokens_per_second", rate},
                         {"tokens", tokens},
                         {"seconds", seconds},
                         {"dispatches", dispatches},
                         {"submissions", submissions},
                         {"overflow_bytes", device.stats().overflow_bytes},
                         {"first_result_seconds", first_seconds}});
  }

  Work work_ = Work::Decode;
  std::string model_;
  std::string preset_;
  ModelOptions weights_;
  std::optional<std::int64_t> batch_;
  std::optional<std::int64_t> lora_;
  std::optional<TrainOptimizer> optimizer_;
  std::int64_t context_ = 0;
  std::optional<KvType> kv_type_;
  std::int64_t depth_ = 0;
  std::uint64_t seed_ = 0;
  Durations durations_;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace weft::cli
