#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "runtime/memory.h"

namespace weft::runtime {

/// The buffers for temporaries. A device runs one program at a time, so all share them: each
/// program's i-th largest buffer is the same one, as large as the most that any claims.
///
/// Every list of sizes here has the largest first.
class Workspace {
 public:
  using Sizes = std::span<const std::uint64_t>;

  explicit Workspace(Memory& memory) : memory_(memory) {}

  /// Keeps buffers of these sizes from now on, until `release`.
  void claim(Sizes sizes);
  void release(Sizes sizes);

  /// The bytes that `buffer` would allocate for all of these sizes.
  [[nodiscard]] std::uint64_t missing_bytes(Sizes sizes) const;
  /// The `rank`-th buffer, of at least `bytes`. If that is more than is claimed, it is a new one
  /// that the workspace does not keep.
  [[nodiscard]] std::shared_ptr<Allocation> buffer(std::size_t rank, std::uint64_t bytes);

 private:
  struct Cell {
    std::multiset<std::uint64_t> claims;
    std::shared_ptr<Allocation> allocation;  ///< Null, or exactly as large as the largest claim.

    [[nodiscard]] std::uint64_t bytes() const { return claims.empty() ? 0 : *claims.rbegin(); }
    void drop_if_outdated();
  };

  [[nodiscard]] bool covers(std::size_t rank, std::uint64_t bytes) const {
    return rank < cells_.size() && cells_[rank].bytes() >= bytes;
  }

  Memory& memory_;
  std::vector<Cell> cells_;
};

}  // namespace weft::runtime
