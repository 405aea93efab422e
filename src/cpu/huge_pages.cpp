#include "cpu/huge_pages.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <map>
#include <mutex>

#include "base/arithmetic.h"
#include "base/platform/memory.h"

namespace weft::cpu {
namespace {

constexpr std::uint64_t kCacheLine = 64;
constexpr std::uint64_t kHugePage = 2U << 20U;
/// Sizes between these two share the pages of chunks. Larger ones have pages of their own.
constexpr std::uint64_t kLeastShared = 32U << 10U;
constexpr std::uint64_t kMostShared = 2 * kHugePage;
constexpr std::uint64_t kChunk = 16 * kHugePage;

std::byte* allocate_alone(std::uint64_t bytes) {
  if (bytes > std::numeric_limits<std::ptrdiff_t>::max()) return nullptr;
  const bool huge = platform::has_huge_pages() && bytes >= kMostShared;
  std::byte* data =
      platform::allocate_aligned(std::max(bytes, kCacheLine), huge ? kHugePage : kCacheLine);
  if (data && huge) platform::ask_for_huge_pages(data, bytes);
  return data;
}

/// First fit. A chunk goes back to the system once it is empty, unless it is the last.
class SharedPages {
 public:
  std::byte* take(std::uint64_t bytes) {
    const std::scoped_lock lock(mutex_);
    for (auto& [start, gaps] : chunks_) {
      if (std::byte* data = take_from(gaps, bytes)) return data;
    }
    std::byte* start = allocate_alone(kChunk);
    return start ? take_from(chunks_[start] = {{start, kChunk}}, bytes) : nullptr;
  }

  void give_back(std::byte* data, std::uint64_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto chunk = std::prev(chunks_.upper_bound(data));
    Gaps& gaps = chunk->second;
    auto gap = gaps.emplace(data, bytes).first;
    join_next(gaps, gap);
    if (gap != gaps.begin()) join_next(gaps, std::prev(gap));
    if (gaps.begin()->second == kChunk && chunks_.size() > 1) {
      platform::free_aligned(chunk->first);
      chunks_.erase(chunk);
    }
  }

 private:
  /// The start and the size of each free stretch of a chunk.
  using Gaps = std::map<std::byte*, std::uint64_t>;

  static std::byte* take_from(Gaps& gaps, std::uint64_t bytes) {
    const auto gap =
        std::find_if(gaps.begin(), gaps.end(), [&](const auto& at) { return at.second >= bytes; });
    if (gap == gaps.end()) return nullptr;
    const auto [data, size] = *gap;
    if (size > bytes) gaps.emplace(data + bytes, size - bytes);
    gaps.erase(gap);
    return data;
  }

  static void join_next(Gaps& gaps, Gaps::iterator gap) {
    const auto next = std::next(gap);
    if (next == gaps.end() || gap->first + gap->second != next->first) return;
    gap->second += next->second;
    gaps.erase(next);
  }

  std::mutex mutex_;
  std::map<std::byte*, Gaps> chunks_;
};

/// Never destroyed, since tensors with static lifetimes may outlive it.
SharedPages& shared_pages() {
  static auto* const pages = new SharedPages;
  return *pages;
}

bool is_shared(std::uint64_t bytes) {
  return platform::has_huge_pages() && bytes >= kLeastShared && bytes < kMostShared;
}

}  // namespace

std::byte* allocate_pages(std::uint64_t bytes) {
  return is_shared(bytes) ? shared_pages().take(round_up(bytes, kCacheLine))
                          : allocate_alone(bytes);
}

void free_pages(std::byte* data, std::uint64_t bytes) {
  is_shared(bytes) ? shared_pages().give_back(data, round_up(bytes, kCacheLine))
                   : platform::free_aligned(data);
}

}  // namespace weft::cpu
