#include "runtime/memory.h"

#include <algorithm>
#include <limits>

#include "base/fail.h"

namespace weft::runtime {

std::uint64_t Memory::room() const {
  return limit_ == 0 ? std::numeric_limits<std::uint64_t>::max() : limit_ - bytes_;
}

void Memory::require_room(std::uint64_t bytes) const {
  if (bytes <= room()) return;
  fail(ErrorKind::OutOfMemory, "This work needs ", bytes_text(bytes), " more on ",
       backend_.info().id, ", but only ", bytes_text(room()), " of ", bytes_text(limit_),
       " are available; use a smaller batch or model, or allow more memory.");
}

std::shared_ptr<Allocation> Memory::allocate(std::uint64_t bytes) {
  require_room(bytes);
  auto* allocation = new Allocation{backend_.allocate(bytes), bytes, ++allocations_};
  bytes_ += bytes;
  peak_bytes_ = std::max(peak_bytes_, bytes_);
  return {allocation, [this](Allocation* dropped) {
            bytes_ -= dropped->bytes;
            delete dropped;
          }};
}

}  // namespace weft::runtime
