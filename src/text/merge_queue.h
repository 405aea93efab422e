#pragma once

#include <algorithm>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <queue>
#include <utility>
#include <vector>

namespace weft::text {

/// The pairs of a word that could merge, by rank and then from the left.
///
/// One heap would take n log n steps on a long word, most of them cache misses. So there each rank
/// has a list, and the lists are taken in turn. The heap gets only what comes too late for its
/// list.
class MergeQueue {
 public:
  struct Candidate {
    std::int32_t rank;
    std::int32_t position;

    auto operator<=>(const Candidate&) const = default;
  };

  /// All ranks are below `ranks`.
  MergeQueue(std::size_t symbols, std::size_t ranks) {
    if (symbols >= kShortestListed + ranks / kRanksPerSymbol) lists_.resize(ranks);
  }

  void push(Candidate candidate) {
    if (candidate.rank > rank_ && !lists_.empty()) {
      lists_[candidate.rank].push_back(candidate.position);
    } else {
      heap_.push(candidate);
    }
  }

  [[nodiscard]] std::optional<Candidate> pop() {
    while (taken_ == list_.size() && heap_.empty()) {
      if (rank_ + 1 >= std::ssize(lists_)) return std::nullopt;
      list_ = std::exchange(lists_[++rank_], {});
      taken_ = 0;
      if (!std::ranges::is_sorted(list_)) std::ranges::sort(list_);
    }
    if (taken_ < list_.size()) {
      const Candidate listed{rank_, list_[taken_]};
      if (heap_.empty() || listed < heap_.top()) {
        ++taken_;
        return listed;
      }
    }
    const Candidate first = heap_.top();
    heap_.pop();
    return first;
  }

 private:
  // A shorter word would not repay a pass over all the lists.
  static constexpr std::size_t kShortestListed = 1024;
  static constexpr std::size_t kRanksPerSymbol = 16;

  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> heap_;
  std::vector<std::vector<std::int32_t>> lists_;  ///< The positions for each rank above `rank_`.
  std::int32_t rank_ = -1;
  std::vector<std::int32_t> list_;  ///< Those for `rank_`, sorted.
  std::size_t taken_ = 0;
};

}  // namespace weft::text
