#include "gpu/drivers/submissions.h"

#include <utility>

#include "base/arithmetic.h"

namespace weft::gpu {

void Submissions::throw_if_failed() const {
  if (failure_) std::rethrow_exception(failure_);
}

template <class Call>
auto Submissions::remembering_failure(const Call& call) {
  throw_if_failed();
  try {
    return call();
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
}

void Submissions::hold(std::shared_ptr<const void> object) {
  throw_if_failed();
  gathered_.objects.push_back(std::move(object));
}

void Submissions::reserve_upload(std::uint64_t bytes) {
  const std::uint64_t padded = round_up(bytes, kBindingAlignment);
  if (gathered_.upload_bytes + padded > kMaxGatheredUpload) submit();
  while (pending_upload_bytes_ + padded > kMaxPendingUpload) await(finished() + 1);
  gathered_.upload_bytes += padded;
  pending_upload_bytes_ += padded;
}

void Submissions::reserve_pass() {
  if (gathered_.passes == kMaxGatheredPasses) submit();
  ++gathered_.passes;
}

void Submissions::submit() {
  throw_if_failed();
  if (gathered_.objects.empty()) return;
  remembering_failure([&] { device_->submit(count_ + 1); });
  ++count_;
  in_flight_.push_back(std::exchange(gathered_, {}));
  collect();
  if (in_flight_.size() > kMaxInFlight) await(finished() + 1);
}

void Submissions::await(std::uint64_t serial) {
  throw_if_failed();
  if (serial > count_) submit();
  if (serial <= finished()) return;
  remembering_failure([&] { device_->await(serial); });
  retire_through(serial);
}

void Submissions::collect() {
  throw_if_failed();
  if (!in_flight_.empty()) retire_through(remembering_failure([&] { return device_->poll(); }));
}

void Submissions::retire_through(std::uint64_t serial) {
  while (finished() < serial) {
    pending_upload_bytes_ -= in_flight_.front().upload_bytes;
    in_flight_.pop_front();
  }
}

}  // namespace weft::gpu
