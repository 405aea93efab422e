#include <atomic>
#include <optional>

#include "train/learner.h"
#include "train/role.h"

namespace weft::train {
namespace {

/// Only once the first rank has locked the folder, and has filled the caches that all may share.
Plan plan_after_leader(const ProcessGroup& group, const TrainOptions& options,
                       const Device& device) {
  group.meet();
  return make_plan(options, device);
}

class Follower final : public Role {
 public:
  Follower(const Device& device, const TrainOptions& options)
      : group_(options.ranks), plan_(plan_after_leader(group_, options, device)) {
    status_.steps = plan_.settings().steps;
    if (plan_.checkpoint) {
      status_.step = plan_.checkpoint->progress().step;
      if (plan_.checkpoint->record().device_name == device.info().name) {
        device.pin_tuning(plan_.checkpoint->progress().tuning);
      }
    }
    learner_.emplace(plan_, fit_of(plan_.settings()), device, group_);
    require_agreement(group_, plan_);
    learner_->prepare(plan_, {});
    plan_.checkpoint.reset();
  }

  bool step() override {
    while (!status_.end) {
      const ProcessGroup::Message message = group_.exchange({.cancel = cancelled_});
      switch (message.order) {
        case Order::Step: take_step(); return true;
        case Order::Evaluate: static_cast<void>(learner_->evaluate(status_.step)); break;
        case Order::End: status_.end = message.end; break;
      }
    }
    return false;
  }

  void cancel() noexcept override { cancelled_ = true; }
  [[nodiscard]] const TrainStatus& status() const override { return status_; }

 private:
  /// Its report is the same as the leader's, who acts on it.
  void take_step() {
    const std::int64_t step = ++status_.step;
    const data::Batch batch = plan_.data.batch(step, plan_.settings().batch);
    learner_->stepper().start(batch, step, plan_.schedule().at(step));
  }

  ProcessGroup group_;
  Plan plan_;
  std::optional<Learner> learner_;
  std::atomic<bool> cancelled_ = false;
  TrainStatus status_;
};

}  // namespace

std::unique_ptr<Role> follow(const Device& device, const TrainOptions& options) {
  return std::make_unique<Follower>(device, options);
}

}  // namespace weft::train
