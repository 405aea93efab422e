#pragma once

#include <cstdint>
#include <memory>

#include "gpu/drivers/driver.h"

namespace weft::gpu {

/// Notices work that did not run. Each recording ends in a dispatch that adds one to a counter on
/// the GPU, and each readback brings the counter along, to be compared with the host's own count.
class Tally {
 public:
  /// For a driver of WGSL, whose buffers start as zeros.
  explicit Tally(Driver& driver);

  [[nodiscard]] Dispatch dispatch() const { return {pipeline_.get(), {counter()}}; }
  [[nodiscard]] BufferRange counter() const { return {buffer_.get(), 0, sizeof runs_}; }
  void note_run() { ++runs_; }

  /// A readback of `data` that throws unless `counted`, read at the same point, is right.
  [[nodiscard]] std::unique_ptr<Readback> checked(std::unique_ptr<Readback> data,
                                                  std::unique_ptr<Readback> counted) const;

 private:
  std::uint32_t runs_ = 0;
  std::unique_ptr<Buffer> buffer_;
  std::unique_ptr<Pipeline> pipeline_;
};

}  // namespace weft::gpu
