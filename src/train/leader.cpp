#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <deque>
#include <utility>

#include "data/listener.h"
#include "formats/run_layout.h"
#include "report/numbers.h"
#include "train/comparison.h"
#include "train/history.h"
#include "train/learner.h"
#include "train/outline.h"
#include "train/role.h"
#include "train/run_folder.h"
#include "train/run_report.h"
#include "train/settings.h"
#include "train/verdict.h"

namespace weft::train {
namespace {

// A minute short of the ten that are promised, for the step under way and the save itself.
constexpr double kSecondsBetweenSaves = 9 * 60;

bool is_due(std::int64_t step, std::int64_t every) { return every > 0 && step % every == 0; }

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

struct StartedStep {
  std::int64_t step;
  double rate;
  std::int64_t tokens;
  optim::PendingStep pending;
};

class Leader final : public Role {
 public:
  Leader(const Device& device, const TrainOptions& options)
      : device_(device),
        group_(options.ranks),
        listener_{options.notice, options.progress},
        folder_(options),
        plan_(make_plan(options, device)),
        progress_(plan_.checkpoint ? plan_.checkpoint->progress() : Progress()),
        first_step_(progress_.step + 1),
        started_(progress_.step),
        saved_(progress_.step),
        earlier_seconds_(progress_.seconds),
        may_refit_(group_.size() == 1 && (!settings().micro_batch ||
                                          (progress_.step == 0 && !options.settings.micro_batch))) {
    group_.meet();
    if (plan_.stays_on_device()) device.pin_tuning(progress_.tuning);
    build(fit_of(settings()));
    require_agreement(group_, plan_);
    listener_.notice(outline_of(plan_, *learner_).text());
    if (group_.size() > 1) listener_.notice("Each batch is shared among ", group_.size(), " ranks");
    learner_->prepare(plan_, listener_);
    plan_.checkpoint ? resume() : begin(options);
    publish();
  }

  bool step() override {
    if (status_.end) return false;
    require(!is_spent_, "This Trainer has failed; make a new one with `resume` to go on.");
    is_spent_ = true;
    if (!reason_to_end()) advance();
    if (const std::optional<TrainEnd> end = reason_to_end()) finish(*end);
    publish();
    is_spent_ = false;
    if (status_.end && status_.end != TrainEnd::Cancelled && !has_result()) fail_without_result();
    return !status_.end;
  }

  void cancel() noexcept override { cancelled_ = true; }
  [[nodiscard]] const TrainStatus& status() const override { return status_; }

 private:
  [[nodiscard]] const RunSettings& settings() const { return plan_.settings(); }
  [[nodiscard]] bool has_result() const { return train::has_result(plan_.record, progress_); }

  void build(const Fit& fit) {
    learner_.reset();
    learner_ = std::make_unique<Learner>(plan_, fit, device_, group_);
    const Fit& chosen = learner_->stepper().fit();
    plan_.record.settings.micro_batch = chosen.micro_batch;
    plan_.record.settings.recompute = chosen.recompute;
  }

  void begin(const TrainOptions& options) {
    if (options.resume)
      listener_.notice("There is no run in ", folder_.out(), ", so this starts one");
    folder_.begin(plan_);
    if (folder_.is_waiting()) {
      listener_.notice("What ", folder_.out(), " holds stays until this run has a model");
    }
    open_history();
    write_report();
  }

  void resume() {
    const bool has_changed = announce_resumption();
    folder_.resume(plan_, learner_->model());
    open_history();
    history_->complete(progress_);
    if (progress_.step > 0) save_latest_model();
    has_changed ? write_checkpoint() : commit_result();
    write_report();
  }

  void open_history() {
    history_.emplace(folder_.path(), progress_.step,
                     progress_.evaluation ? progress_.evaluation->step : 0);
  }

  /// Tells what has changed since the checkpoint, and returns whether anything has.
  [[nodiscard]] bool announce_resumption() const {
    const RunRecord& saved = plan_.checkpoint->record();
    std::vector<std::string> changes = differences(saved.settings, settings());
    if (!plan_.stays_on_device()) {
      changes.push_back(concat("`device` ", saved.device_id, " (", saved.device_name, ") → ",
                               plan_.record.device_id, " (", plan_.record.device_name, ")"));
    }
    if (saved.ranks != group_.size())
      changes.push_back(concat("ranks ", saved.ranks, " → ", group_.size()));
    listener_.notice("Resuming after step ", progress_.step);
    if (folder_.is_waiting()) {
      listener_.notice("This is the run that is to replace the one in ", folder_.out(),
                       "; to resume that one, delete ", folder_.path());
    }
    for (const std::string& change : changes) listener_.notice("Changed: ", change);
    return !changes.empty();
  }

  [[nodiscard]] std::optional<TrainEnd> reason_to_end() const {
    const std::int64_t patience = settings().early_stop;
    const double limit = settings().time_limit;
    if (started_ >= settings().steps) return TrainEnd::Completed;
    if (patience > 0 && progress_.evaluations_since_best >= patience) return TrainEnd::EarlyStop;
    if (cancelled_) return TrainEnd::Cancelled;
    if (limit > 0 && started_ >= first_step_ && since_start_.seconds() >= limit) {
      return TrainEnd::TimeLimit;
    }
    return std::nullopt;
  }

  void advance() {
    if (started_ < first_step_) {
      take_first_step();
    } else {
      start_step();
      collect(learner_->stepper().steps_in_flight());
    }
    if (is_due(started_, settings().eval_every)) evaluate();
    if (is_due(started_, settings().sample_every)) sample();
    if (is_due(started_, settings().save_every) || since_save_.seconds() >= kSecondsBetweenSaves) {
      save();
    }
  }

  /// A plan cannot know what other programs hold, and some drivers tell no limit at all. So if the
  /// device refuses the first step, it is tried again in smaller parts.
  void take_first_step() {
    while (true) {
      try {
        evaluate_base();
        start_step();
        collect(0);
        break;
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::OutOfMemory) throw;
        refit(error);
      }
    }
    plan_.checkpoint.reset();  // Its mapping would keep the file's space once that is replaced.
    since_first_step_ = {};
  }

  void refit(const Error& error) {
    const std::optional<Fit> fit =
        tighter_fit(learner_->stepper().fit(), settings().batch,
                    sequences_per_row(plan_.data.validation.layout) * settings().context);
    if (!fit) throw error;
    if (!may_refit_) {
      fail(ErrorKind::OutOfMemory, "A micro-batch of ", *settings().micro_batch, " needs ",
           bytes_text(learner_->stepper().needed_bytes()), ", which ", plan_.record.device_id,
           " cannot give; run again with ", folder_.has_checkpoint() ? "`resume` and " : "",
           "a smaller `micro_batch`, or `recompute`.");
    }
    listener_.notice("Out of memory; trying micro-batches of ", fit->micro_batch,
                     fit->recompute ? " with recomputation" : "");
    in_flight_.clear();
    started_ = progress_.step;
    build(*fit);
    learner_->prepare(plan_, listener_);
  }

  void give(Order order, TrainEnd end = {}) {
    if (group_.exchange({order, end}).cancel) cancelled_ = true;
  }

  [[nodiscard]] Evaluation evaluate_together(std::int64_t step) {
    give(Order::Evaluate);
    return learner_->evaluate(step);
  }

  void start_step() {
    const std::int64_t step = started_ + 1;
    const double rate = plan_.schedule().at(step);
    if (in_flight_.empty()) since_last_step_ = {};
    give(Order::Step);
    const data::Batch batch = plan_.data.batch(step, settings().batch);
    in_flight_.push_back(
        {step, rate, batch.token_count(), learner_->stepper().start(batch, step, rate)});
    started_ = step;
  }

  /// Waits for the started steps, but for the last `unread`.
  void collect(std::size_t unread) {
    for (; in_flight_.size() > unread; in_flight_.pop_front()) {
      const auto& [step, rate, tokens, pending] = in_flight_.front();
      const optim::StepReport report = pending.report();
      if (report.failed_step != 0) stop_diverged("The gradient of step ", step);
      time_step(step, tokens);
      progress_.tokens += tokens;
      progress_.step = step;
      progress_.loss = report.loss;
      if (step == 1) progress_.first_loss = report.loss;
      progress_.seconds = earlier_seconds_ + since_start_.seconds();
      StepRecord record{
          step, report.loss, rate, report.gradient_norm, progress_.tokens, progress_.seconds};
      if (!report.figures.empty()) record.rewards = {report.figures[0], report.figures[1]};
      status_.rewards = record.rewards;
      if (settings().precision == Precision::Mixed) record.loss_scale = report.loss_scale;
      record.skipped = !report.applied;
      if (record.skipped) ++progress_.skipped_steps;
      history_->add(record);
    }
  }

  /// Keeps a moving mean of a step's time and tokens, which leaves out the first step and its
  /// compiling.
  void time_step(std::int64_t step, std::int64_t tokens) {
    const double seconds = std::exchange(since_last_step_, {}).seconds();
    const auto count = static_cast<double>(std::clamp<std::int64_t>(step - first_step_, 1, 50));
    step_seconds_ += (seconds - step_seconds_) / count;
    step_tokens_ += (static_cast<double>(tokens) - step_tokens_) / count;
  }

  [[noreturn]] void stop_diverged(std::string_view what, std::int64_t step) {
    write_report();
    const bool can_resume = folder_.has_checkpoint();
    fail(ErrorKind::Numeric, what, step, " is not finite, so training stopped and ",
         can_resume ? concat("kept the checkpoint of step ", saved_, "; go on with `resume` and")
                    : concat("left ", folder_.out(), " as it was; train again with"),
         " a lower `lr` or a longer `warmup`",
         settings().precision == Precision::F32 ? "." : ", or `precision` f32.");
  }

  [[noreturn]] void fail_without_result() const {
    const Verdict verdict = why_no_result(plan_.record, progress_);
    fail(ErrorKind::Numeric, verdict.cause, ", so ", folder_.out(),
         folder_.is_waiting() ? " keeps what it held" : " gets no model",
         ", and the last weights are in ", folder_.path() / kCheckpointFolder, "; ", verdict.remedy,
         '.');
  }

  /// What fine-tuning starts from, which every later evaluation must beat.
  void evaluate_base() {
    if (!settings().model || started_ > 0 || progress_.base || !learner_->can_evaluate()) return;
    const Evaluation evaluation = evaluate_together(0);
    if (!std::isfinite(evaluation.loss)) return;
    history_->add(evaluation);
    progress_.base = evaluation;
    listener_.notice("Validation loss before training: ", report::rounded_text(evaluation.loss, 5));
  }

  void evaluate() {
    collect(0);
    const bool is_done = progress_.evaluation && progress_.evaluation->step == started_;
    if (is_done || !learner_->can_evaluate()) return;
    const Evaluation evaluation = evaluate_or_save();
    if (!std::isfinite(evaluation.loss)) stop_diverged("The validation loss after step ", started_);
    history_->add(evaluation);
    progress_.evaluation = evaluation;
    ++progress_.evaluations_since_best;
    const bool is_best = progress_.skipped_steps < progress_.step &&
                         improves(plan_.record, progress_, evaluation) &&
                         (!progress_.best || evaluation.loss < progress_.best->loss);
    if (is_best) {
      learner_->model().save(folder_.path().string());
      progress_.best = evaluation;
      progress_.evaluations_since_best = 0;
    }
    has_unsaved_evaluation_ = true;
    is_best&& folder_.is_waiting() ? write_checkpoint() : write_report();
  }

  /// The steps so far are sound even if the device has no room left to evaluate them.
  [[nodiscard]] Evaluation evaluate_or_save() {
    try {
      return evaluate_together(started_);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::OutOfMemory) throw;
      save();
      fail(ErrorKind::OutOfMemory, plan_.record.device_id, " has no memory left to evaluate step ",
           started_, ", which is saved; go on with `resume` and a smaller `micro_batch`.");
    }
  }

  void sample() {
    collect(0);
    const bool is_done =
        !history_->samples().empty() && history_->samples().back().step == started_;
    if (is_done || !learner_->can_sample() || settings().sample_every == 0) return;
    std::optional<TrainSample> sample;
    try {
      sample = learner_->sample(started_);
    } catch (const Error& error) {
      listener_.notice("There is no sample of step ", started_, ": ", error.what());
      return;
    }
    history_->add(*sample);
    write_report();
  }

  void save() {
    collect(0);
    if (saved_ == started_ && !has_unsaved_evaluation_) return;
    // A loss scale lets a ruined model go on for some steps, which must not replace a good one.
    if (!std::isfinite(progress_.loss.value_or(0))) stop_diverged("The loss of step ", started_);
    save_latest_model();
    write_checkpoint();
  }

  /// The latest model is the run's result until one is evaluated. If the run has no result, the
  /// model goes beside the checkpoint, where nobody takes it for one.
  void save_latest_model() const {
    if (has_result()) {
      if (!progress_.best) learner_->model().save(folder_.path().string());
      return;
    }
    folder_.set_aside(learner_->model());
    if (!progress_.best) folder_.remove_model();
  }

  void write_checkpoint() {
    history_->sync();
    progress_.tuning = device_.tuning();
    folder_.save(plan_.record, progress_, learner_->layout());
    saved_ = started_;
    has_unsaved_evaluation_ = false;
    since_save_ = {};
    commit_result();
    write_report();
  }

  /// Needs a checkpoint of the present step. A model that is still to be evaluated replaces no
  /// other, since it may prove to be no result.
  void commit_result() {
    const bool was_waiting = folder_.is_waiting();
    if (!has_result() || (was_waiting && !progress_.best && learner_->can_evaluate())) return;
    if (was_waiting) history_->close();
    folder_.commit();
    if (was_waiting) open_history();
  }

  void write_report() const {
    write_file(folder_.path() / kReportFile,
               html_of(report_of(folder_.out(), plan_.record, progress_, *history_, comparison_)));
  }

  void finish(TrainEnd end) {
    if (end != TrainEnd::Cancelled) evaluate();
    save();
    if (end != TrainEnd::Cancelled) sample();
    give(Order::End, end);
    if (end != TrainEnd::Cancelled && has_result() && can_compare(plan_)) compare_with_base();
    status_.end = end;
  }

  /// The run is saved by now, so a failure or a cancellation costs only this part of the report.
  void compare_with_base() {
    struct Cancelled : std::exception {};
    learner_.reset();
    const auto go_on = [this](std::string_view work, double done) {
      if (cancelled_) throw Cancelled();
      if (listener_.on_progress) listener_.on_progress(work, done);
    };
    try {
      comparison_ = compare(plan_, folder_.path(), device_, {listener_.on_notice, go_on});
    } catch (const Cancelled&) {
      return;
    } catch (const Error& error) {
      listener_.notice("The report has no replies to the held-out prompts: ", error.what());
      return;
    }
    if (!comparison_->warning.empty()) listener_.notice(comparison_->warning);
    status_.exact_match = comparison_->exact_match;
    status_.base_exact_match = comparison_->base_exact_match;
    write_report();
  }

  void publish() {
    status_.step = progress_.step;
    status_.steps = settings().steps;
    status_.loss = progress_.loss;
    status_.tokens = progress_.tokens;
    status_.seconds = progress_.seconds;
    status_.evaluation = progress_.evaluation;
    status_.best = has_result() ? progress_.best : std::nullopt;
    status_.base = progress_.base;
    status_.skipped_steps = progress_.skipped_steps;
    if (!history_->samples().empty()) status_.sample = history_->samples().back();
    if (progress_.step < first_step_) return;

    status_.tokens_per_second = step_tokens_ / step_seconds_;
    const auto timed = static_cast<double>(progress_.step - first_step_);
    const double pace = timed > 0 ? since_first_step_.seconds() / timed : step_seconds_;
    status_.seconds_left = pace * static_cast<double>(status_.steps - status_.step);
    if (const double limit = settings().time_limit; limit > 0) {
      status_.seconds_left =
          std::min(status_.seconds_left, std::max(limit - since_start_.seconds(), 0.0));
    }
  }

  Stopwatch since_start_;
  Device device_;
  ProcessGroup group_;
  data::Listener listener_;
  RunFolder folder_;
  Plan plan_;
  Progress progress_;
  std::int64_t first_step_;  ///< Of this Trainer.
  std::int64_t started_;     ///< The last step handed to the device.
  std::int64_t saved_;       ///< The step of the checkpoint.
  double earlier_seconds_;
  /// Whether the micro-batch is fixed neither by the user nor by a checkpoint, and no other rank
  /// would have to take the step again.
  bool may_refit_;

  std::unique_ptr<Learner> learner_;
  std::optional<History> history_;
  std::deque<StartedStep> in_flight_;
  bool has_unsaved_evaluation_ = false;
  bool is_spent_ = false;
  std::atomic<bool> cancelled_ = false;

  Stopwatch since_first_step_;
  Stopwatch since_last_step_;
  Stopwatch since_save_;
  double step_seconds_ = 0;
  double step_tokens_ = 0;
  std::optional<Comparison> comparison_;
  TrainStatus status_;
};

}  // namespace

std::unique_ptr<Role> lead(const Device& device, const TrainOptions& options) {
  return std::make_unique<Leader>(device, options);
}

}  // namespace weft::train
