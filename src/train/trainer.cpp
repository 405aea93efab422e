#include <weft/train.h>

#include "base/fail.h"
#include "train/role.h"

namespace weft {

Trainer::Trainer(const Device& device, const TrainOptions& options)
    : role_(options.ranks.index == 0 ? train::lead(device, options)
                                     : train::follow(device, options)) {}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

train::Role& Trainer::role() const {
  require(role_ != nullptr, "This Trainer was moved from; use the one that it was moved to.");
  return *role_;
}

bool Trainer::step() { return role().step(); }

void Trainer::cancel() noexcept {
  if (role_) role_->cancel();
}

const TrainStatus& Trainer::status() const { return role().status(); }

std::string_view to_string(TrainEnd end) {
  switch (end) {
    case TrainEnd::TimeLimit: return "time_limit";
    case TrainEnd::EarlyStop: return "early_stop";
    case TrainEnd::Cancelled: return "cancelled";
    case TrainEnd::Completed: break;
  }
  return "completed";
}

}  // namespace weft
