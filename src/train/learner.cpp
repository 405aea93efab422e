#include "train/learner.h"

#include <algorithm>
#include <deque>
#include <numbers>

#include "base/utf8.h"
#include "train/keys.h"
#include "train/trainee.h"

namespace weft::train {
namespace {

constexpr std::int64_t kMostEvaluatedAtOnce = 16384;
constexpr std::int64_t kSampleTokens = 200;

bool has_trained(const Plan& plan) {
  return plan.checkpoint && plan.checkpoint->progress().step > 0;
}

LanguageModel model_of(const Plan& plan, const Device& device) {
  const LanguageModel model = initial_model(plan.settings(), plan.record.config, plan.base, device);
  if (has_trained(plan)) plan.checkpoint->restore(model_layout(model, !plan.settings().model));
  return model;
}

StepperOptions stepper_options(const Plan& plan, const Fit& fit, const LanguageModel& model,
                               const Team& team) {
  const TrainSettings& settings = plan.settings();
  const optim::AdamW adamw{.beta1 = settings.betas->at(0),
                           .beta2 = settings.betas->at(1),
                           .weight_decay = *settings.weight_decay};
  return {
      .batch = *settings.batch,
      .context = *settings.context,
      .packed = plan.data.validation.packed,
      .fit = fit,
      .precision = *settings.precision,
      .dropout = static_cast<float>(*settings.dropout),
      .seed = *settings.seed,
      .optimizer = update_rule(settings.optimizer.value_or(TrainOptimizer::AdamW), adamw, model),
      .clip = *settings.clip,
      .team = team};
}

/// An end of text stands for no bytes of the data.
std::int64_t predicted_bytes(const Batch& batch, const Tokenizer& tokenizer) {
  std::int64_t bytes = 0;
  for (const std::int32_t id : batch.targets) {
    if (id != Batch::kNoTarget && id != tokenizer.end_of_text()) {
      bytes += std::ssize(tokenizer.token(id));
    }
  }
  return bytes;
}

}  // namespace

Learner::Learner(const Plan& plan, const Fit& fit, const Device& device, const Team& team)
    : team_(team),
      model_(model_of(plan, device)),
      stepper_(model_, stepper_options(plan, fit, model_, team)),
      tokenizer_(plan.tokenizer),
      has_base_(plan.settings().model.has_value()),
      context_(*plan.settings().context),
      seed_(*plan.settings().seed),
      validation_(plan.data.validation),
      summed_loss_(compile([model = model_, precision = *plan.settings().precision](
                               const Tensors& batch) -> Tensors {
        const PrecisionScope scope(precision);
        const ops::LeewayScope allowed(training_leeway(precision));
        return {summed_loss(model, batch)};
      })),
      prompt_(plan.data.prompt) {
  if (has_trained(plan)) {
    plan.checkpoint->restore(optimizer_layout(model_, stepper_.rule(), stepper_.state()));
  }
}

StateLayout Learner::layout() const {
  StateLayout layout = model_layout(model_, !has_base_);
  for (SavedVariable& saved : optimizer_layout(model_, stepper_.rule(), stepper_.state())) {
    layout.push_back(std::move(saved));
  }
  return layout;
}

Evaluation Learner::evaluate(std::int64_t step) const {
  const std::int64_t rows = std::clamp<std::int64_t>(
      kMostEvaluatedAtOnce / context_, 1, std::min(stepper_.fit().micro_batch, validation_.rows));
  double total = 0;
  std::deque<Tensor> pending;
  const Team::Rows share = team_.share(validation_.rows);
  for (std::int64_t first = share.first; first < share.end; first += rows) {
    pending.push_back(summed_loss_(validation_.upload(first, share.end, rows, model_.device()))[0]);
    const std::size_t unread = first + rows < share.end ? stepper_.steps_in_flight() : 0;
    for (; pending.size() > unread; pending.pop_front()) total += pending.front().item<double>();
  }

  total = team_.sum(total);
  Evaluation evaluation{step, total / static_cast<double>(validation_.target_count())};
  if (const std::int64_t bytes = tokenizer_ ? predicted_bytes(validation_, *tokenizer_) : 0) {
    evaluation.bits_per_byte = total / std::numbers::ln2 / static_cast<double>(bytes);
  }
  return evaluation;
}

TrainSample Learner::sample(std::int64_t step) {
  // A long prompt is that of a conversation, which its reply must see whole.
  const std::int64_t length =
      std::max<std::int64_t>(kSampleTokens, std::ssize(prompt_) + kSampleTokens / 2);
  const std::int64_t context =
      std::ssize(prompt_) > kPromptTokens ? std::min(length, model_.config().context) : context_;
  // A failure drops the generator, which frees its memory and whatever state the failure left.
  Generator generator =
      generator_ ? std::move(*generator_) : Generator(model_, *tokenizer_, {.context = context});
  generator_.reset();
  std::vector<std::int32_t> ids = prompt_;
  // A sample may be longer than the context. It then goes on from its last half context.
  while (std::ssize(ids) < length) {
    const std::int64_t kept = std::ssize(ids) < context ? std::ssize(ids) : context / 2;
    const Generation more = generator.generate(
        std::span(ids).last(kept),
        {.max_tokens = length - std::ssize(ids),
         .temperature = 0.8F,
         .top_k = 200,
         .seed = key_of(seed_, Purpose::Sample, step * kSampleTokens + ids.size())});
    ids.insert(ids.end(), more.ids.begin(), more.ids.end());
    if (more.finish_reason != FinishReason::Length || more.ids.empty()) break;
  }
  generator_ = std::move(generator);
  return {step, utf8::replace_invalid(tokenizer_->decode(ids))};
}

Fit fit_of(const TrainSettings& settings) {
  return {settings.micro_batch.value_or(0), settings.recompute.value_or(false)};
}

void require_agreement(const Team& team, const Plan& plan) {
  if (team.size() == 1) return;
  RunRecord shared = plan.record;
  shared.settings.micro_batch.reset();
  shared.settings.recompute.reset();
  shared.folder = shared.device_id = shared.device_name = "";
  shared.began = 0;
  const std::int64_t step = plan.checkpoint ? plan.checkpoint->progress().step : 0;
  const Batch next = plan.data.batch(step + 1, *plan.settings().batch);
  team.require_agreement(concat(shared.to_json().dump(), step, Json::array(next.targets).dump()));
}

}  // namespace weft::train
