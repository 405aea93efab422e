#pragma once

#include <cstdint>
#include <memory>

#include "runtime/backend.h"

namespace weft::runtime {

/// A buffer that is counted against its device's memory. Drop it only under the device's lock.
struct Allocation {
  std::unique_ptr<Buffer> buffer;
  std::uint64_t bytes = 0;
  std::uint64_t id = 0;        ///< Never used again, unlike an address.
  std::uint64_t last_run = 0;  ///< The latest run that bound it as an input or a result.
};

/// Hands out a device's memory, within a limit.
class Memory {
 public:
  /// A `limit` of 0 is none.
  Memory(Backend& backend, std::uint64_t limit) : backend_(backend), limit_(limit) {}

  /// How many more bytes fit.
  [[nodiscard]] std::uint64_t room() const;
  /// Throws `OutOfMemory` unless this many more bytes fit.
  void require_room(std::uint64_t bytes) const;
  [[nodiscard]] std::shared_ptr<Allocation> allocate(std::uint64_t bytes);

  [[nodiscard]] std::uint64_t limit() const { return limit_; }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] std::uint64_t peak_bytes() const { return peak_bytes_; }

 private:
  Backend& backend_;
  std::uint64_t limit_;
  std::uint64_t bytes_ = 0;
  std::uint64_t peak_bytes_ = 0;
  std::uint64_t allocations_ = 0;
};

}  // namespace weft::runtime
