#pragma once

#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <vector>

#include "gpu/drivers/native.h"

namespace weft::gpu {

/// The work being gathered and the work in flight. It keeps what they use alive, and holds the host
/// back within the bounds of native.h. Once a submission or a wait has failed, buffers no longer
/// hold what the caller thinks they do, so every later call throws the same error.
class Submissions {
 public:
  explicit Submissions(NativeDevice& device) : device_(&device) {}
  Submissions(const Submissions&) = delete;
  Submissions& operator=(const Submissions&) = delete;
  ~Submissions() { device_->drain(); }

  /// How many have been handed to the GPU. The one being gathered has the next serial.
  [[nodiscard]] std::uint64_t count() const { return count_; }

  /// Notes that the gathered work uses `object`.
  void hold(std::shared_ptr<const void> object);
  /// Submits and waits as far as is needed to gather an upload of `bytes`.
  void reserve_upload(std::uint64_t bytes);
  /// The same for one more recording or copy.
  void reserve_pass();

  void submit();
  /// Waits for that submission, and submits it first if it is still being gathered.
  void await(std::uint64_t serial);
  /// Lets go of what finished work has used, without waiting.
  void collect();

 private:
  struct Batch {
    std::vector<std::shared_ptr<const void>> objects;
    std::uint64_t upload_bytes = 0;
    std::size_t passes = 0;
  };

  [[nodiscard]] std::uint64_t finished() const { return count_ - in_flight_.size(); }
  void retire_through(std::uint64_t serial);
  void throw_if_failed() const;
  template <class Call>
  auto remembering_failure(const Call& call);

  NativeDevice* device_;
  Batch gathered_;
  std::deque<Batch> in_flight_;
  std::uint64_t count_ = 0;
  std::uint64_t pending_upload_bytes_ = 0;
  std::exception_ptr failure_;
};

}  // namespace weft::gpu
