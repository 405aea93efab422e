#include "runtime/memory.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "base/fail.h"

namespace weft::runtime {
namespace {

/// Smaller tensors are not worth moving, and hold what every step waits for.
constexpr std::uint64_t kLargeBytes = 1U << 20U;

/// An integrated GPU's memory is the host's, so there a budget overflows into the rest of it. The
/// CPU has no slower memory, and its budget is final.
std::uint64_t room_beyond(std::uint64_t limit, const Backend& backend) {
  const DeviceKind kind = backend.info().kind;
  if (kind == DeviceKind::Cpu || kind == DeviceKind::DiscreteGpu) return backend.overflow_bytes();
  return backend.memory_bytes() - std::min(limit, backend.memory_bytes());
}

}  // namespace

Memory::Memory(Backend& backend, std::uint64_t limit, std::function<void()> on_overflow)
    : backend_(backend),
      limit_(limit),
      overflow_limit_(on_overflow && limit > 0 ? room_beyond(limit, backend) : 0),
      on_overflow_(std::move(on_overflow)) {}

std::uint64_t Memory::room() const {
  return limit_ == 0 ? std::numeric_limits<std::uint64_t>::max() : limit_ - bytes_;
}

std::uint64_t Memory::reserve() const { return std::min(limit_ / 16, 16 * kLargeBytes); }

void Memory::fail_for(std::uint64_t bytes) const {
  fail(ErrorKind::OutOfMemory, "This work needs ", bytes_text(bytes), " more on ",
       backend_.info().id, ", but only ", bytes_text(room()), " of ", bytes_text(limit_),
       " are available; use a smaller batch or model, or allow more memory.");
}

void Memory::make_room(std::uint64_t temporaries, std::uint64_t tensors) {
  if (temporaries + tensors <= room()) return;
  std::uint64_t movable = 0;
  for (const auto& [id, allocation] : movable_) movable += allocation->bytes;
  if (temporaries > room() + movable || temporaries + tensors > room() + overflow_room()) {
    fail_for(temporaries + tensors);
  }
  while (room() < temporaries + tensors + reserve() && newest_sparsely_read()) {
    move_out(*newest_sparsely_read());
  }
  while (temporaries > 0 && room() < temporaries + reserve() && !movable_.empty()) {
    move_out(*movable_.rbegin()->second);
  }
}

std::unique_ptr<Buffer> Memory::overflow_buffer(std::uint64_t bytes) {
  if (bytes > overflow_room()) fail_for(bytes);
  std::unique_ptr<Buffer> buffer = backend_.allocate_overflow(bytes);
  if (on_overflow_) std::exchange(on_overflow_, nullptr)();
  return buffer;
}

Allocation* Memory::newest_sparsely_read() const {
  for (const auto& [id, allocation] : std::views::reverse(movable_)) {
    if (allocation->is_sparsely_read && allocation->bytes <= overflow_room()) return allocation;
  }
  return nullptr;
}

// The new id makes every program that uses it bind again.
void Memory::move_out(Allocation& allocation) {
  std::unique_ptr<Buffer> buffer = overflow_buffer(allocation.bytes);
  backend_.copy(*allocation.buffer, *buffer, allocation.bytes);
  backend_.wait();  // Only then is the old buffer really free.
  movable_.erase(allocation.id);
  allocation.buffer = std::move(buffer);
  allocation.id = ++allocations_;
  allocation.overflows = true;
  bytes_ -= allocation.bytes;
  overflow_bytes_ += allocation.bytes;
}

std::shared_ptr<Allocation> Memory::allocate(std::uint64_t bytes) {
  const bool is_large = bytes >= kLargeBytes;
  while (bytes + (is_large ? reserve() : 0) > room() && newest_sparsely_read()) {
    move_out(*newest_sparsely_read());
  }
  if (bytes <= overflow_room() && bytes + (is_large ? reserve() : 0) > room()) {
    return track(overflow_buffer(bytes), bytes, true);
  }
  std::shared_ptr<Allocation> allocation = allocate_temporary(bytes);
  if (is_large && overflow_limit_ > 0) movable_[allocation->id] = allocation.get();
  return allocation;
}

std::shared_ptr<Allocation> Memory::allocate_temporary(std::uint64_t bytes) {
  if (bytes > room()) fail_for(bytes);
  return track(backend_.allocate(bytes), bytes, false);
}

std::shared_ptr<Allocation> Memory::borrow(std::unique_ptr<Buffer> buffer, std::uint64_t bytes) {
  return std::make_shared<Allocation>(Allocation{std::move(buffer), bytes, ++allocations_});
}

std::shared_ptr<Allocation> Memory::track(std::unique_ptr<Buffer> buffer, std::uint64_t bytes,
                                          bool overflows) {
  auto* allocation = new Allocation{std::move(buffer), bytes, ++allocations_, 0, overflows};
  (overflows ? overflow_bytes_ : bytes_) += bytes;
  peak_bytes_ = std::max(peak_bytes_, bytes_);
  return {allocation, [this](Allocation* dropped) {
            (dropped->overflows ? overflow_bytes_ : bytes_) -= dropped->bytes;
            movable_.erase(dropped->id);
            delete dropped;
          }};
}

}  // namespace weft::runtime
