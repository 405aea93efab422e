#include "gpu/drivers/download_pool.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>

namespace weft::gpu {
namespace {

constexpr std::uint64_t kMaxIdleBytes = 64U << 20U;
constexpr std::uint64_t kLargeReadBytes = 1U << 20U;
constexpr std::uint64_t kSmallReadsBeforeTrimming = 32;

}  // namespace

Download DownloadPool::take(std::uint64_t bytes) {
  const std::uint64_t capacity = std::bit_ceil(std::max(bytes, kBindingAlignment));
  const std::scoped_lock lock(mutex_);
  small_reads_ = capacity >= kLargeReadBytes ? 0 : small_reads_ + 1;
  auto node = idle_.extract(capacity);
  if (node.empty()) return {nullptr, capacity};
  idle_bytes_ -= capacity;
  return {std::move(node.mapped()), capacity};
}

void DownloadPool::give_back(Download download) {
  const std::scoped_lock lock(mutex_);
  idle_bytes_ += download.capacity;
  idle_.emplace(download.capacity, std::move(download.buffer));
  if (small_reads_ < kSmallReadsBeforeTrimming) return;
  // The largest go first, so that one big read does not push out those of every step.
  while (idle_bytes_ > kMaxIdleBytes) {
    const auto largest = std::prev(idle_.end());
    idle_bytes_ -= largest->first;
    idle_.erase(largest);
  }
}

}  // namespace weft::gpu
