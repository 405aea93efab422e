#include "train/learner.h"

#include <algorithm>
#include <deque>
#include <numbers>

#include "base/utf8.h"
#include "data/keys.h"
#include "train/trained_model.h"

namespace weft::train {
namespace {

constexpr std::int64_t kMostEvaluatedAtOnce = 16384;
constexpr std::int64_t kSampleTokens = 200;

bool has_trained(const Plan& plan) {
  return plan.checkpoint && plan.checkpoint->progress().step > 0;
}

LanguageModel starting_model(const Plan& plan, const Device& device) {
  const RunSettings& settings = plan.settings();
  if (plan.loaded_base) return *plan.loaded_base;
  const ModelOptions options = base_options(settings, plan.base);
  if (plan.base.empty())
    return LanguageModel::random(plan.record.config, settings.seed, device, options);
  return LanguageModel::load(plan.base.string(), device, options);
}

StepperOptions stepper_options(const Plan& plan, const Fit& fit, const LanguageModel& model,
                               const std::shared_ptr<ReferenceMargins>& references,
                               const ProcessGroup& group) {
  const RunSettings& settings = plan.settings();
  const optim::AdamW adamw{.beta1 = settings.betas.at(0),
                           .beta2 = settings.betas.at(1),
                           .weight_decay = settings.weight_decay};
  return {.batch = settings.batch,
          .context = settings.context,
          .layout = plan.data.validation.layout,
          .fit = fit,
          .precision = settings.precision,
          .dropout = static_cast<float>(settings.dropout),
          .seed = settings.seed,
          .optimizer = update_rule(settings.optimizer, adamw, model),
          .clip = settings.clip,
          .drops_adapter_inputs = settings.lora_dropout.value_or(0) > 0,
          .objective = references ? Objective(references, settings.dpo_beta.value()) : Objective(),
          .group = group};
}

/// An end of text stands for no bytes of the data.
std::int64_t predicted_bytes(const data::Batch& batch, const Tokenizer& tokenizer) {
  std::int64_t bytes = 0;
  for (const std::int32_t id : batch.targets) {
    if (id != data::Batch::kNoTarget && id != tokenizer.end_of_text()) {
      bytes += std::ssize(tokenizer.token(id));
    }
  }
  return bytes;
}

}  // namespace

Learner::Learner(const Plan& plan, const Fit& fit, const Device& device, const ProcessGroup& group)
    : group_(group),
      start_(starting_model(plan, device)),
      model_(initial_model(plan.settings(), start_)),
      references_(plan.settings().dpo_beta ? std::make_shared<ReferenceMargins>(plan.data, model_)
                                           : nullptr),
      stepper_(model_, stepper_options(plan, fit, model_, references_, group)),
      tokenizer_(plan.tokenizer),
      has_base_(plan.settings().model.has_value()),
      context_(plan.settings().context),
      seed_(plan.settings().seed),
      validation_(plan.data.validation),
      summed_loss_(
          compile([model = model_, objective = stepper_.objective(),
                   precision = plan.settings().precision](const Tensors& batch) -> Tensors {
            const PrecisionScope scope(precision);
            const ops::LeewayScope allowed(training_leeway(precision));
            return {objective.sums(model, batch)};
          })),
      prompt_(plan.data.prompt) {}

void Learner::prepare(const Plan& plan, const data::Listener& listener) {
  if (references_) {
    if (has_trained(plan)) plan.checkpoint->restore({references_->saved()});
    // A fresh adapter changes nothing, so its products can be left out.
    const bool has_all_tokens = start_.config().vocabulary == model_.config().vocabulary;
    references_->complete(has_all_tokens ? start_ : model_, plan.data, plan.settings(), group_,
                          listener);
  }
  if (has_trained(plan)) plan.checkpoint->restore(trained_state());
}

StateLayout Learner::layout() const {
  StateLayout layout = trained_state();
  if (references_) layout.push_back(references_->saved());
  return layout;
}

StateLayout Learner::trained_state() const {
  StateLayout layout = model_layout(model_, !has_base_);
  for (SavedVariable& saved : optimizer_layout(model_, stepper_.rule(), stepper_.state())) {
    layout.push_back(std::move(saved));
  }
  return layout;
}

Evaluation Learner::evaluate(std::int64_t step) const {
  const Objective& objective = stepper_.objective();
  const std::int64_t rows =
      std::clamp<std::int64_t>(kMostEvaluatedAtOnce / validation_.row_size(), 1,
                               std::min(stepper_.fit().micro_batch, validation_.rows));
  std::vector<double> totals(1 + objective.figures());
  std::deque<Tensor> pending;
  const ProcessGroup::Rows share = group_.share(validation_.rows);
  for (std::int64_t first = share.first; first < share.end; first += rows) {
    pending.push_back(
        summed_loss_(objective.upload(validation_, first, share.end, rows, model_.device()))[0]);
    const std::size_t unread = first + rows < share.end ? stepper_.steps_in_flight() : 0;
    for (; pending.size() > unread; pending.pop_front())
      std::ranges::transform(totals, pending.front().to_vector<float>(), totals.begin(),
                             std::plus<double>());
  }

  for (double& own : totals) own = group_.sum(own);
  const double total = totals[0];
  const auto terms = static_cast<double>(objective.terms(validation_));
  Evaluation evaluation{step, total / terms};
  if (references_) {
    evaluation.rewards = {totals[1] / terms, totals[2] / terms};
    return evaluation;
  }
  if (const std::int64_t bytes = tokenizer_ ? predicted_bytes(validation_, *tokenizer_) : 0) {
    evaluation.bits_per_byte = total / std::numbers::ln2 / static_cast<double>(bytes);
  }
  return evaluation;
}

TrainSample Learner::sample(std::int64_t step) {
  // A long prompt is that of a conversation, which its reply must see whole.
  const std::int64_t length =
      std::max<std::int64_t>(kSampleTokens, std::ssize(prompt_) + kSampleTokens / 2);
  const std::int64_t context = std::ssize(prompt_) > data::kPromptTokens
                                   ? std::min(length, model_.config().context)
                                   : context_;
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
         .seed = key_of(seed_, data::Purpose::Sample, step * kSampleTokens + ids.size())});
    ids.insert(ids.end(), more.ids.begin(), more.ids.end());
    if (more.finish_reason != FinishReason::Length || more.ids.empty()) break;
  }
  generator_ = std::move(generator);
  return {step, utf8::replace_invalid(tokenizer_->decode(ids))};
}

Fit fit_of(const RunSettings& settings) {
  return {settings.micro_batch.value_or(0), settings.recompute.value_or(false)};
}

void require_agreement(const ProcessGroup& group, const Plan& plan) {
  if (group.size() == 1) return;
  RunRecord shared = plan.record;
  shared.settings.micro_batch.reset();
  shared.settings.recompute.reset();
  shared.folder = shared.device_id = shared.device_name = "";
  shared.began = 0;
  const std::int64_t step = plan.checkpoint ? plan.checkpoint->progress().step : 0;
  const data::Batch next = plan.data.batch(step + 1, plan.settings().batch);
  group.require_agreement(concat(shared.to_json().dump(), step, Json::array(next.targets).dump()));
}

}  // namespace weft::train
