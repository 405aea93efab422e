#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "runtime/backend.h"

namespace weft::runtime {

/// A buffer that is counted against its device's memory. Drop it only under the device's lock.
struct Allocation {
  std::unique_ptr<Buffer> buffer;
  std::uint64_t bytes = 0;
  std::uint64_t id = 0;           ///< Of the buffer. Never used again, unlike an address.
  std::uint64_t last_run = 0;     ///< The latest run that bound it as an input or a result.
  bool overflows = false;         ///< Whether it lies in the host's memory.
  bool is_sparsely_read = false;  ///< As the weights of experts are.
};

/// Hands out a device's memory, within a limit.
///
/// With `on_overflow`, large tensors go to the host's memory once the device is full. Kernels read
/// a weight or a KV cache about once in a run, but a temporary many times. So temporaries never
/// overflow, and tensors move out to make room for them, the newest first. Those that are sparsely
/// read go before all others, and also make room for other tensors.
class Memory {
 public:
  /// A `limit` of 0 is none.
  Memory(Backend& backend, std::uint64_t limit, std::function<void()> on_overflow = {});

  /// How many more bytes fit on the device.
  [[nodiscard]] std::uint64_t room() const;
  /// Throws `OutOfMemory` unless this many more bytes fit: those of temporaries on the device, and
  /// those of tensors anywhere. Tensors may get new buffers.
  void make_room(std::uint64_t temporaries, std::uint64_t tensors);
  [[nodiscard]] std::shared_ptr<Allocation> allocate(std::uint64_t bytes);
  [[nodiscard]] std::shared_ptr<Allocation> allocate_temporary(std::uint64_t bytes);
  /// For a buffer of another program, which counts against no limit.
  [[nodiscard]] std::shared_ptr<Allocation> borrow(std::unique_ptr<Buffer> buffer,
                                                   std::uint64_t bytes);

  [[nodiscard]] std::uint64_t limit() const { return limit_; }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] std::uint64_t peak_bytes() const { return peak_bytes_; }
  [[nodiscard]] std::uint64_t overflow_limit() const { return overflow_limit_; }
  [[nodiscard]] std::uint64_t overflow_bytes() const { return overflow_bytes_; }

 private:
  [[nodiscard]] std::uint64_t overflow_room() const { return overflow_limit_ - overflow_bytes_; }
  /// What large tensors leave free for small ones.
  [[nodiscard]] std::uint64_t reserve() const;
  [[noreturn]] void fail_for(std::uint64_t bytes) const;
  [[nodiscard]] std::unique_ptr<Buffer> overflow_buffer(std::uint64_t bytes);
  [[nodiscard]] std::shared_ptr<Allocation> track(std::unique_ptr<Buffer> buffer,
                                                  std::uint64_t bytes, bool overflows);
  /// Of the tensors that are on the device, or null.
  [[nodiscard]] Allocation* newest_sparsely_read() const;
  void move_out(Allocation& allocation);

  Backend& backend_;
  std::uint64_t limit_;
  std::uint64_t overflow_limit_;
  std::function<void()> on_overflow_;  ///< Until it has been called.
  std::uint64_t bytes_ = 0;
  std::uint64_t peak_bytes_ = 0;
  std::uint64_t overflow_bytes_ = 0;
  std::uint64_t allocations_ = 0;
  std::map<std::uint64_t, Allocation*> movable_;  ///< The large tensors on the device, by id.
};

}  // namespace weft::runtime
